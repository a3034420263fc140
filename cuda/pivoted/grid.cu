// Pivoted Cholesky for any n, with the factor in global memory and several blocks to a matrix.
//
// A task is one step for one band of rows. It needs every band's best pivot from the step before.
// Blocks draw a matrix's tasks in order, so a task waits only for those that running blocks hold,
// and no wait can hang, however few blocks the card runs at once. Bound by the latency of a step at
// low rank, and by the traffic of the factor's rows at high rank.
#include "cuda/common/launch.cuh"
#include "cuda/pivoted/pivot.cuh"
#include "cuda/pivoted/pivoted.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"
#include "cuda/triangular/progress.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kEndThreads = 256;
constexpr int kElementsPerEndBlock = 16384;
// Set in State::done once the matrix has ended, which passes every count that a task waits for.
constexpr int kEnded = 1 << 30;
// A watched matrix is cut into launches that read about this much.
constexpr double kBytesPerLaunch = 2e10;

// Of one matrix. It starts as zeros.
template <class T>
struct State {
  int done;  // Tasks.
  int flawed, rank;
  Scaling<T> scaling;
};

template <class T>
struct GridJob {
  PivotedParams p;
  T tolerance;
  int bandRows;
  State<T>* states;  // [batch]
  int* drawn;        // [batch], tasks of this launch.
  T* remaining;      // [batch][n]
  Pivot<T>* bests;   // [batch][2][blocks], by the parity of the step that they are for.
};

template <class T>
class Band {
 public:
  __device__ Band(const GridJob<T>& job, int64_t member, int index)
      : p_(job.p),
        a_(static_cast<const T*>(p_.a) + member * p_.n * p_.n),
        factor_(static_cast<T*>(p_.factor) + member * p_.n * p_.columns),
        remaining_(job.remaining + member * p_.n),
        first_(index * job.bandRows),
        rows_(job.bandRows),
        end_(min(first_ + rows_, static_cast<int>(p_.n))) {}

  // These two give the best of the thread's own rows.
  __device__ Pivot<T> start() const {
    Pivot<T> best = Pivot<T>::none();
    for (int i = first_ + threadIdx.x; i < end_; i += blockDim.x) {
      best.consider({remaining_[i] = firstRemaining(a_[i * (p_.n + 1)]), i});
    }
    return best;
  }

  __device__ Pivot<T> formColumn(int k, const Pivot<T>& pivot, const Scaling<T>& scaling) const {
    Pivot<T> best = Pivot<T>::none();
    const int lanes = lanesPerRow(k), lane = threadIdx.x % lanes;
    const T root = sqrt(pivot.value);
    for (int first = first_; first < end_; first += blockDim.x / lanes) {
      const int i = first + threadIdx.x / lanes;
      T* const row = factor_ + i * p_.columns;
      const T before = i < end_ ? remaining_[i] : kPicked<T>;
      const bool open = before != kPicked<T>;
      const T entry = open && lane == 0 ? a_[p_.placeOf<int64_t>(i, pivot.row)] : 0;
      T sum = open ? dot(row, factor_ + pivot.row * p_.columns, lane, k, lanes, scaling.gain) : 0;
      for (int apart = 1; apart < lanes; apart *= 2) sum += __shfl_xor_sync(kAllLanes, sum, apart);
      if (!open || lane > 0) continue;
      const T x = i == pivot.row ? root : fma(entry, scaling.gain, -sum) / root;
      const T after = orFlawed(fma(-x, x, k == 0 ? before * scaling.gain : before));
      row[k] = x * scaling.drop;
      best.consider({remaining_[i] = i == pivot.row ? kPicked<T> : after, i});
    }
    return best;
  }

 private:
  // Enough to read whole sectors, and more while the block has threads to spare.
  __device__ int lanesPerRow(int k) const {
    int lanes = 1;
    while (lanes < kWarpSize && 4 * lanes <= k &&
           (32 * lanes <= k || lanes < 8 || 2 * lanes * rows_ <= blockDim.x)) {
      lanes *= 2;
    }
    return lanes;
  }

