// LU for n <= 192, and its solve or determinant: a thread block holds a matrix in shared memory.
//
// One warp factors a panel of eight columns in registers, while the others are still updating the
// rest by the panel before, on tensor cores. Bound by the chain of pivots.
#include <algorithm>

#include "cuda/common/launch.cuh"
#include "cuda/lu/factored.cuh"
#include "cuda/lu/routes.h"
#include "cuda/lu/warp_panel.cuh"
#include "cuda/product/mma_tile.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kMostRuns = 6, kMostWarps = 8, kRowsPerWarp = 24;

// A matrix of order n, filled up with zeros to whole panels.
template <class T>
struct Square {
  T* a;
  int* order;
  int n, size, pitch;

  __host__ __device__ static int sizeFor(int n) { return ceilDiv(n, kThinWidth) * kThinWidth; }
  // An odd multiple of eight keeps the rows of an MMA tile on different banks.
  __host__ __device__ static int pitchFor(int n) { return sizeFor(n) | kThinWidth; }

  __device__ T* at(int row, int column) const { return a + row * pitch + column; }

  // Makes the panel's exchanges in all other columns, and turns its rows right of it into U.
  __device__ void finishRows(int left, const PanelPivots& pivots) const {
    const int steps = min(n - left, kThinWidth);
#pragma unroll 1
    for (int index = threadIdx.x; index < n - steps; index += blockDim.x) {
      const int column = index < left ? index : index + kThinWidth;
      T* const top = at(left, column);
      T x[kThinWidth];
#pragma unroll
      for (int q = 0; q < kThinWidth; ++q) {
        T& chosen = top[pivots.places[q] * pitch];
        x[q] = chosen;
        chosen = top[q * pitch];
      }
      if (column > left) {
#pragma unroll
        for (int q = 1; q < kThinWidth; ++q) {
          const Eight<T> l = eightAt(at(left + q, left));
#pragma unroll
          for (int j = 0; j < q; ++j) x[q] = fma(-l.v[j], x[j], x[q]);
        }
      }
#pragma unroll
      for (int q = 0; q < kThinWidth; ++q) top[q * pitch] = x[q];
    }
  }

  // Takes the panel from `left` out of some columns. This is warp `own` of the `warps` that do so.
  template <class Left>
  __device__ void updateBy(int left, Span columns, int own, int warps) const {
    const int g = mmaRow(), t = quadLane();
#pragma unroll 1
    for (int top = left + kThinWidth + own * kMmaRows; top < size; top += warps * kMmaRows) {
      // A last strip of eight rows takes them twice.
      const bool whole = top + kMmaRows <= size;
      T *const upper = at(top + g, 0), *const lower = whole ? upper + 8 * pitch : upper;
      Left l[1];
      l[0].set({upper[left + t], upper[left + t + 4], lower[left + t], lower[left + t + 4]});
      const T* const u = at(left + t, g);
      const auto pairAt = [&](T* line, int column) -> Pair<T>& {
        return reinterpret_cast<Pair<T>*>(line + column)[t];
      };
      const auto subtract = [&]<int Count>(int first) {
        MmaTile<T> tiles[Count];
#pragma unroll
        for (int i = 0; i < Count; ++i) {
          const int column = first + i * kMmaColumns;
          const Pair<T> x = pairAt(upper, column), y = pairAt(lower, column);
          const Pair<T> right[1] = {{u[column], u[4 * pitch + column]}};
          tiles[i] = minusProduct(MmaTile<T>{x.x, x.y, y.x, y.y}, l, right);
        }
#pragma unroll
        for (int i = 0; i < Count; ++i) {
          const int column = first + i * kMmaColumns;
          pairAt(upper, column) = {tiles[i].v[0], tiles[i].v[1]};
          if (whole) pairAt(lower, column) = {tiles[i].v[2], tiles[i].v[3]};
        }
      };
      int first = columns.begin;
#pragma unroll 1
      for (; first + 3 * kMmaColumns <= columns.end; first += 3 * kMmaColumns) {
        subtract.template operator()<3>(first);
      }
#pragma unroll 1
      for (; first < columns.end; first += kMmaColumns) subtract.template operator()<1>(first);
    }
  }

  // Warps take turns at the panels, which spreads them over the multiprocessor's schedulers.
  template <int Runs, class Left>
  __device__ void factor(PanelPivots& pivots) const {
    const int warp = warpId(), warps = blockDim.x / kWarpSize;
    int turn = (warp + blockIdx.x) % warps;
#pragma unroll 1
    for (int left = 0; left < n; left += kThinWidth, turn = turn + 1 < warps ? turn + 1 : 0) {
      if (left > 0) {
        updateBy<Left>(left - kThinWidth, {left, left + kThinWidth}, warp, warps);
        __syncthreads();
      }
      if (turn == 0) {
        factorWarpPanel<Runs>(WarpPanel<T>{at(left, left), order + left, pitch, n - left, left},
                              pivots);
      } else if (left > 0 && left + kThinWidth < size) {
        updateBy<Left>(left - kThinWidth, {left + kThinWidth, size}, turn - 1, warps - 1);
      }
      __syncthreads();
      finishRows(left, pivots);
      __syncthreads();
    }
  }
};

