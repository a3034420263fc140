// Triangular solves with few right-hand sides, in ordinary arithmetic. Bound by reading T where
// there are many systems, and by the chain of unknowns where there is one.
//
// A thread block takes 128 unknowns of one right-hand side. It loads each slab of their rows before
// it waits for that slab's unknowns, which other blocks hand over with no flag: a word that is
// still zero has not been solved.
#include <algorithm>
#include <cuda/atomic>
#include <type_traits>

#include "cuda/common/broadcast.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/runtime/plan_check.h"
#include "cuda/solve/faint.cuh"
#include "cuda/solve/routes.h"
#include "cuda/triangular/progress.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kRows = 128;
constexpr int kRuns = kRows / kWarpSize;  // A warp takes a run of 32 rows, and half of a slab.
constexpr int kDepth = 2 * kWarpSize;
constexpr int kThreads = kRuns * kDepth;
constexpr unsigned kPause = 1000;
template <class T>
constexpr int kBlocksPerMultiprocessor = sizeof(T) == 4 ? 3 : 2;

template <class T>
using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class T>
using SharedWord = ::cuda::atomic_ref<Word<T>, ::cuda::thread_scope_device>;
constexpr auto kRelaxed = ::cuda::memory_order_relaxed;

struct Pass {
  SolveParams p;
  bool backward;
  Tickets tickets;
  void* solved;  // [right-hand side][n] Words.
};

template <class T>
struct Shared {
  T triangle[triangular(kRows)];  // By rows. Their starts fall on different banks.
  T terms[2][kDepth];
  T sums[kRows];
};

// A pass's matrix as a lower triangle. A backward pass counts from the last unknown.
template <class T, bool AlongRows>
struct Lower {
  const T* corner;
  int64_t pitch;
  int step;

  // The element `along` the memory's `line`.
  __device__ const T* at(int line, int along) const { return corner + line * pitch + along * step; }

  __device__ void fetchTriangle(T* to, int top, int rows) const {
    const int along = threadIdx.x % kRows;
#pragma unroll 4
    for (int line = threadIdx.x / kRows; line < rows && along < rows; line += kThreads / kRows) {
      const int row = AlongRows ? line : along, column = AlongRows ? along : line;
      if (column <= row) copyAsyncOne(to + triangular(row) + column, at(top + line, top + along));
    }
  }

  // A warp's square of 32 x 32, a line of memory to each register.
  __device__ void load(T (&square)[kWarpSize], int top, int left, int n) const {
    const T* const first = AlongRows ? at(top, left + laneId()) : at(left, top + laneId());
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i) {
      square[i] = top + (AlongRows ? i : laneId()) < n ? first[i * pitch] : 0;
    }
  }

  // Lane i gets the product of row i with x.
  __device__ static T multiply(T (&square)[kWarpSize], const T* x) {
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i) square[i] *= x[AlongRows ? laneId() : i];
#pragma unroll
    for (int half = kWarpSize / 2; half > 0; half /= 2) {
      const bool upper = AlongRows && laneId() & half;
#pragma unroll
      for (int i = 0; i < kWarpSize / 2; ++i) {
        if (i >= half) break;
        const T kept = upper ? square[i + half] : square[i],
                given = upper ? square[i] : square[i + half];
        square[i] = kept + (AlongRows ? __shfl_xor_sync(kAllLanes, given, half) : given);
      }
    }
    return square[0];
  }
};

// Unknowns cross with their bits inverted, so that zero is a NaN that none is given as.
template <class T>
__device__ __forceinline__ void handOver(Word<T>* word, T x) {
  SharedWord<T>(*word).store(~bitCast<Word<T>>(isnan(x) ? T{quietNaN()} : x), kRelaxed);
}

// A warp waits as one: lanes that left at different times could hang the barrier after it.
template <class T>
__device__ __forceinline__ T awaitUnknown(Word<T>* word, bool far) {
  while (true) {
    const Word<T> bits = SharedWord<T>(*word).load(kRelaxed);
    if (__all_sync(kAllLanes, bits != 0)) return bitCast<T>(~bits);
    if (far) __nanosleep(kPause);
  }
}

