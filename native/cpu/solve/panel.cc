// The panel route of the solves: halves the triangle until its diagonal blocks fit a strip, and
// leaves what lies between the halves to the blocked product.
//
// The cuts depend on n alone, so a column's bits depend neither on the batch nor on the threads.
#include "native/cpu/matmul/blocked_product.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/runtime/tally.h"

namespace batchlin::cpu {
namespace {

// An item's first task finds nothing in the cache, so items are long where there are enough.
constexpr double kLeastCyclesPerItem = 2e4, kMostCyclesPerItem = 2e5, kItemsWanted = 256;
// An inverse is written three times, so it is made in groups that stay in the caches.
constexpr double kCachedBytesPerThread = 256 << 10;
constexpr int64_t kMirrorTile = 16;

template <class T>
class PanelSolve {
 public:
  PanelSolve(Context& context, const Kernels<T>& kernels, const SolveParams& params)
      : context_(context),
        kernels_(kernels),
        params_(params),
        passes_(passesOf(params)),
        n_(params.n),
        inverts_(!params.b.data),
        lower_(inverts_ || params.lowerSides),
        folds_(params.k == 1 && params.batchRank > 0 &&
               params.t.batchStrides[params.batchRank - 1] == 0),
        folded_(folds_ ? params.batchSizes[params.batchRank - 1] : 1),
        columns_(params.k * folded_),
        systems_(params.batch / folded_) {}

  void run() {
    const int64_t threads = context_.pool.widthFor(systems_, INFINITY);
    const auto cached = static_cast<int64_t>(kCachedBytesPerThread / (n_ * n_ * sizeof(T)));
    const int64_t group = inverts_ ? threads * (cached + 1) : systems_;
    for (first_ = 0; first_ < systems_; first_ += group) {
      count_ = std::min(group, systems_ - first_);
      if (inverts_) forRowsOfInverse(&PanelSolve::writeIdentity);
      if (n_ <= kMostStripRows) {
        solveBlock(passes_, 0, n_, true);
      } else {
        solveByHalves();
      }
      if (inverts_) forRowsOfInverse(&PanelSolve::mirror);
    }
  }

 private:
  const T* triangle(int64_t system, int64_t row, int64_t column) const {
    return memberOf<T>(params_, params_.t, system * folded_) + row * passes_.down +
           column * passes_.across;
  }

  Columns<T> solution(int64_t system) const {
    return {static_cast<T*>(params_.x) + system * n_ * columns_, params_.k, folds_ ? n_ : 1};
  }

  // Rows that are `untouched` have yet to be moved from b to x.
  Columns<const T> current(int64_t system, bool untouched) const {
    const Columns<T> x = solution(system);
    if (!untouched || inverts_) return {x.data, x.down, x.across};
    return {memberOf<T>(params_, params_.b, system * folded_), params_.k,
            folds_ ? params_.b.batchStrides[params_.batchRank - 1] : 1};
  }

  // Only the lower triangle of an inverse is solved for, and it depends on nothing above it.
  int64_t columnsUpTo(int64_t endRow) const { return lower_ ? endRow : columns_; }

  // The watch of the next step, which takes this many elements of each triangle.
  Watch step(double elements) {
    const double total = (passes_.forward + passes_.backward) * 0.5 * n_ * n_ * systems_;
    const double begin = std::exchange(done_, done_ + elements * count_ / total);
    return params_.watch.part(begin, done_);
  }

  // Shares `tasks` of about `cycles` each among the threads, which each get `scratch` elements.
  // `body` also hears whether the same thread takes the next task.
  template <class Body>
  void share(int64_t tasks, double cycles, int64_t scratch, const Watch& watch, Body body) {
    const auto perItem = static_cast<int64_t>(std::ceil(
        std::clamp(tasks * cycles / kItemsWanted, kLeastCyclesPerItem, kMostCyclesPerItem) /
        cycles));
    const int64_t items = ceilDiv(tasks, perItem);
    const int width = context_.pool.widthFor(items, tasks * cycles);
    const Workspace<T> workspace(context_.memory, width * scratch);
    Tally tally(watch, items);
    context_.pool.forEach(items, width, [&](int64_t item, int slot) {
      const FloatMode mode(Subnormals::Keep);
      const int64_t end = std::min((item + 1) * perItem, tasks);
      for (int64_t task = item * perItem; task < end; ++task) {
        body(task, workspace.data() + slot * scratch, task + 1 < end);
      }
      tally.add(1);
    });
  }

