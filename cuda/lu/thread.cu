// LU for n <= 4, and its solve, inverse or determinant: a thread holds a matrix in registers.
//
// Bound by memory traffic, so a warp moves its 32 matrices as one run, through shared memory.
#include "cuda/common/launch.cuh"
#include "cuda/lu/claim.cuh"
#include "cuda/lu/routes.h"
#include "cuda/runtime/plan_check.h"
#include "native/core/determinant.h"

namespace batchlin::cuda {
namespace {

constexpr int kWarps = 4;

// Between `members` consecutive arrays in global memory and one in each lane. The odd pitch keeps
// the lanes on different banks.
template <int Count, class V>
__device__ __forceinline__ void loadEach(V* own, const V* from, int members, V* tile) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const int at = i * kWarpSize + laneId();
    if (at < members * Count) copyAsyncOne(tile + at / Count * (Count | 1) + at % Count, from + at);
  }
  awaitCopies();
#pragma unroll
  for (int i = 0; i < Count; ++i)
    own[i] = laneId() < members ? tile[laneId() * (Count | 1) + i] : 1;
}

template <int Count, class V>
__device__ __forceinline__ void storeEach(V* to, const V* own, int members, V* tile) {
  __syncwarp();
#pragma unroll
  for (int i = 0; i < Count; ++i) tile[laneId() * (Count | 1) + i] = own[i];
  __syncwarp();
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const int at = i * kWarpSize + laneId();
    if (at < members * Count) to[at] = tile[at / Count * (Count | 1) + at % Count];
  }
}

template <class V>
__device__ __forceinline__ void swapIf(bool wanted, V& x, V& y) {
  const V old = x;
  x = wanted ? y : x;
  y = wanted ? old : y;
}

template <class T, int N>
struct Matrix {
  T a[N * N];
  int order[N];
  int info = 0, exchanges = 0;

  __device__ bool isFaint() const {
    bool faint = true;
#pragma unroll
    for (int i = 0; i < N * N; ++i) faint = faint && fabs(a[i]) < kFaintMatrix<T>;
    return faint;
  }

  __device__ void bringUpPivot(int j) {
    Claim best = Claim::of(a[j * N + j], j);
#pragma unroll
    for (int i = 1; i < N; ++i) {
      const Claim claim = Claim::of(a[i * N + j], i);
      if (i > j && claim.beats(best)) best = claim;
    }
    exchanges += best.tag != j;
#pragma unroll
    for (int i = 1; i < N; ++i) {
      if (i <= j) continue;
      swapIf(best.tag == i, order[j], order[i]);
#pragma unroll
      for (int c = 0; c < N; ++c) swapIf(best.tag == i, a[j * N + c], a[i * N + c]);
    }
  }

  __device__ void factor(T scale) {
#pragma unroll
    for (int i = 0; i < N * N; ++i) a[i] *= scale;
#pragma unroll
    for (int i = 0; i < N; ++i) order[i] = i;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      bringUpPivot(j);
      if (info == 0 && failsAsPivot(a[j * N + j])) info = j + 1;
      const PivotDivider<T> divide(a[j * N + j]);
#pragma unroll
      for (int i = j + 1; i < N; ++i) {
        const T multiplier = a[i * N + j] = divide(a[i * N + j]);
#pragma unroll
        for (int c = j + 1; c < N; ++c) a[i * N + c] = fma(-multiplier, a[j * N + c], a[i * N + c]);
      }
    }
  }

  // `side` gives a row of the right-hand side, and the unknowns go `step` apart.
  template <class Side>
  __device__ void solve(Side side, T* to, int64_t step) const {
    T x[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      x[i] = side(order[i]);
#pragma unroll
      for (int j = 0; j < i; ++j) x[i] = fma(-a[i * N + j], x[j], x[i]);
    }
#pragma unroll
    for (int i = N - 1; i >= 0; --i) {
#pragma unroll
      for (int j = N - 1; j > i; --j) x[i] = fma(-a[i * N + j], x[j], x[i]);
      to[i * step] = x[i] /= a[i * N + i];
    }
  }
};

template <class T, int N>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    factorByThreads(const __grid_constant__ LuParams p) {
  __shared__ T tiles[kWarps][kWarpSize * (N * N | 1)];
  const int64_t first = (int64_t{blockIdx.x} * kWarps + warpId()) * kWarpSize;
  const int64_t member = first + laneId();
  const int members = static_cast<int>(min(p.batch - first, int64_t{kWarpSize}));
  const bool exists = member < p.batch;
  T* const tile = tiles[warpId()];
  awaitEarlierKernels();
  if (members <= 0) return;

  Matrix<T, N> m;
  loadEach<N * N>(m.a, static_cast<const T*>(p.a) + first * N * N, members, tile);
  T scale = p.goal != LuGoal::Factor && m.isFaint() ? kFaintMatrixScale<T> : 1;
  if (p.scales && exists) scale = static_cast<const T*>(p.scales)[member];
  m.factor(scale);
  if (p.info && exists) p.info[member] = m.info;
  const T sideScale = m.info == 0 ? scale : T{quietNaN()};

  if (p.goal == LuGoal::Factor) {
    storeEach<N * N>(static_cast<T*>(p.factor) + first * N * N, m.a, members, tile);
    storeEach<N>(p.permutation + first * N, m.order, members, reinterpret_cast<int*>(tile));
    if (p.exchanges && exists) p.exchanges[member] = m.exchanges;
  } else if (p.goal == LuGoal::Invert) {
    T inverse[N * N];
#pragma unroll
    for (int c = 0; c < N; ++c)
      m.solve([&](int i) { return sideScale * (i == c); }, inverse + c, N);
    storeEach<N * N>(static_cast<T*>(p.x) + first * N * N, inverse, members, tile);
  } else if (p.goal == LuGoal::Solve && exists) {
    const T* const b = static_cast<const T*>(p.b) + member * p.bStride;
#pragma unroll 1
    for (int64_t c = 0; c < p.k; ++c) {
      m.solve([&](int i) { return sideScale * b[i * p.k + c]; },
              static_cast<T*>(p.x) + member * N * p.k + c, p.k);
    }
  } else if (exists) {
    Determinant product = Determinant::start(m.exchanges, scale, N);
#pragma unroll
    for (int i = 0; i < N; ++i) product.multiply(m.a[i * N + i]);
    product.store(p.determinants, member);
  }
}

}  // namespace

void luByThreads(const Context& context, const LuParams& p) {
  requirePlan(p.n <= 4, "route 'thread' takes n up to 4");
  const LaunchShape shape{ceilDiv(p.batch, kWarps * kWarpSize), kWarps * kWarpSize};
  withFloatType(p.dtype, [&]<class T>() {
    if (p.n == 1) launch<factorByThreads<T, 1>>(context, shape, p);
    if (p.n == 2) launch<factorByThreads<T, 2>>(context, shape, p);
    if (p.n == 3) launch<factorByThreads<T, 3>>(context, shape, p);
    if (p.n == 4) launch<factorByThreads<T, 4>>(context, shape, p);
  });
}

}  // namespace batchlin::cuda