  // Terms `j`, `j + step`, ... The factor is stored unscaled, so the gain comes in here.
  __device__ static T dot(const T* x, const T* y, int j, int count, int step, T gain) {
    constexpr int kAtOnce = 8;
    T sum = 0;
    for (; j < count; j += kAtOnce * step) {
      T a[kAtOnce], b[kAtOnce], run = 0;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int at = j + i * step;
        a[i] = at < count ? x[at] : 0, b[i] = at < count ? y[at] : 0;
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) run = fma(a[i], b[i] * gain, run);
      sum += run;
    }
    return sum;
  }

  const PivotedParams& p_;
  const T* const a_;
  T *const factor_, *const remaining_;
  const int first_, rows_, end_;
};

// Says whether `tasks` are done, rather than the matrix ended.
__device__ __forceinline__ bool awaitTasks(const int* done, int tasks) {
  return kEnded > askOnce([&] {
           int seen;
           do seen = __reduce_min_sync(kAllLanes, loadAcquire(done));
           while (seen < tasks);
           return seen;
         });
}

// Steps `from` up to `to`. Step -1 reads the diagonal, and step steps() only ends the matrix.
template <class T>
__global__ void __launch_bounds__(1024) stepsKernel(const GridJob<T> job, int from, int to) {
  __shared__ Pivot<T> ofWarps[kWarpSize];
  awaitEarlierKernels();
  const PivotedParams& p = job.p;
  const int64_t member = blockIdx.x / p.blocks;
  State<T>& state = job.states[member];
  Pivot<T>* const bests = job.bests + member * 2 * p.blocks;
  if (state.flawed) return;

  while (true) {
    const int task = askOnce([&] { return laneId() == 0 ? atomicAdd(job.drawn + member, 1) : 0; });
    const int k = from + task / p.blocks, index = task % p.blocks;
    if (k >= to || !awaitTasks(&state.done, (k + 1) * p.blocks)) return;
    const Band<T> band(job, member, index);
    Pivot<T> best;
    if (k < 0) {
      best = band.start();
    } else {
      Pivot<T> pivot = Pivot<T>::none();
      for (int at = laneId(); at < p.blocks; at += kWarpSize)
        pivot.consider(bests[k % 2 * p.blocks + at]);
      pivot = pivot.bestOfLanes();
      const Scaling<T> scaling =
          k == 0 ? Scaling<T>::of(pivot.value, job.tolerance) : state.scaling;
      if (k == 0) pivot.value *= scaling.gain;
      const bool goesOn = k < p.steps() && pivot.value > scaling.floor && pivot.value < kFlawed<T>;
      if (threadIdx.x == 0 && !goesOn) {
        state.rank = pivot.value == kFlawed<T> ? -1 : k;
        orRelease(&state.done, kEnded);
      }
      if (!goesOn) return;
      if (threadIdx.x == 0 && index == 0) {
        p.permutation[member * p.n + k] = pivot.row;
        if (k == 0) state.scaling = scaling;
      }
      best = band.formColumn(k, pivot, scaling);
    }
    best = best.bestOfBlock(ofWarps);
    if (threadIdx.x == 0) {
      bests[(k + 1) % 2 * p.blocks + index] = best;
      countAround(reinterpret_cast<unsigned*>(&state.done), UINT32_MAX);
    }
  }
}

