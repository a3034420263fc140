// LU for n <= 12, or in float64 n <= 8, and its solve, inverse or determinant: a thread holds a
// matrix in registers.
//
// Bound by memory traffic, so a warp moves its 32 matrices as one run, through shared memory.
#include "cuda/common/launch.cuh"
#include "cuda/lu/claim.cuh"
#include "cuda/lu/routes.h"
#include "cuda/runtime/plan_check.h"
#include "native/core/determinant.h"

namespace batchlin::cuda {
namespace {

// Small blocks would start too slowly for the smallest matrices.
template <int N>
constexpr int kTileWarps = N <= 3 ? 8 : 2;

// A tile has a warp's arrays of `Count`. An odd pitch keeps the lanes on different banks.
template <int Count>
__device__ __forceinline__ unsigned placeInTile(unsigned at) {
  return Count % 2 ? at : at + at / Count;
}

// These go between `members` consecutive arrays in global memory and one in each lane.
template <int Count, class V>
__device__ __forceinline__ void loadEach(V* own, const V* from, int members, V* tile) {
#pragma unroll 8
  for (int i = 0; i < Count; ++i) {
    const unsigned at = i * kWarpSize + laneId();
    if (at < members * Count) copyAsyncOne(tile + placeInTile<Count>(at), from + at);
  }
  awaitCopies();
#pragma unroll
  for (int i = 0; i < Count; ++i) own[i] = tile[min(laneId(), members - 1) * (Count | 1) + i];
}

// `fill` writes this lane's array where it is told.
template <int Count, class V, class Fill>
__device__ __forceinline__ void storeEach(V* to, int members, V* tile, Fill fill) {
  __syncwarp();
  fill(tile + laneId() * (Count | 1));
  __syncwarp();
#pragma unroll 8
  for (int i = 0; i < Count; ++i) {
    const unsigned at = i * kWarpSize + laneId();
    if (at < members * Count) to[at] = tile[placeInTile<Count>(at)];
  }
}

template <class V, int Count>
__device__ __forceinline__ void storeArrays(V* to, int members, V* tile, const V (&own)[Count]) {
  storeEach<Count>(to, members, tile, [&](V* line) {
#pragma unroll
    for (int i = 0; i < Count; ++i) line[i] = own[i];
  });
}

template <class V>
__device__ __forceinline__ void swapIf(bool wanted, V& x, V& y) {
  const V old = x;
  x = wanted ? y : x;
  y = wanted ? old : y;
}

template <class T, int N>
struct OwnMatrix {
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
      to[i * step] = x[i] = PivotDivider<T>(a[i * N + i])(x[i]);
    }
  }
};

template <class T, int N>
__global__ void __launch_bounds__(kTileWarps<N>* kWarpSize)
    factorByThreads(const __grid_constant__ LuParams p) {
  __shared__ T tiles[kTileWarps<N>][kWarpSize * (N * N | 1)];
  const int64_t first = (int64_t{blockIdx.x} * kTileWarps<N> + warpId()) * kWarpSize;
  const int64_t member = first + laneId();
  const int members = static_cast<int>(min(p.batch - first, int64_t{kWarpSize}));
  const bool exists = member < p.batch;
  T* const tile = tiles[warpId()];
  awaitEarlierKernels();
  if (members <= 0) return;

  OwnMatrix<T, N> m;
  loadEach<N * N>(m.a, static_cast<const T*>(p.a) + first * N * N, members, tile);
  T scale = p.goal != LuGoal::Factor && m.isFaint() ? kFaintMatrixScale<T> : 1;
  if (p.scales && exists) scale = static_cast<const T*>(p.scales)[member];
  m.factor(scale);
  if (p.info && exists) p.info[member] = m.info;
  const T sideScale = m.info == 0 ? scale : T{quietNaN()};

  if (p.goal == LuGoal::Factor) {
    storeArrays(static_cast<T*>(p.factor) + first * N * N, members, tile, m.a);
    storeArrays(p.permutation + first * N, members, reinterpret_cast<int*>(tile), m.order);
    if (p.exchanges && exists) p.exchanges[member] = m.exchanges;
  } else if (p.goal == LuGoal::Invert) {
    storeEach<N * N>(static_cast<T*>(p.x) + first * N * N, members, tile, [&](T* line) {
#pragma unroll 1
      for (int c = 0; c < N; ++c) m.solve([&](int i) { return sideScale * (i == c); }, line + c, N);
    });
  } else if (p.goal == LuGoal::Solve) {
    const T* const b = static_cast<const T*>(p.b) + min(member, p.batch - 1) * p.bStride;
    const auto solve = [&](int64_t c, T* to) {
      m.solve([&](int i) { return sideScale * b[i * p.k + c]; }, to, p.k);
    };
    T* const x = static_cast<T*>(p.x);
    if (p.k == 1)
      return storeEach<N>(x + first * N, members, tile, [&](T* line) { solve(0, line); });
#pragma unroll 1
    for (int64_t c = 0; c < p.k && exists; ++c) solve(c, x + member * N * p.k + c);
  } else if (exists) {
    Determinant product = Determinant::start(m.exchanges, scale, N);
#pragma unroll
    for (int i = 0; i < N; ++i) product.multiply(m.a[i * N + i]);
    product.store(p.determinants, member);
  }
}

template <class T, int N>
void launchUpTo(const Context& context, const LuParams& p) {
  if constexpr (N > 1) {
    if (p.n < N) return launchUpTo<T, N - 1>(context, p);
  }
  constexpr int kThreads = kTileWarps<N> * kWarpSize;
  launch<factorByThreads<T, N>>(context, {ceilDiv(p.batch, kThreads), kThreads}, p);
}

}  // namespace

void luByThreads(const Context& context, const LuParams& p) {
  withFloatType(p.dtype, [&]<class T>() {
    constexpr int kLargest = sizeof(T) == 4 ? 12 : 8;
    requirePlan(p.n <= kLargest, "route 'thread' takes n up to 12, and in float64 up to 8");
    launchUpTo<T, kLargest>(context, p);
  });
}

}  // namespace batchlin::cuda
