// LU of a whole matrix or of a panel, with its rows in registers (eliminate.cuh).
//
// Reads the columns from `left` on, from their diagonal down, and writes them back in the pivots'
// order. Bound by the chain of pivots where there are few matrices, and by instructions otherwise.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/lu/teams.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {

template <class T>
struct PanelJob {
  LuBatch<T> batch;
  const T* from;  // The matrices, which may be the factors themselves.
  const T* scales;
  int left, columns, blockRows;
  // Of a shared panel.
  int blocks = 1, mailPitch = 0;
  uint64_t* mail = nullptr;
  unsigned* tickets = nullptr;
};

// Blocks take their places in the order in which they start. So those of the earliest unfinished
// panel are running, or are the next to start, however the card orders its blocks.
__device__ __forceinline__ unsigned drawPlace(unsigned* tickets) {
  __shared__ unsigned drawn;
  if (threadIdx.x == 0) drawn = atomicInc(tickets, gridDim.x - 1);
  __syncthreads();
  return drawn;
}

template <class T, int Width>
struct PanelShape {
  static constexpr bool kWhole = Width > kPanelWidth;
  // A second row halves what a row pays for the choice of a pivot.
  static constexpr int kRows = kWhole ? 1 : 8 / sizeof(T);
  static constexpr int kWarpRows = kRows * kWarpSize;
  static constexpr int kMostThreads = kWhole ? Width : kMostPanelRows<T> / kRows;

  __host__ __device__ static int pitchFor(int columns) {
    return RowShape<T, Width>::pitchFor(kWhole ? columns : Width);
  }
};

// The first warps of a panel's first block have kept its pivots, one in each thread.
template <int Warps, class T>
__device__ __forceinline__ void reportPivots(const PanelJob<T>& job, int64_t member, T pivot,
                                             bool exchanged) {
  __shared__ int firstFailed[Warps];
  const int failed = __ffs(__ballot_sync(kAllLanes, failsAsPivot(pivot))), warp = warpId();
  if (laneId() == 0 && warp < Warps) firstFailed[warp] = failed ? warp * kWarpSize + failed : 0;
  const int exchanges = __syncthreads_count(exchanged);
  if (threadIdx.x != 0) return;
  int first = 0;
  for (int w = 0; w * kWarpSize < job.columns && first == 0; ++w) first = firstFailed[w];
  job.batch.report(member, job.left, first, exchanges);
}

template <class T, int Width, bool Shared>
__global__ void __launch_bounds__(PanelShape<T, Width>::kMostThreads)
    factorRows(const __grid_constant__ PanelJob<T> job) {
  using Shape = PanelShape<T, Width>;
  extern __shared__ float4 words[];
  __shared__ Claim claims[Shared ? 3 : 2][kWarpSize];
  const LuBatch<T>& batch = job.batch;
  const int n = batch.n, left = job.left, columns = job.columns, pitch = Shape::pitchFor(columns);
  const int warp = warpId(), lane = laneId(), firstLine = warp * Shape::kWarpRows;
  T* const lines = reinterpret_cast<T*>(words);
  T* const warpLines = lines + firstLine * pitch;
  awaitEarlierKernels();

  const unsigned block = Shared ? drawPlace(job.tickets) : blockIdx.x;
  const int64_t member = Shared ? block / job.blocks : block;
  const int part = Shared ? block % job.blocks : 0, top = part * job.blockRows + firstLine;
  const int warpRows = min(min(n - left - top, job.blockRows - firstLine), Shape::kWarpRows);
  const OwnRows<T> own{warpLines + lane * pitch, firstLine + lane, top + lane, pitch,
                       ceilDiv(max(warpRows - lane, 0), kWarpSize)};

  for (int c = lane; c < columns; c += kWarpSize) {
    const T* from = job.from + (member * n + left + top) * n + left + c;
#pragma unroll 8
    for (int r = 0; r < warpRows; ++r, from += n) copyAsyncOne(warpLines + r * pitch + c, from);
  }
  int32_t* const permutation = batch.permutation + member * n + left;
  int origins[Shape::kRows];
#pragma unroll
  for (int r = 0; r < Shape::kRows; ++r) {
    const int start = own.start + r * kWarpSize;
    origins[r] = left > 0 && r < own.count ? permutation[start] : start;
  }
  const T scale = job.scales ? job.scales[member] : 1;
  awaitCopies();

  const auto run = [&](auto team) {
    return eliminate<T, Width, Shape::kRows>(own, columns, scale, team);
  };
  const BlockTeam<T> team{claims, lines, pitch, warp, static_cast<int>(blockDim.x) / kWarpSize};
  Elimination<T, Shape::kRows> done;
  if constexpr (Shared) {
    done = run(SharedTeam<T>{team, claims[2], lines + job.blockRows * pitch,
                             job.mail + member * job.mailPitch, part, job.blocks, left});
  } else {
    done = run(team);
  }
  admitNextKernel();

  __syncwarp();
  T* const corner = batch.at(member, left, left) + lane;
#pragma unroll
  for (int r = 0; r < Shape::kRows; ++r) {
    const int place = done.places[r], start = own.start + r * kWarpSize;
    const T* from = warpLines + r * kWarpSize * pitch + lane;
#pragma unroll 8
    for (int i = 0; i < min(warpRows - r * kWarpSize, kWarpSize); ++i, from += pitch) {
      T* const to = corner + int64_t{__shfl_sync(kAllLanes, place, i)} * n;
#pragma unroll
      for (int c = 0; c < Width; c += kWarpSize) {
        if (c + lane < columns) to[c] = from[c];
      }
    }
    if (r >= own.count) continue;
    permutation[place] = origins[r];
    if (!batch.moves) continue;
    RowMove* const moves = batch.moves + member * n + left;
    if (place < columns) moves[place].source = left + start;
    if (start < columns) moves[start].target = left + place;
  }
  if (part == 0) reportPivots<Width / kWarpSize>(job, member, done.pivot, done.exchanged);
}

// Where blocks share a panel, each has a warp for the letters of each, as far as it can.
template <class T, int Width, bool Shared = false>
void launchRows(const Context& context, const PanelJob<T>& job) {
  using Shape = PanelShape<T, Width>;
  const int warps = std::max(ceilDiv(job.blockRows, Shape::kWarpRows), job.blocks);
  const int lines = job.blockRows + (Shared ? job.blocks : 0);
  const LaunchShape shape{job.batch.batch * job.blocks,
                          std::min(warps * kWarpSize, Shape::kMostThreads),
                          lines * Shape::pitchFor(job.columns) * sizeof(T)};
  launch<factorRows<T, Width, Shared>>(context, shape, job);
}

}  // namespace batchlin::cuda
