// Reduces matrices to upper bidiagonals by Householder reflections from both sides, in panels.
//
// Within a panel the matrix is only read, and stands for A - L transpose(R), where L and R gain a
// column with each reflector. A product then brings A up to date. The two sides are alike: a step
// reflects the pending line, passes over A once, and leaves the other side's pending line.
//
// Several blocks may share a matrix. They draw the parts of each step from one counter, in order,
// so whatever a block waits for is held by a block that runs, however few are resident.
#include "cuda/common/launch.cuh"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/plan_check.h"
#include "cuda/svd/chip.cuh"
#include "cuda/svd/line_sums.cuh"

namespace batchlin::cuda::singular {
namespace {

constexpr int kMostThreads = 512;
// Lanes that share a row of a panel, a run each.
constexpr int kRowLanes = kPanelDepth / kRun;
// A part starts on a whole sector of memory.
constexpr int kPartLines = 8;
constexpr int kMostLinesAtOnce = 256;

struct Panel {
  int first, steps;  // Its first line, and its reflectors.
  int parts, mostParts;
  unsigned drawn, finished;  // The counters as it starts.
};

template <class T>
struct Shared {
  T shares[kMostThreads * kRun];
  T incoming[kMostThreads / kWarpSize][kPanelDepth],
      outgoing[kMostThreads / kWarpSize][kPanelDepth];
  T squares[kMostThreads / kWarpSize];
  int ticket;
};

// One part of one step. All threads of the block make each call together.
template <class T>
class Step {
 public:
  __device__ Step(const Reduction<T>& job, const Panel& panel, int64_t member, int step, int part)
      : own_(job.sides[step % 2]),
        other_(job.sides[1 - step % 2]),
        panel_(panel),
        shared_(*reinterpret_cast<Shared<T>*>(chipMemory<T>())),
        a_(job.a + member * job.memberStride),
        x_(own_.pending + member * own_.pitch),
        member_(member),
        order_(static_cast<int>(job.sides[1].length)),
        step_(step),
        part_(part),
        line_(panel.first + step / 2),
        top_(line_ + step % 2) {}

  __device__ __forceinline__ void run() {
    const int lines = static_cast<int>(other_.length),
              start = (line_ + 1) / kPartLines * kPartLines;
    const int share = ceilDiv(ceilDiv(lines - start, kPartLines), panel_.parts) * kPartLines;
    const int end = min(lines, start + (part_ + 1) * share);
    const int atOnce = min(kMostLinesAtOnce, static_cast<int>(blockDim.x));
    const T head = x_[top_];
    const Run<T> headRow = panelRun(own_, top_);

    measurePending();
    int first = start + part_ * share;
    int pieces = sumLines(first, min(first + atOnce, end));
    __syncthreads();
    makeReflector(head, headRow);
    while (true) {
      finishLines(first, min(first + atOnce, end), pieces, headRow);
      if ((first += atOnce) >= end) break;
      __syncthreads();
      pieces = sumLines(first, min(first + atOnce, end));
      __syncthreads();
    }
    storeReflector();
#pragma unroll
    for (int c = 0; c < kRun; ++c) {
      T sum = outgoing_.v[c];
      for (int step = kRowLanes; step < kWarpSize; step *= 2) {
        sum += __shfl_xor_sync(kAllLanes, sum, step);
      }
      if (laneId() < kRowLanes) shared_.outgoing[warp_][laneId() * kRun + c] = sum;
    }
    __syncthreads();
    if (warp_ == 0) sumsOf(other_)[part_ * kPanelDepth + laneId()] = overWarps(shared_.outgoing);
  }

 private:
  __device__ T* sumsOf(const ReductionSide<T>& side) const {
    return side.sums + member_ * panel_.mostParts * kPanelDepth;
  }
  __device__ T* panelRow(const ReductionSide<T>& side, int i) const {
    return side.panel + (member_ * side.length + i) * kPanelDepth;
  }
  __device__ static int firstColumn() { return laneId() % kRowLanes * kRun; }

  // This lane's columns of a row, with zeros for those that the panel has not reached.
  __device__ Run<T> panelRun(const ReductionSide<T>& side, int i) const {
    Run<T> run{};
    if (firstColumn() < step_) run = runAt(panelRow(side, i) + firstColumn());
#pragma unroll
    for (int c = 1; c < kRun; ++c) run.v[c] = firstColumn() + c < step_ ? run.v[c] : T(0);
    return run;
  }

  __device__ static T overWarps(const T (*sums)[kPanelDepth]) {
    T sum = 0;
#pragma unroll 4
    for (int warp = 0; warp < static_cast<int>(blockDim.x) / kWarpSize; ++warp) {
      sum += sums[warp][laneId()];
    }
    return sum;
  }