  void solveBlock(Passes passes, int64_t begin, int64_t end, bool untouched) {
    const int64_t rows = end - begin, columns = columnsUpTo(end), most = kernels_.stripColumns;
    const int64_t strips = ceilDiv(columns, most);
    const double elements = (passes.forward + passes.backward) * 0.5 * rows * rows;
    const double cycles =
        (elements / 2 + 40 * rows) * ceilDiv(std::min(columns, most), kernels_.lanes);
    const auto stripOf = [&](int64_t system, int64_t left) {
      const int64_t top = lower_ ? std::max(begin, left) : begin;
      return Strip<T>{.l = triangle(system, top, top),
                      .passes = passes,
                      .b = current(system, untouched).from(top, left),
                      .x = solution(system).from(top, left),
                      .rows = static_cast<int>(end - top),
                      .columns = static_cast<int>(std::min(most, columns - left))};
    };
    const auto solveStrip = [&](int64_t task, T* scratch, bool goesOn) {
      const int64_t system = first_ + task / strips, left = task % strips * most;
      const Strip<T> strip = stripOf(system, left);
      Lookahead ahead;
      if (goesOn) {
        const Strip<T> next =
            left + most < columns ? stripOf(system, left + most) : stripOf(system + 1, 0);
        const auto add = [&](auto part) {
          ahead.add(part.data, sizeof(T), next.rows, part.down, next.columns, part.across);
        };
        if (next.l != strip.l && next.rows == n_) ahead.add(next.l, sizeof(T), n_, n_, n_, 1);
        add(next.b);
        if (next.x.data != next.b.data) add(next.x);
      }
      kernels_.solveStrip(strip, scratch, ahead);
    };
    share(count_ * strips, cycles, rows * most, step(elements), solveStrip);
  }

  // Takes the solved one of the halves [begin, middle) and [middle, end) out of the other.
  void eliminate(bool forward, int64_t begin, int64_t middle, int64_t end, bool untouched) {
    const int64_t solved = forward ? begin : middle, rest = forward ? middle : begin;
    // Vectors run along the right factor's rows, so a thin side belongs on the left.
    const bool thin = !folds_ && columns_ <= kFewRows;
    const auto member = [&](int64_t index) {
      const int64_t system = first_ + index;
      const View block{triangle(system, middle, begin), params_.dtype, passes_.down,
                       passes_.across};
      const Columns<T> x = solution(system);
      const Columns<const T> b = current(system, untouched).from(rest, 0);
      const Product product{.m = forward ? end - middle : middle - begin,
                            .n = columnsUpTo(middle),
                            .k = forward ? middle - begin : end - middle,
                            .left = {forward ? block : block.transposed()},
                            .right = {{x.from(solved, 0).data, params_.dtype, x.across, x.down}},
                            .residual = {b.data, params_.dtype, b.down, b.across},
                            .out = x.from(rest, 0).data,
                            .dtype = params_.dtype,
                            .outRowStride = x.down,
                            .outColumnStride = x.across,
                            .alpha = -1};
      return thin ? product.transposed() : product;
    };
    multiplyBlocked(context_, count_, member, step(1.0 * (middle - begin) * (end - middle)));
  }

  void solveRows(bool forward, int64_t begin, int64_t end, bool untouched) {
    if (end - begin <= kMostStripRows) {
      const Passes one{forward, !forward, passes_.down, passes_.across, passes_.unit};
      return solveBlock(one, begin, end, untouched);
    }
    const int64_t middle = begin + ceilDiv(end - begin, 2 * kMostLanes) * kMostLanes;
    solveRows(forward, forward ? begin : middle, forward ? middle : end, untouched);
    eliminate(forward, begin, middle, end, untouched);
    solveRows(forward, forward ? middle : begin, forward ? end : middle, false);
  }

