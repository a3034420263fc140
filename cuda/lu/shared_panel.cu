// A narrow panel whose rows several thread blocks hold in registers (eliminate.cuh).
//
// Reads its columns from their diagonal down, and writes them back in the pivots' order. Bound by
// the chain of pivots, each of which takes a trip through L2.
#include <algorithm>

#include "cuda/common/launch.cuh"
#include "cuda/lu/shared_team.cuh"

namespace batchlin::cuda {
namespace {

template <class T>
struct SharedPanel {
  // A second row halves what a row pays for the choice of a pivot.
  static constexpr int kRows = 8 / sizeof(T), kWarpRows = kRows * kWarpSize;
  static constexpr int kMostThreads = kMostSharedRows<T> / kRows;
  static constexpr int kPitch = SharedTeam<T>::kPitch;

  LuBatch<T> batch;
  int left, blockRows, blocks;
  int64_t memberWords;
  uint64_t* letters;
  unsigned* tickets;
};

template <class T>
__global__ void __launch_bounds__(SharedPanel<T>::kMostThreads)
    factorPart(const __grid_constant__ SharedPanel<T> job) {
  constexpr int kRows = SharedPanel<T>::kRows, kPitch = SharedPanel<T>::kPitch;
  constexpr int kWarpRows = SharedPanel<T>::kWarpRows;
  extern __shared__ float4 words[];
  __shared__ Claim claims[3][kWarpSize];
  const LuBatch<T>& batch = job.batch;
  const int n = batch.n, left = job.left;
  const int warp = warpId(), lane = laneId(), firstLine = warp * kWarpRows;
  T* const lines = reinterpret_cast<T*>(words);
  T* const warpLines = lines + firstLine * kPitch;
  awaitEarlierKernels();

  const unsigned block = drawPlace(job.tickets);
  const int64_t member = block / job.blocks;
  const int part = block % job.blocks, top = part * job.blockRows + firstLine;
  const int warpRows = min(min(n - left - top, job.blockRows - firstLine), kWarpRows);
  const OwnRows<T> own{warpLines + lane * kPitch, firstLine + lane, top + lane, kPitch,
                       ceilDiv(max(warpRows - lane, 0), kWarpSize)};
  T* const corner = batch.at(member, left, left) + lane;
#pragma unroll 8
  for (int r = 0; r < warpRows; ++r) {
    copyAsyncOne(warpLines + r * kPitch + lane, corner + int64_t{top + r} * n);
  }
  int32_t* const permutation = batch.permutation + member * n + left;
  int origins[kRows];
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const int start = own.start + r * kWarpSize;
    origins[r] = left > 0 && r < own.count ? permutation[start] : start;
  }
  awaitCopies();

  SharedTeam<T> team{{claims, lines, kPitch, warp, static_cast<int>(blockDim.x) / kWarpSize},
                     claims[2],
                     lines + job.blockRows * kPitch,
                     job.letters + member * job.memberWords,
                     part,
                     job.blocks,
                     left};
  const auto done = eliminate<T, kNarrowWidth, kRows>(own, kNarrowWidth, 1, team);
  admitNextKernel();

  __syncwarp();
  RowMove* const moves = batch.moves + member * n + left;
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const int place = done.places[r], start = own.start + r * kWarpSize;
    const T* from = warpLines + r * kWarpSize * kPitch + lane;
#pragma unroll 8
    for (int i = 0; i < min(warpRows - r * kWarpSize, kWarpSize); ++i, from += kPitch) {
      corner[int64_t{__shfl_sync(kAllLanes, place, i)} * n] = *from;
    }
    if (r >= own.count) continue;
    permutation[place] = origins[r];
    if (place < kNarrowWidth) moves[place].source = left + start;
    if (start < kNarrowWidth) moves[start].target = left + place;
  }
  // The panel's first warp has kept its pivots, one in each lane.
  if (top != 0) return;
  const int failed = __ffs(__ballot_sync(kAllLanes, failsAsPivot(done.pivot)));
  const int exchanges = __popc(__ballot_sync(kAllLanes, done.exchanged));
  if (lane == 0) batch.report(member, left, failed, exchanges);
}

}  // namespace

// Each block has a warp for the letters of each, as far as it can.
template <class T>
void factorSharedPanel(const Context& context, const LuBatch<T>& batch, int left, int blockRows,
                       void* letters) {
  using Job = SharedPanel<T>;
  const int blocks = ceilDiv(batch.n - left, blockRows);
  const int64_t memberWords = ceilDiv(batch.n, blockRows) * letterBytes<T>() / sizeof(uint64_t);
  const int warps = std::max(ceilDiv(blockRows, Job::kWarpRows), blocks);
  const LaunchShape shape{batch.batch * blocks, std::min(warps * kWarpSize, Job::kMostThreads),
                          (blockRows + blocks) * Job::kPitch * sizeof(T)};
  launch<factorPart<T>>(context, shape,
                        Job{batch, left, blockRows, blocks, memberWords,
                            static_cast<uint64_t*>(letters), context.counters});
}

template void factorSharedPanel(const Context&, const LuBatch<float>&, int, int, void*);
template void factorSharedPanel(const Context&, const LuBatch<double>&, int, int, void*);

}  // namespace batchlin::cuda
