// Runs the kernels' steps over each patch and span of a batch of products.
#include "native/cpu/matmul/blocked_product.h"

#include "native/cpu/matmul/layout.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/runtime/tally.h"

namespace batchlin::cpu {
namespace {

// An item's first step finds nothing in the cache, so items are long where there are enough.
constexpr double kLeastCyclesPerItem = 2e4, kMostCyclesPerItem = 5e5;
constexpr int kItemsPerThread = 16;
// The operands of two steps have to fit in level 2 for those of the second to be loaded early.
constexpr int64_t kMostBytesAhead = 320 << 10;
constexpr int64_t kElementsPerMerge = 1024;

template <class T>
class BlockedProduct {
 public:
  BlockedProduct(Context& context, int64_t batch, const std::function<Product(int64_t)>& member,
                 const Product& shape, const Watch& watch)
      : pool_(context.pool),
        kernels_(context.kernels.of<T>()),
        member_(member),
        cycles_(batch * cyclesOf(shape)),
        threads_(pool_.widthFor(std::numeric_limits<int>::max(), cycles_)),
        layout_(shape, batch, threads_),
        patches_(batch * layout_.patches()),
        tasks_(patches_ * layout_.spans),
        width_(static_cast<int>(std::min<int64_t>(threads_, tasks_))),
        workspace_(context.memory,
                   width_ * layout_.scratch + (layout_.spans > 1 ? tasks_ : width_) * layout_.area),
        tally_(watch, static_cast<double>(patches_) * std::max<int64_t>(shape.k, 1)) {}

  void run() {
    const double cyclesPerItem =
        std::clamp(cycles_ / (threads_ * kItemsPerThread), kLeastCyclesPerItem, kMostCyclesPerItem);
    const auto perItem = std::max<int64_t>(cyclesPerItem * tasks_ / cycles_, 1);
    pool_.forEach(ceilDiv(tasks_, perItem), width_, [&](int64_t item, int slot) {
      const FloatMode mode(Subnormals::Keep);
      sumTasks(item * perItem, std::min((item + 1) * perItem, tasks_), slot);
    });
    if (layout_.spans > 1) mergeSpans();
  }

 private:
  // A span of a patch of a member.
  struct Task {
    int64_t member, place, span;
    Product product;
    Patch patch;
  };

  T* scratchOf(int slot) const { return workspace_.data() + slot * layout_.scratch; }
  T* sumsOf(int64_t index) const { return scratchOf(width_) + index * layout_.area; }

  Product productOf(int64_t member) const {
    Product product = member_(member);
    product.symmetric = layout_.mirrors;
    return product;
  }

  Task taskAt(int64_t index) const {
    const int64_t patch = index / layout_.spans, member = patch / layout_.patches();
    Task task{member, patch % layout_.patches(), index % layout_.spans, productOf(member), {}};
    task.patch = layout_.patch(task.product, task.place);
    return task;
  }

  // Divisions would cost a small member as much as its arithmetic.
  void setToNext(Task& next, const Task& task) const {
    const bool samePatch = task.span + 1 < layout_.spans;
    const bool sameMember = samePatch || task.place + 1 < layout_.patches();
    next.span = samePatch ? task.span + 1 : 0;
    next.place = sameMember ? task.place + !samePatch : 0;
    next.member = task.member + !sameMember;
    next.product = sameMember ? task.product : productOf(next.member);
    next.patch = next.place == task.place ? task.patch : layout_.patch(next.product, next.place);
  }

  void sumTasks(int64_t first, int64_t end, int slot) {
    Task tasks[2] = {taskAt(first), {}};
    Step<T> step;
    step.scratch = scratchOf(slot);
    for (int64_t index = first; index < end; ++index) {
      const Task& task = tasks[(index - first) % 2];
      Task* const next = index + 1 < end ? &tasks[(index - first + 1) % 2] : nullptr;
      if (next) setToNext(*next, task);
      step.sums = sumsOf(layout_.spans > 1 ? index : slot);
      sumSpan(task, next, step);
    }
  }