// Calls visit(row, column) for a square, a row to a warp.
template <int Runs, class Visit>
__device__ __forceinline__ void forElements(int size, Visit visit) {
#pragma unroll 2
  for (int row = warpId(); row < size; row += blockDim.x / kWarpSize) {
#pragma unroll
    for (int left = 0; left < Runs * kWarpSize; left += kWarpSize) {
      if (left + laneId() < size) visit(row, left + laneId());
    }
  }
}

// n is at most `Runs` runs of 32.
template <class T, int Runs, bool TensorCores>
__global__ void __launch_bounds__(std::min(ceilDiv(Runs* kWarpSize, kRowsPerWarp), kMostWarps) *
                                  kWarpSize) factorByBlocks(const __grid_constant__ LuParams p) {
  extern __shared__ float4 memory[];
  __shared__ int order[Runs * kWarpSize];
  __shared__ PanelPivots pivots;
  const int n = static_cast<int>(p.n), own = threadIdx.x, warp = warpId();
  const int64_t member = blockIdx.x;
  const Square<T> square{reinterpret_cast<T*>(memory), order, n, Square<T>::sizeFor(n),
                         Square<T>::pitchFor(n)};
  if (own < n) order[own] = own;
  if (own == 0) pivots = {};
  awaitEarlierKernels();

  const T* const a = static_cast<const T*>(p.a) + member * n * n;
  forElements<Runs>(square.size, [&](int row, int column) {
    copyAsyncOrZero(square.at(row, column), a + (row * n + column), row < n && column < n);
  });
  T scale = p.scales ? static_cast<const T*>(p.scales)[member] : 1;
  awaitCopies();
  __syncthreads();
  if (p.goal != LuGoal::Factor &&
      !__syncthreads_or(own < n && hasSolidEntry(square.at(own, 0), n))) {
    scale = kFaintMatrixScale<T>;
  }
  if (scale != 1) {
    forElements<Runs>(n, [&](int row, int column) { *square.at(row, column) *= scale; });
    __syncthreads();
  }

  square.template factor<Runs, MultiplierOf<T, TensorCores>>(pivots);
  if (p.info && own == 0) p.info[member] = pivots.failed;

  const Factored<T, kWarpSize, true> factored{square.a, order, square.pitch, n, laneId()};
  if (p.goal == LuGoal::Factor) {
    T* const factor = static_cast<T*>(p.factor) + member * n * n;
    forElements<Runs>(
        n, [&](int row, int column) { factor[row * n + column] = *square.at(row, column); });
    if (own < n) p.permutation[member * n + own] = order[own];
    if (p.exchanges && own == 0) p.exchanges[member] = pivots.exchanges;
  } else if (p.goal == LuGoal::Solve) {
    const T sideScale = pivots.failed == 0 ? scale : T{quietNaN()};
    const T* const b = static_cast<const T*>(p.b) + member * p.bStride;
    T* const x = static_cast<T*>(p.x) + member * n * p.k;
    const int warps = blockDim.x / kWarpSize;
#pragma unroll 1
    for (int64_t c = (warp + blockIdx.x) % warps; c < p.k; c += warps) {
      factored.template solveAcrossLanes<Runs>(
          [&](int row) { return sideScale * b[row * p.k + c]; },
          [&](int row, T unknown) { x[row * p.k + c] = unknown; });
    }
  } else if (warp == 0) {
    Determinant product =
        factored.productOfPivots() * Determinant::start(pivots.exchanges, scale, n);
    if (own == 0) product.store(p.determinants, member);
  }
}

template <class T, int Runs, bool TensorCores = true>
void launchFor(const Context& context, const LuParams& p) {
  const int n = static_cast<int>(p.n), warps = std::clamp(ceilDiv(n, kRowsPerWarp), 2, kMostWarps);
  const size_t bytes = Square<T>::sizeFor(n) * Square<T>::pitchFor(n) * sizeof(T);
  launch<factorByBlocks<T, Runs, TensorCores>>(context, {p.batch, warps * kWarpSize, bytes}, p);
}

}  // namespace

void luByBlocks(const Context& context, const LuParams& p) {
  requirePlan(p.goal != LuGoal::Invert, "route 'block' has no fused inverse");
  requirePlan(p.n <= kMostRuns * kWarpSize, "route 'block' takes n up to 192");
  withFloatType(p.dtype, [&]<class T>() {
    if (!p.plan.tensorCores) return launchFor<T, kMostRuns, false>(context, p);
    if (p.n <= 2 * kWarpSize) return launchFor<T, 2>(context, p);
    if (p.n <= 4 * kWarpSize) return launchFor<T, 4>(context, p);
    launchFor<T, kMostRuns>(context, p);
  });
}

}  // namespace batchlin::cuda
