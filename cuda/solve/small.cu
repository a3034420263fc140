// Triangular solves for n <= 32: a thread to each right-hand side, which it holds in registers.
//
// A block stages the triangles of a few members in shared memory, or the one that they all share.
#include <algorithm>

#include "cuda/common/broadcast.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/runtime/plan_check.h"
#include "cuda/solve/routes.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kMostStagedBytes = 32 * 1024;

// Packed by rows. An odd pitch keeps threads with different triangles off each other's banks.
template <int N>
constexpr int kPitch = triangular(N) | 1;

struct Share {
  int members, columns;  // Of a block.
  int64_t blocksAcross;  // To each run of members.
  bool oneTriangle, forward, backward;
};

template <class T, int N>
__device__ __forceinline__ void stage(T* to, const SolveParams& p, int64_t first, int count) {
  __shared__ int64_t offsets[kThreads];
  if (threadIdx.x < count) offsets[threadIdx.x] = offsetOf(p, p.t, first + threadIdx.x);
  __syncthreads();
  const int n = static_cast<int>(p.n);
  for (unsigned at = threadIdx.x; at < count * N * N; at += kThreads) {
    const int matrix = at / (N * N), line = at / N % N, along = at % N;
    const int row = p.upper ? along : line, column = p.upper ? line : along;
    if (row >= n || column > row) continue;
    copyAsyncOne(to + matrix * kPitch<N> + triangular(row) + column,
                 static_cast<const T*>(p.t.data) + offsets[matrix] + line * n + along);
  }
}

template <class T, int N>
__global__ void __launch_bounds__(kThreads)
    solveColumns(const __grid_constant__ SolveParams p, Share share) {
  extern __shared__ float4 words[];
  const int n = static_cast<int>(p.n);
  const int64_t first = blockIdx.x / share.blocksAcross * share.members;
  const int count = min(int64_t{share.members}, p.batch - first);
  const int own = threadIdx.x / share.columns;
  const int64_t column =
      blockIdx.x % share.blocksAcross * share.columns + threadIdx.x % share.columns;
  const bool active = own < count && column < p.k;
  awaitEarlierKernels();
  stage<T, N>(reinterpret_cast<T*>(words), p, first, share.oneTriangle ? 1 : count);

  T x[N];
  const T* const b = static_cast<const T*>(p.b.data) + offsetOf(p, p.b, first + own) + column;
#pragma unroll
  for (int i = 0; i < N; ++i) x[i] = active && i < n ? b[i * p.k] : 0;
  awaitCopies();
  __syncthreads();
  if (!active) return;

  const T* const l = reinterpret_cast<T*>(words) + (share.oneTriangle ? 0 : own * kPitch<N>);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (!share.forward || i >= n) break;
#pragma unroll
    for (int j = 0; j < i; ++j) x[i] = fma(-l[triangular(i) + j], x[j], x[i]);
    x[i] /= l[triangular(i) + i];
  }
#pragma unroll
  for (int i = N - 1; i >= 0; --i) {
    if (!share.backward || i >= n) continue;
    x[i] /= l[triangular(i) + i];
#pragma unroll
    for (int j = 0; j < i; ++j) x[j] = fma(-l[triangular(i) + j], x[i], x[j]);
  }

  T* const to = static_cast<T*>(p.x) + (first + own) * n * p.k + column;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (i < n) to[i * p.k] = x[i];
  }
}

template <class T, int N>
void solveUpTo(const Context& context, const SolveParams& p) {
  constexpr int kBytes = kPitch<N> * sizeof(T);
  const bool oneTriangle = isShared(p, p.t);
  const int columns = static_cast<int>(std::min<int64_t>(p.k, kThreads));
  const int members =
      std::min(kThreads / columns, oneTriangle ? kThreads : kMostStagedBytes / kBytes);
  const Share share{members,     columns,        ceilDiv(p.k, columns),
                    oneTriangle, goesForward(p), goesBackward(p)};
  launch<solveColumns<T, N>>(context,
                             {ceilDiv(p.batch, members) * share.blocksAcross, kThreads,
                              size_t{kBytes} * (oneTriangle ? 1 : members)},
                             p, share);
}

}  // namespace

void solveSmall(const Context& context, const SolveParams& params) {
  requirePlan(params.n <= 32, "the small route takes n up to 32");
  withFloatType(params.dtype, [&]<class T>() {
    if (params.n <= 4) return solveUpTo<T, 4>(context, params);
    if (params.n <= 8) return solveUpTo<T, 8>(context, params);
    if (params.n <= 16) return solveUpTo<T, 16>(context, params);
    solveUpTo<T, 32>(context, params);
  });
}

}  // namespace batchlin::cuda