  // Each warp's share of the tail's squares, and of its products with the panel.
  __device__ void measurePending() const {
    T sum = 0, squares = 0;
#pragma unroll 4
    for (int i = threadIdx.x; i < (step_ > 0 ? panel_.parts * kPanelDepth : 0); i += blockDim.x) {
      sum += sumsOf(own_)[i];
    }
#pragma unroll 4
    for (int i = top_ + 1 + threadIdx.x; i < own_.length; i += blockDim.x) {
      squares = fma(x_[i], x_[i], squares);
    }
    squares = sumOfLanes(squares, kWarpSize);
    shared_.incoming[warp_][laneId()] = sum;
    if (laneId() == 0) shared_.squares[warp_] = squares;
  }

  __device__ int sumLines(int first, int end) const {
    if (first >= end) return 0;
    const Lines<T> lines{a_,
                         x_,
                         max(own_.stride, other_.stride),
                         first,
                         ceilDiv(end - first, kRun),
                         static_cast<int>(other_.length),
                         top_ + 1,
                         static_cast<int>(own_.length)};
    return own_.stride == 1 ? sumAlong(lines, shared_.shares) : sumAcross(lines, shared_.shares);
  }

  __device__ void makeReflector(T head, const Run<T>& headRow) {
    const bool held = laneId() < static_cast<int>(blockDim.x) / kWarpSize;
    const T squares = sumOfLanes(held ? shared_.squares[laneId()] : T(0), kWarpSize);
    const T sum = overWarps(shared_.incoming);
    reflector_ = Reflector<T>::of(head, squares);
#pragma unroll
    for (int c = 0; c < kRun; ++c) {
      const T tail = __shfl_sync(kAllLanes, sum, firstColumn() + c);
      projections_.v[c] = fma(reflector_.scale, tail, headRow.v[c]);
    }
  }

  // Gives each line its new entry of the panel, and its entry of the next pending line.
  __device__ void finishLines(int first, int end, int pieces, const Run<T>& headRow) {
    const int pitch = ceilDiv(end - first, kRun) * kRun, lane = laneId() % kRowLanes;
#pragma unroll 1
    for (int base = first + warp_ * (kWarpSize / kRowLanes); base < end;
         base += blockDim.x / kRowLanes) {
      const int j = min(base + laneId() / kRowLanes, end - 1);
      const bool live = j == base + laneId() / kRowLanes && j > line_;
      Run<T> row = live ? panelRun(other_, j) : Run<T>{};
      const T head = live ? a_[top_ * own_.stride + j * other_.stride] : T(0);
      T sum = 0, lack = 0;
      for (int piece = lane; piece < pieces; piece += kRowLanes) {
        sum += shared_.shares[piece * pitch + j - first];
      }
      sum *= reflector_.scale;
#pragma unroll
      for (int c = 0; c < kRun; ++c) {
        sum = fma(-row.v[c], projections_.v[c], sum);
        lack = fma(row.v[c], headRow.v[c], lack);
      }
      const T weight = reflector_.tau * (head + sumOfLanes(sum, kRowLanes));
      const T next = head - sumOfLanes(lack, kRowLanes) - weight;
      if (!live) continue;
      if (lane == 0) {
        panelRow(other_, j)[step_] = weight;
        other_.pending[member_ * other_.pitch + j] = next;
      }
      if (j == line_ + 1) continue;
#pragma unroll
      for (int c = 0; c < kRun; ++c) {
        outgoing_.v[c] = fma(firstColumn() + c == step_ ? weight : row.v[c], next, outgoing_.v[c]);
      }
    }
  }

  __device__ void storeReflector() const {
    const int share = ceilDiv(static_cast<int>(own_.length) - top_ - 1, panel_.parts);
    const int first = top_ + 1 + part_ * share;
    const int end = min(static_cast<int>(own_.length), first + share);
    for (int i = first + threadIdx.x; i < end; i += blockDim.x) {
      const T entry = x_[i] * reflector_.scale;
      panelRow(own_, i)[step_] = entry;
      a_[i * own_.stride + line_ * other_.stride] = entry;
    }
    if (part_ == 0 && threadIdx.x == 0) {
      panelRow(own_, top_)[step_] = 1;
      own_.heads[member_ * order_ + line_] = reflector_.beta;
      own_.taus[member_ * order_ + line_] = reflector_.tau;
    }
  }