  // A strip sees only part of a column here, so tiny columns are scaled for the whole solve.
  void solveByHalves() {
    const std::vector<T> scales = inverts_ ? std::vector<T>() : columnScales();
    const bool untouched = scales.empty();
    if (!untouched) scaleColumns(scales, true);
    if (passes_.forward) solveRows(true, 0, n_, untouched);
    if (passes_.backward) solveRows(false, 0, n_, untouched && !passes_.forward);
    if (!untouched) scaleColumns(scales, false);
  }

  // One for each column of each system, or none if all are 1.
  std::vector<T> columnScales() {
    std::vector<T> scales(systems_ * columns_);
    share(scales.size(), kCacheLine, 1, step(0), [&](int64_t task, T*, bool) {
      const Columns<const T> b = current(task / columns_, true).from(0, task % columns_);
      T largest = 0;
      for (int64_t i = 0; i < n_ && largest < kTinyColumn<T>; ++i) {
        largest = std::max(largest, std::abs(b.data[i * b.down]));
      }
      scales[task] = largest > 0 && largest < kTinyColumn<T> ? kColumnScale<T> : 1;
    });
    if (std::ranges::find(scales, kColumnScale<T>) == scales.end()) scales.clear();
    return scales;
  }

  // Up, from b to x; or back down, in x.
  void scaleColumns(const std::vector<T>& scales, bool up) {
    share(systems_ * n_, columns_, 1, step(0), [&](int64_t task, T*, bool) {
      const int64_t system = task / n_;
      const Columns<const T> from = current(system, up).from(task % n_, 0);
      const Columns<T> to = solution(system).from(task % n_, 0);
      for (int64_t c = 0; c < columns_; ++c) {
        const T scale = scales[system * columns_ + c];
        to.data[c * to.across] = from.data[c * from.across] * (up ? scale : 1 / scale);
      }
    });
  }

  // Visits each band of rows [top, bottom) of each inverse of the group.
  void forRowsOfInverse(void (PanelSolve::*visit)(T* x, int64_t top, int64_t bottom) const) {
    const int64_t bands = ceilDiv(n_, kMirrorTile);
    share(count_ * bands, n_ * kMirrorTile, 1, step(0), [&](int64_t task, T*, bool) {
      const int64_t top = task % bands * kMirrorTile;
      (this->*visit)(solution(first_ + task / bands).data, top, std::min(top + kMirrorTile, n_));
    });
  }

  void writeIdentity(T* x, int64_t top, int64_t bottom) const {
    std::fill(x + top * n_, x + bottom * n_, T{0});
    for (int64_t i = top; i < bottom; ++i) x[i * n_ + i] = 1;
  }

  void mirror(T* x, int64_t top, int64_t bottom) const {
    for (int64_t left = top; left < n_; left += kMirrorTile) {
      const int64_t right = std::min(left + kMirrorTile, n_);
      for (int64_t i = top; i < bottom; ++i) {
        for (int64_t j = std::max(left, i + 1); j < right; ++j) x[i * n_ + j] = x[j * n_ + i];
      }
    }
  }

  Context& context_;
  const Kernels<T>& kernels_;
  const SolveParams& params_;
  const Passes passes_;
  const int64_t n_;
  const bool inverts_, lower_;
  // Vectors that share a triangle along the last batch axis are the columns of one system.
  const bool folds_;
  const int64_t folded_;  // Members to a system.
  const int64_t columns_, systems_;
  int64_t first_ = 0, count_ = 0;  // The systems in hand.
  double done_ = 0;
};

}  // namespace

void solvePanel(Context& context, const SolveParams& params) {
  if (params.dtype == Dtype::Float32) {
    PanelSolve(context, context.kernels.float32, params).run();
  } else {
    PanelSolve(context, context.kernels.float64, params).run();
  }
}

}  // namespace batchlin::cpu