// The first four warps solve the block's triangle, each its own run. A thread gives its row's sum,
// and is told its unknown. Rows past the last hold anything, which reaches only more of them.
template <class T, class Tell>
__device__ __forceinline__ void substitute(Shared<T>& shared, T sum, int rows, bool unit,
                                           Tell tell) {
  const int row = threadIdx.x, own = warpId();
  const T* const l = shared.triangle + triangular(min(row, rows - 1));
  // A row with a faint diagonal is scaled as it is solved, which adds nothing to the chain.
  const T diagonal = unit ? 1 : l[min(row, rows - 1)], scale = scaleForDivisor(diagonal);
  const T reciprocal = 1 / (diagonal * scale);
#pragma unroll 1
  for (int run = 0; run * kWarpSize < rows; ++run) {
    T square[kWarpSize];
#pragma unroll
    for (int j = 0; j < kWarpSize; ++j) {
      square[j] = run * kWarpSize + j < min(row, rows) ? l[run * kWarpSize + j] : 0;
    }
    if (run == own) {
      sum *= scale;
#pragma unroll
      for (int j = 0; j < kWarpSize - 1; ++j) {
        const T x = __shfl_sync(kAllLanes, sum * reciprocal, j);
        if (laneId() > j) sum = fma(-square[j] * scale, x, sum);
      }
      shared.sums[row] = sum * reciprocal;
      if (row < rows) tell(sum * reciprocal);
    }
    __syncthreads();
    if (run >= own || own >= kRuns) continue;
    T parts[4] = {};
#pragma unroll
    for (int j = 0; j < kWarpSize; ++j) {
      parts[j % 4] = fma(square[j], shared.sums[run * kWarpSize + j], parts[j % 4]);
    }
    sum -= (parts[0] + parts[1]) + (parts[2] + parts[3]);
  }
}

template <class T, bool AlongRows>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor<T>)
    solveVectors(const __grid_constant__ Pass pass) {
  extern __shared__ float4 words[];
  auto& shared = *reinterpret_cast<Shared<T>*>(words);
  const SolveParams& p = pass.p;
  const int n = static_cast<int>(p.n), step = pass.backward ? -1 : 1;
  const int warp = warpId(), run = warp % kRuns, half = warp / kRuns;
  const int64_t sides = p.batch * p.k, last = pass.backward ? n - 1 : 0;
  awaitEarlierKernels();
  for (int64_t ticket; (ticket = draw(pass.tickets)) < pass.tickets.end;) {
    const int64_t side = ticket % sides, member = side / p.k;
    const int top = static_cast<int>(ticket / sides) * kRows, rows = min(n - top, kRows);
    const Lower<T, AlongRows> lower{
        static_cast<const T*>(p.t.data) + offsetOf(p, p.t, member) + last * n + last, step * n,
        step};
    Word<T>* const solved = static_cast<Word<T>*>(pass.solved) + side * n;
    const int64_t own = (last + step * (top + static_cast<int>(threadIdx.x))) * p.k + side % p.k;
    lower.fetchTriangle(shared.triangle, top, rows);
    const T b =
        threadIdx.x < rows ? static_cast<const T*>(p.b.data)[offsetOf(p, p.b, member) + own] : 0;

    double sum = 0;
#pragma unroll 1
    for (int left = 0; left < top; left += kDepth) {
      T square[kWarpSize];
      lower.load(square, top + run * kWarpSize, left + half * kWarpSize, n);
      T* const terms = shared.terms[left / kDepth % 2];
      if (warp < kDepth / kWarpSize) {
        terms[threadIdx.x] = awaitUnknown<T>(solved + left + threadIdx.x, top - left > 4 * kRows);
      }
      __syncthreads();
      sum += lower.multiply(square, terms + half * kWarpSize);
    }
    if (half == 1) shared.sums[threadIdx.x - kRows] = sum;
    awaitCopies();
    __syncthreads();
    const T rest = half == 0 ? b - sum - shared.sums[threadIdx.x] : 0;
    substitute<T>(shared, rest, rows, p.unitDiagonal, [&](T x) {
      if (top + kRows < n) handOver(solved + top + threadIdx.x, x);
      static_cast<T*>(p.x)[member * n * p.k + own] = x;
    });
  }
}

}  // namespace

void solveVectorPass(const Context& context, const SolveParams& p, bool backward) {
  const int64_t tasks = p.batch * p.k * ceilDiv(orderOf(p.n), kRows);
  const size_t bytes = p.n > kRows ? p.batch * p.k * p.n * sizeOf(p.dtype) : 0;
  const TaskBoard board(context, bytes / sizeof(int));
  // Reading an element takes as long as some hundred operations do on tensor cores.
  const double flops = 100.0 * tasks * kRows * p.n / 2;
  withFloatType(p.dtype, [&]<class T>() {
    static_assert(sizeof(Shared<T>) < kPortableSharedBytes);
    const LaunchShape shape{
        std::min<int64_t>(tasks, context.facts.multiprocessors * kBlocksPerMultiprocessor<T>),
        kThreads, sizeof(Shared<T>)};
    board.run(tasks, flops, sizeof(T), p.watch, [&](const Tickets& tickets) {
      withFlag(p.upper == backward, [&]<bool AlongRows>() {
        launch<solveVectors<T, AlongRows>>(context, shape,
                                           Pass{p, backward, tickets, board.flags()});
      });
    });
  });
}

}  // namespace batchlin::cuda
