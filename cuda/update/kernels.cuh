// The kernels of a rank-k change. They read one triangle of the factor, and write all of the
// result.
#pragma once

#include "cuda/common/broadcast.cuh"
#include "cuda/triangular/progress.cuh"
#include "cuda/update/fold.cuh"
#include "cuda/update/tile.cuh"
#include "native/core/update.h"

namespace batchlin::cuda {

constexpr int kUpdateThreads = 128;
constexpr int kMostVectors = 8;
constexpr int kMovers = kWarpSize / kBurstLines;

template <class T>
__device__ __forceinline__ const T* matrixOf(const UpdateParams& params, const Broadcast& operand,
                                             int64_t member) {
  return static_cast<const T*>(operand.data) + offsetOf(params, operand, member);
}

// An X with no columns acts as one of zeros, which still copies and judges the factor.
template <class T>
__device__ __forceinline__ T elementOf(const UpdateParams& params, const T* x, int row,
                                       int64_t vector) {
  return row < params.n && vector < params.k ? x[row * params.k + vector] : 0;
}

// n <= 32: a team of `side` lanes to each matrix, which stays in shared memory for all of X.
template <class T>
__global__ void __launch_bounds__(kUpdateThreads)
    updateInWarps(const __grid_constant__ UpdateParams params, int64_t first, int64_t end,
                  int side) {
  __shared__ T cells[kUpdateThreads][kUpdatePitch];
  const int own = threadIdx.x % side, team = threadIdx.x - own;
  const int64_t wanted = first + int64_t{blockIdx.x} * (kUpdateThreads / side) + team / side;
  const int64_t member = wanted < end ? wanted : first;
  const int n = static_cast<int>(params.n);
  const UpdateTile<T> tile{cells + team, side, own, wanted < end ? n : 0, params.upper, 0, 0};
  const DiagonalFold<T> diagonal{cells[threadIdx.x], side, own, n, own < tile.n, params.downdate};
  const T* const from = matrixOf<T>(params, params.factor, member);
  const T* const given = matrixOf<T>(params, params.x, member);
  awaitEarlierKernels();

  T x = elementOf(params, given, own, 0);
  for (int line = 0; line < side; line += kBurstLines) {
    T values[kBurstLines];
    tile.fetch(values, from, line);
    tile.put(values, line);
  }
  __syncwarp();
  for (int64_t vector = 0; vector == 0 || vector < params.k; ++vector) {
    const T next = elementOf(params, given, own, vector + 1);
    diagonal.fold(x);
    x = next;
  }
  const int info = diagonal.verdict();
  __syncwarp();
  for (int line = 0; line < side; line += kBurstLines) {
    tile.store(static_cast<T*>(params.out) + member * n * n, line, info != 0);
  }
  if (own == 0 && wanted < end) params.info[member] = info;
}

// Folds some vectors into a group of matrices.
template <class T>
struct UpdatePass {
  int64_t firstMember, members, firstVector;
  int vectors;
  int slots;               // The tiles that a block holds: one more than `vectors`, or all.
  Rotation<T>* rotations;  // [member][vector][column]
  int* folded;             // [member][vector]: the bands whose rotations are known.

  size_t sharedBytes() const {
    return kWarpSize * (vectors * sizeof(Rotation<T>) + slots * kUpdatePitch * sizeof(T));
  }
};

// Gives how many bands are folded, once that is more than `tile`.
__device__ __forceinline__ int awaitFold(const int* folded, int tile, int band) {
  constexpr unsigned kPause = 300;
  int seen;
  while ((seen = __reduce_min_sync(kAllLanes, loadAcquire(folded))) <= tile) {
    // Only the bands next in line need to see it at once.
    if (band - tile > 2) __nanosleep(kPause);
  }
  return seen;
}

// A thread block takes a band of 32 rows. Its tiles pass from left to right through a line of
// warps, one to each vector, while further warps bring the next tile and take away the last.
// A warp needs only the rotations that earlier bands found for its vector.
template <class T>
__global__ void __launch_bounds__((kMostVectors + kMovers) * kWarpSize, sizeof(T) == 4 ? 3 : 2)
    updateBands(const __grid_constant__ UpdateParams params, const UpdatePass<T> pass,
                const Tickets tickets) {
  extern __shared__ __align__(16) std::byte bandMemory[];
  auto* const tables = reinterpret_cast<Rotation<T>*>(bandMemory);
  auto* const cells = reinterpret_cast<T(*)[kUpdatePitch]>(tables + pass.vectors * kWarpSize);
  const auto cellsOf = [&](int tile) { return cells + tile % pass.slots * kWarpSize; };
  awaitEarlierKernels();

  const int64_t task = draw(tickets);
  const int64_t inGroup = task % pass.members, member = pass.firstMember + inGroup;
  const int n = static_cast<int>(params.n), band = static_cast<int>(task / pass.members);
  const int top = band * kWarpSize, own = laneId(), warp = warpId();
  const bool firstPass = pass.firstVector == 0, moves = warp >= pass.vectors;
  T* const to = static_cast<T*>(params.out) + member * n * n;
  const T* const from = firstPass ? matrixOf<T>(params, params.factor, member) : to;

  const auto move = [&](int coming, int going) {
    const auto tileAt = [&](int tile) {
      return UpdateTile<T>{cellsOf(tile), kWarpSize, own, n, params.upper, top, tile * kWarpSize};
    };
    // The two may share a slot, in which each thread keeps to its own cells.
    const int line = (warp - pass.vectors) * kBurstLines;
    T values[kBurstLines];
    if (coming <= band) tileAt(coming).fetch(values, from, line);
    if (going >= 0) tileAt(going).store(to, line);
    if (going >= 0 && going < band && firstPass) tileAt(going).clearMirror(to, line);
    if (coming <= band) tileAt(coming).put(values, line);
  };

  const T* const given = matrixOf<T>(params, params.x, member);
  T x = moves ? 0 : elementOf(params, given, top + own, pass.firstVector + warp);
  int known = 0;
  const auto work = [&](int tile) {
    const int64_t chain = inGroup * pass.vectors + warp;
    Rotation<T>* const turn = pass.rotations + chain * n + tile * kWarpSize + own;
    T* const row = cellsOf(tile)[own];
    if (tile < band) {
      if (known <= tile) known = awaitFold(pass.folded + chain, tile, band);
      tables[threadIdx.x] = *turn;
      __syncwarp();
      return rotateRow(row, x, tables + warp * kWarpSize, params.downdate);
    }
    const int columns = min(kWarpSize, n - top);
    const DiagonalFold<T> diagonal{row, kWarpSize, own, columns, own < columns, params.downdate};
    const Rotation<T> found = diagonal.fold(x);
    // The flag of the last vector also puts the bands' verdicts in order.
    const int lost = diagonal.verdict();
    if (warp == pass.vectors - 1 && own == 0) {
      int32_t& info = params.info[member];
      if (band == 0 || (lost != 0 && info == 0)) info = lost == 0 ? 0 : top + lost;
    }
    if (top + kWarpSize >= n) return;
    *turn = found;
    __syncwarp();
    if (own == 0) storeRelease(pass.folded + chain, band + 1);
  };

  for (int step = -1; step <= band + pass.vectors; ++step) {
    if (moves) {
      move(step + 1, step - pass.vectors);
    } else if (step >= warp && step - warp <= band) {
      work(step - warp);
    }
    __syncthreads();
  }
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
