// The panel route of LU: right-looking, on a copy in which each block of columns is contiguous.
//
// A task brings one block up to date with one panel, and the block that is next in line is then
// factored at once, while other threads are still updating the rest. The blocks depend on n alone,
// so a matrix's bits depend neither on the batch nor on the threads.
#include <numeric>
#include <vector>

#include "native/cpu/lu/kernels.h"
#include "native/cpu/lu/lu.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/runtime/tally.h"

namespace batchlin::cpu {
namespace {

constexpr int kLargestSinglePanel = 128;
// Wider blocks make better products, but a longer chain of panels and fewer tasks.
constexpr int kWideBlocksFrom = 1536, kWidestBlocksFrom = 4096;
constexpr double kCyclesPerRun = 1e5;
// With this many matrices for each thread, no two threads need share one.
constexpr int kMatricesPerThread = 3;

int widthFor(int64_t n) {
  if (n <= kLargestSinglePanel) return static_cast<int>(n);
  return kPatchUnit * (n < kWideBlocksFrom ? 1 : n < kWidestBlocksFrom ? 2 : 4);
}

template <class T>
class BlockedLu {
 public:
  BlockedLu(Context& context, const LuParams& p)
      : context_(context),
        kernels_(context.kernels.of<T>()),
        factorPanel_(luKernelsFor<T>(context.kernels).factorPanel),
        p_(p),
        n_(p.n),
        width_(widthFor(n_)),
        blocks_(ceilDiv(n_, width_)),
        tasks_(blocks_ == 1 ? 1 : blocks_ * (blocks_ + 3) / 2),
        cycles_(n_ * n_ * (4 + n_ / (2.0 * kernels_.lanes)) + 200 * n_),
        threads_(context.pool.widthFor(p.batch * blocks_, p.batch * cycles_)),
        shares_(blocks_ > 1 && threads_ > 1 && p.batch < kMatricesPerThread * threads_),
        copies_(shares_ ? ceilDiv(p.batch, ceilDiv(p.batch, threads_)) : threads_),
        copySize_(blocks_ == 1 ? 0 : blocks_ * n_ * width_),
        scratchSize_(ceilDiv(width_, kMostLanes) * kMostLanes *
                     (panelColumnPitch(n_) + (blocks_ == 1 ? 0 : 2 * kPatchUnit))),
        workspace_(context.memory, copies_ * copySize_ + threads_ * scratchSize_),
        pivots_(context.memory, copies_ * n_),
        tally_(p.watch, static_cast<double>(p.batch) * tasks_) {}

  void run() {
    if (!shares_) return runApart();
    for (int64_t first = 0; first < p_.batch; first += copies_) {
      runTogether(first, std::min(copies_, p_.batch - first));
    }
  }

 private:
  // A member of the batch, and the workspace that it is being factored in.
  struct Matrix {
    int64_t member;
    T* copy;
    int32_t* pivots;  // The row that each was exchanged with, counted from its panel's top.
  };

  // Step 0 reads a block, step s applies panel s - 1 to it, and step blocks_ writes it.
  struct Task {
    int64_t step, block;
  };

  Matrix matrixOf(int64_t member, int64_t copy) const {
    return {member, workspace_.data() + copy * copySize_, pivots_.data() + copy * n_};
  }
  T* scratchOf(int slot) const {
    return workspace_.data() + copies_ * copySize_ + slot * scratchSize_;
  }
  T* at(const Matrix& m, int64_t block, int64_t row) const {
    return m.copy + (block * n_ + row) * width_;
  }
  int columnsOf(int64_t block) const {
    return static_cast<int>(std::min<int64_t>(width_, n_ - block * width_));
  }
  const T* input(const Matrix& m) const { return static_cast<const T*>(p_.a) + m.member * n_ * n_; }
  T* output(const Matrix& m) const { return static_cast<T*>(p_.factor) + m.member * n_ * n_; }
  T scaleOf(const Matrix& m) const {
    return p_.scales ? static_cast<const T*>(p_.scales)[m.member] : 1;
  }

  // Each needs only earlier ones.
  std::vector<Task> listTasks() const {
    std::vector<Task> tasks;
    for (int64_t step = 0; step <= blocks_ && blocks_ > 1; ++step) {
      for (int64_t block = step % blocks_; block < blocks_; ++block) tasks.push_back({step, block});
    }
    return tasks;
  }

  void runApart() {
    const std::vector<Task> tasks = listTasks();
    const auto perRun = static_cast<int64_t>(kCyclesPerRun / cycles_) + 1;
    context_.pool.forEach(ceilDiv(p_.batch, perRun), threads_, [&](int64_t run, int slot) {
      const FloatMode mode(Subnormals::Keep);
      const int64_t end = std::min((run + 1) * perRun, p_.batch);
      for (int64_t member = run * perRun; member < end; ++member) {
        const Matrix m = matrixOf(member, slot);
        if (blocks_ == 1) factorWhole(m, scratchOf(slot));
        for (const Task& task : tasks) {
          perform(m, task, scratchOf(slot));
          tally_.add(1);
        }
      }
      if (blocks_ == 1) tally_.add(end - run * perRun);
    });
  }

