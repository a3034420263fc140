// The kernels of a rank-k change. They read one triangle of the factor, and write all of the
// result.
#pragma once

#include "cuda/update/tile.cuh"

namespace batchlin::cuda {

constexpr int kUpdateThreads = 128;
// A thread block takes this many rows, and a launch as many columns.
constexpr int kUpdatePanel = kUpdateThreads;

// n <= 32: a team of `side` lanes to each matrix, which stays in shared memory for all of X.
template <class T, int K>
__global__ void __launch_bounds__(kUpdateThreads)
    updateInWarps(const __grid_constant__ UpdateParams params, int64_t first, int64_t end,
                  int side) {
  __shared__ T cells[kUpdateThreads][kUpdatePitch];
  __shared__ Rotation<T> latest[kUpdateThreads];
  const int own = threadIdx.x % side, team = threadIdx.x - own;
  const int64_t wanted = first + int64_t{blockIdx.x} * (kUpdateThreads / side) + team / side;
  const int64_t member = wanted < end ? wanted : first;
  const int n = static_cast<int>(params.n);
  const UpdateTile<T> tile{cells + team, side, own, wanted < end ? n : 0, params.upper, 0, 0};
  awaitEarlierKernels();

  tile.load(matrixOf<T>(params, params.factor, member));
  for (int64_t vector = 0; vector == 0 || vector < params.k; vector += K) {
    T x[K];
    loadVectors(x, params, member, own, vector);
    tile.fold(x, n, latest + team, params.downdate, [](int, const Rotation<T>&) {});
  }
  const int info = tile.verdict();
  tile.store(static_cast<T*>(params.out) + member * n * n, info != 0);
  if (own == 0 && wanted < end) params.info[member] = info;
}

// One launch of a pass, which folds K vectors into a group of matrices.
template <class T>
struct PanelStep {
  int64_t firstMember, firstVector;
  int panel;
  int bands;               // The thread blocks of each matrix.
  T* vectors;              // [member][K][n]: what is left of them between launches.
  Rotation<T>* rotations;  // [member][panel % 2][kUpdatePanel][K]
};

// Each thread block applies the last panel's rotations to a band of rows. The first band holds this
// panel's diagonal, and goes on to find its rotations. So no block waits for another.
template <class T, int K>
__global__ void __launch_bounds__(kUpdateThreads)
    updatePanel(const __grid_constant__ UpdateParams params, const PanelStep<T> step) {
  __shared__ T cells[kUpdateThreads][kUpdatePitch];
  __shared__ Rotation<T> latest[kWarpSize], table[kWarpSize][K];
  const int n = static_cast<int>(params.n);
  const int64_t inGroup = blockIdx.x / step.bands, member = step.firstMember + inGroup;
  const int band = blockIdx.x % step.bands, corner = step.panel * kUpdatePanel;
  const int row = corner + band * kUpdatePanel + threadIdx.x, own = laneId();
  const bool firstPass = step.firstVector == 0;
  T* const to = static_cast<T*>(params.out) + member * n * n;
  const T* const from = firstPass ? matrixOf<T>(params, params.factor, member) : to;
  const auto saved = [&](int v) -> T& { return step.vectors[(inGroup * K + v) * n + row]; };
  const auto rotationsOf = [&](int column) {
    return step.rotations + (inGroup * 2 * kUpdatePanel + column % (2 * kUpdatePanel)) * K;
  };
  UpdateTile<T> tile{cells + (threadIdx.x - own), kWarpSize, own, n, params.upper, row - own, 0};
  const bool hasRows = tile.top < n;
  awaitEarlierKernels();
  admitNextKernel();

  T x[K];
  if (step.panel <= 1) {
    loadVectors(x, params, member, row, step.firstVector);
  } else {
#pragma unroll
    for (int v = 0; v < K; ++v) x[v] = row < n ? saved(v) : 0;
  }

  const int end = band == 0 ? min(corner + kUpdatePanel, n) : corner;
  for (tile.left = max(corner - kUpdatePanel, 0); tile.left < end; tile.left += kWarpSize) {
    if (hasRows && tile.left <= tile.top) tile.load(from);
    __syncthreads();
    if (tile.left < corner) {
      for (int at = threadIdx.x; at < kWarpSize * K; at += blockDim.x) {
        table[at / K][at % K] = rotationsOf(tile.left)[at];
      }
    } else if (tile.left == tile.top) {
      const bool isNeededLater = corner + kUpdatePanel < n;
      tile.fold(x, min(kWarpSize, n - tile.top), latest, params.downdate,
                [&](int v, const Rotation<T>& turn) {
                  table[own][v] = turn;
                  if (isNeededLater) rotationsOf(row)[v] = turn;
                });
      const int info = tile.verdict();
      if (own == 0 && (row == 0 || (info != 0 && params.info[member] == 0))) {
        params.info[member] = info;
      }
    }
    __syncthreads();
    if (hasRows && tile.left < tile.top) {
      tile.rotate(x, table, params.downdate);
      if (firstPass) tile.clearMirror(to);
    }
    if (hasRows && tile.left <= tile.top) tile.store(to);
  }

  if (band == 0 || row >= n) return;
#pragma unroll
  for (int v = 0; v < K; ++v) saved(v) = x[v];
}

// `shares` thread blocks to each matrix.
template <class T>
__global__ void __launch_bounds__(kUpdateThreads)
    fillFailed(T* matrices, const int32_t* info, int64_t elements, int shares) {
  awaitEarlierKernels();
  const int64_t member = blockIdx.x / shares;
  if (info[member] == 0) return;
  const int64_t stride = int64_t{shares} * kUpdateThreads;
  for (int64_t at = blockIdx.x % shares * kUpdateThreads + threadIdx.x; at < elements;
       at += stride) {
    matrices[member * elements + at] = quietNaN();
  }
}

}  // namespace batchlin::cuda