// Before the steps, `parts` blocks clear each factor and look for numbers that are not finite.
template <class T>
__global__ void __launch_bounds__(kEndThreads) startKernel(const GridJob<T> job, int parts) {
  awaitEarlierKernels();
  const PivotedParams& p = job.p;
  const int64_t member = blockIdx.x / parts, size = p.n * p.columns, step = parts * kEndThreads;
  const int64_t first = blockIdx.x % parts * kEndThreads + threadIdx.x;
  for (int64_t at = first; at < size; at += step) static_cast<T*>(p.factor)[member * size + at] = 0;
  const T* const a = static_cast<const T*>(p.a) + member * p.n * p.n;
  if (p.checkFinite && !areFinite(a, first, p.n * p.n, step)) job.states[member].flawed = 1;
}

template <class T>
__global__ void __launch_bounds__(kEndThreads) endKernel(const GridJob<T> job, int parts) {
  awaitEarlierKernels();
  const PivotedParams& p = job.p;
  const int64_t member = blockIdx.x / parts, size = p.n * p.columns, step = parts * kEndThreads;
  const int64_t first = blockIdx.x % parts * kEndThreads + threadIdx.x;
  const int rank = job.states[member].flawed ? -1 : job.states[member].rank;
  int32_t* const permutation = p.permutation + member * p.n;
  if (first == 0) p.rank[member] = rank;
  if (rank >= 0) {
    if (first < kWarpSize) listOpenRows(job.remaining + member * p.n, p.n, permutation + rank);
    return;
  }
  for (int64_t at = first; at < size; at += step)
    static_cast<T*>(p.factor)[member * size + at] = quietNaN();
  for (int64_t at = first; at < p.n; at += step) permutation[at] = at;
}

template <class T>
void factorAll(const Context& context, const PivotedParams& p) {
  const size_t stateBytes = p.batch * sizeof(State<T>), drawnBytes = p.batch * sizeof(int);
  const Workspace counts(context.pool, stateBytes + drawnBytes);
  const Workspace remaining(context.pool, p.batch * p.n * sizeof(T));
  const Workspace bests(context.pool, p.batch * 2 * p.blocks * sizeof(Pivot<T>));
  const GridJob<T> job{p,
                       static_cast<T>(p.tolerance),
                       static_cast<int>(ceilDiv(p.n, p.blocks)),
                       reinterpret_cast<State<T>*>(counts.data()),
                       reinterpret_cast<int*>(counts.data() + stateBytes),
                       reinterpret_cast<T*>(remaining.data()),
                       reinterpret_cast<Pivot<T>*>(bests.data())};
  const int64_t elements = p.n * std::max(p.columns, p.checkFinite ? p.n : 1);
  const int parts =
      std::min<int64_t>(ceilDiv(elements, kElementsPerEndBlock), 8 * context.facts.multiprocessors);
  const auto clear = [&](void* memory, size_t bytes) {
    check(cudaMemsetAsync(memory, 0, bytes, context.stream), "clearing memory");
  };

  clear(counts.data(), stateBytes + drawnBytes);
  launch<startKernel<T>>(context, {p.batch * parts, kEndThreads}, job, parts);
  const int steps = p.steps() + 2;
  const double stepBytes = 0.25 * p.batch * p.n * steps * sizeof(T);
  const int64_t atOnce = inSteps(context, p.watch) ? kBytesPerLaunch / stepBytes + 1 : steps;
  forGroups(context, p.watch, steps, atOnce, [&](int first, int count, const Watch&) {
    if (first > 0) clear(job.drawn, drawnBytes);
    launch<stepsKernel<T>>(context, {p.batch * p.blocks, p.threads}, job, first - 1,
                           first - 1 + count);
  });
  launch<endKernel<T>>(context, {p.batch * parts, kEndThreads}, job, parts);
}

}  // namespace

void pivotedGrid(const Context& context, const PivotedParams& p) {
  requirePlan(p.threads > 0 && p.threads % kWarpSize == 0, "a block needs whole warps");
  requirePlan(p.blocks > 0 && (p.n + 4) * p.blocks < kEnded, "a matrix has too many tasks");
  withFloatType(p.dtype, [&]<class T>() { factorAll<T>(context, p); });
}

}  // namespace batchlin::cuda