  void runTogether(int64_t first, int64_t count) {
    const std::vector<Task> tasks = listTasks();
    // The steps that each block has taken. Its own panel comes with the step of its number.
    std::vector<std::atomic<int64_t>> steps(count * blocks_);
    Waiters waiters;
    context_.pool.forEach(tasks_ * count, threads_, [&](int64_t item, int slot) {
      const FloatMode mode(Subnormals::Keep);
      const Task task = tasks[item / count];
      std::atomic<int64_t>* const done = steps.data() + item % count * blocks_;
      const bool writes = task.step == blocks_;
      waiters.waitUntil([&] {
        if (task.step == 0) return true;
        return done[task.step - 1] >= task.step && (writes || done[task.block] >= task.step);
      });
      perform(matrixOf(first + item % count, item % count), task, scratchOf(slot));
      if (!writes) done[task.block] = task.step + 1;
      waiters.wake();
      // Only now may it throw, as nothing waits for it any more.
      tally_.add(1);
    });
  }

  void perform(const Matrix& m, Task task, T* scratch) const {
    const auto [step, block] = task;
    if (step == blocks_) return write(m, block);
    if (step == 0) read(m, block);
    if (step > 0) update(m, step - 1, block, scratch);
    if (step != block) return;
    const int64_t top = block * width_;
    T* const corner = at(m, block, top);
    const LuPanel<T> panel{corner, corner, n_ - top, width_, columnsOf(block), 1, m.pivots + top};
    const int failed = factorPanel_(panel, scratch);
    int32_t& info = p_.info[m.member];
    if (block == 0 || info == 0) info = failed ? static_cast<int32_t>(top + failed) : 0;
  }

  void factorWhole(const Matrix& m, T* scratch) const {
    const LuPanel<T> panel{input(m), output(m), n_, n_, width_, scaleOf(m), m.pivots};
    p_.info[m.member] = factorPanel_(panel, scratch);
    writePermutation(m);
  }

  void read(const Matrix& m, int64_t block) const {
    const T scale = scaleOf(m);
    const int columns = columnsOf(block);
    for (int64_t row = 0; row < n_; ++row) {
      const T* const from = input(m) + row * n_ + block * width_;
      T* const to = at(m, block, row);
      for (int c = 0; c < columns; ++c) to[c] = from[c] * scale;
    }
  }

  void update(const Matrix& m, int64_t panel, int64_t block, T* scratch) const {
    const int64_t top = panel * width_, below = n_ - top - width_;
    const int columns = columnsOf(block);
    T *const u = at(m, block, top), *const rest = at(m, block, top + width_);
    for (int64_t i = 0; i < width_; ++i) {
      const int64_t other = m.pivots[top + i];
      if (other != i)
        std::swap_ranges(u + i * width_, u + i * width_ + columns, u + other * width_);
    }

    for (int left = 0; left < columns; left += kernels_.stripColumns) {
      Lookahead none;
      kernels_.solveStrip({.l = at(m, panel, top),
                           .passes = {true, false, width_, 1, true},
                           .b = {u + left, width_, 1},
                           .x = {u + left, width_, 1},
                           .rows = width_,
                           .columns = std::min(kernels_.stripColumns, columns - left)},
                          scratch, none);
    }

    const Product product{.m = below,
                          .n = columns,
                          .k = width_,
                          .left = {{at(m, panel, top + width_), p_.dtype, width_, 1}},
                          .right = {{u, p_.dtype, 1, width_}},
                          .residual = {rest, p_.dtype, width_, 1},
                          .out = rest,
                          .dtype = p_.dtype,
                          .outRowStride = width_,
                          .outColumnStride = 1,
                          .alpha = -1};
    Step<T> step;
    step.depth = width_;
    step.sums = rest;  // Unused, as the one step stores.
    step.scratch = scratch;
    step.stores = true;
    kernels_.addPanels(product, {0, 0, static_cast<int>(below), columns, width_}, step);
  }

  // The exchanges of later panels are made on the way.
  void write(const Matrix& m, int64_t block) const {
    const int columns = columnsOf(block);
    for (int64_t row = 0; row < n_; ++row) {
      T* const own = at(m, block, row);
      T* const from = row / width_ > block ? at(m, block, pivotOf(m, row)) : own;
      std::copy_n(from, columns, output(m) + row * n_ + block * width_);
      if (from != own) std::copy_n(own, columns, from);
    }
    if (block == 0) writePermutation(m);
  }

  int64_t pivotOf(const Matrix& m, int64_t row) const {
    return m.pivots[row] + (row < width_ ? 0 : row / width_ * width_);
  }

  void writePermutation(const Matrix& m) const {
    int32_t* const permutation = p_.permutation + m.member * n_;
    std::iota(permutation, permutation + n_, 0);
    int32_t exchanges = 0;
    for (int64_t row = 0; row < n_; ++row) {
      const int64_t other = pivotOf(m, row);
      std::swap(permutation[row], permutation[other]);
      exchanges += other != row;
    }
    if (p_.exchanges) p_.exchanges[m.member] = exchanges;
  }

  Context& context_;
  const Kernels<T>& kernels_;
  int (*const factorPanel_)(const LuPanel<T>&, T*);
  const LuParams& p_;
  const int64_t n_;
  const int width_;
  const int64_t blocks_, tasks_;
  const double cycles_;  // Of one matrix.
  const int threads_;
  const bool shares_;  // Threads work together on copies_ matrices at a time.
  const int64_t copies_, copySize_, scratchSize_;
  const Workspace<T> workspace_;
  const Workspace<int32_t> pivots_;
  Tally tally_;
};

}  // namespace

void luByPanels(Context& context, const LuParams& params) {
  if (params.dtype == Dtype::Float64) return BlockedLu<double>(context, params).run();
  BlockedLu<float>(context, params).run();
}

}  // namespace batchlin::cpu