  const ReductionSide<T>&own_, &other_;
  const Panel& panel_;
  Shared<T>& shared_;
  T* const a_;
  const T* const x_;
  const int64_t member_;
  const int order_, step_, part_, line_, top_;
  const int warp_ = warpId();
  Reflector<T> reflector_;
  Run<T> projections_;  // Of the reflector on the panel's columns.
  Run<T> outgoing_{};
};

// The next part of a step, once all earlier steps are finished. The last warp asks, because the
// first is still announcing the part before.
__device__ __forceinline__ int drawPart(const Panel& panel, unsigned* counters, int* ticket) {
  if (warpId() == static_cast<int>(blockDim.x) / kWarpSize - 1) {
    int drawn = laneId() == 0 ? atomicAdd(counters, 1u) - panel.drawn : 0;
    drawn = __shfl_sync(kAllLanes, drawn, 0);
    const int step = drawn / panel.parts;
    const int* const finished = reinterpret_cast<int*>(counters) + kWarpSize;
    while (step < panel.steps &&
           __any_sync(kAllLanes, static_cast<int>(loadAcquire(finished) - panel.finished) <
                                     step * panel.parts)) {
    }
    if (laneId() == 0) *ticket = drawn;
  }
  __syncthreads();
  return __shfl_sync(kAllLanes, *ticket, 0);
}

template <class T>
__global__ void __launch_bounds__(kMostThreads, 2)
    reducePanel(const __grid_constant__ Reduction<T> job, const __grid_constant__ Panel panel) {
  const int64_t member = blockIdx.x / panel.parts;
  unsigned* const counters = job.counters + member * Reduction<T>::kCounterPitch;
  int* const ticket = &reinterpret_cast<Shared<T>*>(chipMemory<T>())->ticket;
  awaitEarlierKernels();
  if (Magnitude{job.keys[member]}.blank()) return;
  for (int task = 0;; ++task) {
    if (panel.parts > 1) {
      task = drawPart(panel, counters, ticket);
    } else {
      __syncthreads();
    }
    if (task >= panel.steps * panel.parts) return;
    Step<T>(job, panel, member, task / panel.parts, task % panel.parts).run();
    if (panel.parts > 1 && warpId() == 0) {
      __syncwarp();
      if (laneId() == 0) countAround(counters + kWarpSize, UINT_MAX);
    }
  }
}

}  // namespace

template <class T>
void reduceToBidiagonal(const Context& context, const Reduction<T>& job, const DividedPlan& plan,
                        int64_t planned, const Watch& watch) {
  const auto& [columns, rows] = job.sides;
  const int m = orderOf(columns.length), n = orderOf(rows.length);
  requirePlan(
      plan.threads >= kWarpSize && plan.threads <= kMostThreads && plan.threads % kWarpSize == 0,
      "a block must be a few whole warps");
  const MatrixBatch<T> a{job.a, columns.stride, rows.stride, job.memberStride};
  const MatrixBatch<T> left = dense(columns.panel, m, kPanelDepth);
  const MatrixBatch<T> right = dense(rows.panel, n, kPanelDepth);
  copyMatrices<T>(context, job.batch, 1, m, a.transposed(),
                  dense(columns.pending, 1, columns.pitch));

  Panel panel{0, 0, 0, plan.mostParts, 0, 0};
  for (int next = kPanelDepth / 2; panel.first < n; panel.first = next, next += kPanelDepth / 2) {
    const int64_t bytes = int64_t{m - panel.first} * (n - panel.first) * sizeof(T);
    // Sharing a step pays for its waits only when there are more than a few parts.
    const int64_t parts = bytes < 4 * plan.partBytes ? 1 : bytes / plan.partBytes;
    panel.parts = static_cast<int>(std::min<int64_t>(parts, plan.mostParts));
    panel.steps = std::min(kPanelDepth, 2 * (n - panel.first) - 1);
    launch<reducePanel<T>>(context, {job.batch * panel.parts, plan.threads, sizeof(Shared<T>)}, job,
                           panel);
    if (panel.parts > 1) {
      panel.drawn += (panel.steps + 1) * panel.parts;
      panel.finished += panel.steps * panel.parts;
    }
    if (next >= n) break;
    blockProduct<T>(context, job.batch, m - next, n - next, kPanelDepth, -1,
                    blockOf(left.from(0, next)), blockOf(right.from(0, next).transposed()), 1,
                    blockOf(a.from(0, next, next)), planned);
    const double rest = 1 - static_cast<double>(next) / n;
    checkpoint(context, watch, 1 - rest * rest * rest);
  }
}

template void reduceToBidiagonal(const Context&, const Reduction<float>&, const DividedPlan&,
                                 int64_t, const Watch&);
template void reduceToBidiagonal(const Context&, const Reduction<double>&, const DividedPlan&,
                                 int64_t, const Watch&);

}  // namespace batchlin::cuda::singular