  // Leaves in `step` what the next task will find ready.
  void sumSpan(const Task& task, const Task* next, Step<T>& step) {
    const Product& p = task.product;
    const bool panels = layout_.method == Method::Panels && p.k > 0;
    const bool whole = layout_.spans == 1;
    const bool stores = panels && whole && !layout_.mirrors && p.isStoredInPlace();
    const auto addStep = panels                           ? kernels_.addPanels
                         : layout_.method == Method::Dots ? kernels_.addDots
                                                          : kernels_.addRows;
    if (!panels) std::fill_n(step.sums, layout_.area, T{0});
    step.spanBegin = task.span * layout_.span;
    const int64_t end = std::min(step.spanBegin + layout_.span, p.k);
    for (step.from = step.spanBegin; step.from < end; step.from += layout_.step) {
      step.depth = static_cast<int>(std::min(layout_.step, end - step.from));
      const bool last = step.from + step.depth == end;
      step.stores = stores && last;
      step.ahead.clear();
      if (panels && !last) lookAt(task, step.from + step.depth, nullptr, step.ahead);
      if (panels && last && next) lookAt(*next, next->span * layout_.span, &p, step.ahead);
      const bool looks = step.ahead.bytes() > 0;
      addStep(p, task.patch, step);
      step.cached = looks;
      tally_.add(step.depth);
    }
    if (layout_.mirrors) mirrorDiagonal(task.patch, step.sums);
    if (whole && !stores) store(p, task.patch, step.sums, step.scratch);
    step.rightPacked = next && p.k <= layout_.step && !layout_.mirrors &&
                       next->patch.left == task.patch.left &&
                       next->product.right.values.data == p.right.values.data &&
                       next->product.right.gate.data == p.right.gate.data;
  }

  // Fills `ahead` with what the task's step at `from` reads and writes, unless that is too much.
  // It leaves out a factor that the product `before` has just used.
  void lookAt(const Task& task, int64_t from, const Product* before, Lookahead& ahead) const {
    const Product& p = task.product;
    const Patch& patch = task.patch;
    if (!p.left.isPlain(p.dtype) || !p.right.isPlain(p.dtype)) return;
    const int64_t depth = std::min(layout_.step, p.k - from);
    const bool repeats = before && layout_.patches() == 1 && p.k <= layout_.step;
    if (!repeats || before->right.values.data != p.right.values.data) {
      p.right.values.addTo(ahead, patch.left, from, patch.columns, depth);
    }
    const bool shared = p.left.values.data == p.right.values.data && patch.top == patch.left;
    if (!shared && (!repeats || before->left.values.data != p.left.values.data)) {
      p.left.values.addTo(ahead, patch.top, from, patch.rows, depth);
    }
    if (layout_.spans == 1 && from + depth == p.k) {
      p.output().addTo(ahead, patch.top, patch.left, patch.rows, patch.columns);
      p.residual.addTo(ahead, patch.top, patch.left, patch.rows, patch.columns);
    }
    if (ahead.bytes() > kMostBytesAhead) ahead.clear();
  }

  void mirrorDiagonal(const Patch& patch, T* sums) const {
    if (patch.top != patch.left) return;
    for (int r = kernels_.lanes; r < patch.rows; r += kernels_.lanes) {
      kernels_.transposeBlock(sums + r * patch.pitch, patch.pitch,
                              std::min(kernels_.lanes, patch.rows - r), r, sums + r, patch.pitch);
    }
  }

  void store(const Product& p, const Patch& patch, T* sums, T* scratch) const {
    if (layout_.mirrors && patch.top != patch.left) {
      kernels_.transposeBlock(sums, patch.pitch, patch.rows, patch.columns, scratch, patch.pitch);
      kernels_.storePatch(p, {patch.left, patch.top, patch.columns, patch.rows, patch.pitch},
                          scratch);
    }
    kernels_.storePatch(p, patch, sums);
  }

  // Adds each patch's spans in order, and stores it.
  void mergeSpans() {
    const int64_t spans = layout_.spans, area = layout_.area;
    const int64_t parts = ceilDiv(area, kElementsPerMerge);
    const int width = pool_.widthFor(width_, static_cast<double>(tasks_) * area);
    pool_.forEach(patches_ * parts, width, [&](int64_t item, int) {
      const FloatMode mode(Subnormals::Keep);
      const int64_t first = item % parts * kElementsPerMerge;
      const int64_t count = std::min(kElementsPerMerge, area - first);
      T* const sums = sumsOf(item / parts * spans) + first;
      for (int64_t span = 1; span < spans; ++span) {
        for (int64_t i = 0; i < count; ++i) sums[i] += sums[span * area + i];
      }
    });
    pool_.forEach(patches_, width, [&](int64_t index, int slot) {
      const FloatMode mode(Subnormals::Keep);
      const Task task = taskAt(index * spans);
      store(task.product, task.patch, sumsOf(index * spans), scratchOf(slot));
    });
  }

  Pool& pool_;
  const Kernels<T>& kernels_;
  const std::function<Product(int64_t)>& member_;
  const double cycles_;
  const int threads_;
  const Layout layout_;
  const int64_t patches_, tasks_;
  const int width_;
  const Workspace<T> workspace_;
  Tally tally_;  // Of terms, for each patch.
};

}  // namespace

void multiplyBlocked(Context& context, int64_t batch, const std::function<Product(int64_t)>& member,
                     const Watch& watch) {
  const Product shape = member(0);
  if (shape.sumType() == Dtype::Float64) {
    return BlockedProduct<double>(context, batch, member, shape, watch).run();
  }
  BlockedProduct<float>(context, batch, member, shape, watch).run();
}

}  // namespace batchlin::cpu
