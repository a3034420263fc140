// topK as a tournament of sorted runs, each cut to its first k entries.
//
// The first launch sorts stretches of up to 1024 elements in shared memory; short rows share a
// block. Each further launch merges 16 runs into one, until a row has a single run, which is the
// result. No atomics, and the launches depend on the shape alone.
#include "cuda/top_k/top_k.h"

#include <algorithm>
#include <bit>

#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/runtime/memory_pool.h"

namespace batchlin::cuda {
namespace {

constexpr int kSorted = 1024;  // Entries to a block, two to a thread.
constexpr int kSortThreads = kSorted / 2;
constexpr int kMerged = 16;  // Runs that become one.
constexpr int kMergeThreads = 128;

// What a launch leaves of each row.
template <class Key>
struct Runs {
  int64_t span;                    // The elements that a run stands for. The last may have fewer.
  int64_t count;                   // Runs to a row.
  int64_t room;                    // Entries from one run to the next.
  Ranked<Key>* entries = nullptr;  // [rows][count][room]. Unused if count is 1.

  Runs(const TopKParams& params, int64_t span)
      : span(span), count((params.width + span - 1) / span), room(std::min(params.k, span)) {}

  size_t bytes(const TopKParams& params) const {
    return count == 1 ? 0 : params.rows * count * room * sizeof(Ranked<Key>);
  }

  // 0 for a run past the row's end.
  __device__ uint32_t length(const TopKParams& params, int64_t run) const {
    return max(int64_t{0}, min(room, params.width - run * span));
  }

  __device__ void put(const TopKParams& params, int64_t row, int64_t run, int64_t place,
                      Ranked<Key> entry) const {
    if (place >= length(params, run)) return;
    if (count == 1) return storeWinner(params, row, place, entry);
    entries[(row * count + run) * room + place] = entry;
  }
};

// A bitonic sort of each `span` entries, a power of two. It begins and ends with a barrier.
template <class Key>
__device__ void sortFalling(Ranked<Key> (&entries)[kSorted], int span) {
  __syncthreads();
  for (int size = 2; size <= span; size *= 2) {
    for (int gap = size / 2; gap > 0; gap /= 2) {
      const int low = 2 * threadIdx.x - (threadIdx.x & (gap - 1));
      // Two falling halves are first compared mirror-wise, which leaves each of them bitonic.
      const int high = low ^ (2 * gap == size ? size - 1 : gap);
      const Ranked<Key> first = entries[low], second = entries[high];
      if (second > first) entries[low] = second, entries[high] = first;
      __syncthreads();
    }
  }
}

template <class Key>
__global__ void __launch_bounds__(kSortThreads)
    sortKernel(const __grid_constant__ TopKParams params, const Runs<Key> to) {
  __shared__ Ranked<Key> entries[kSorted];
  awaitEarlierKernels();
  admitNextKernel();
  // A block has one run of a long row, or several short rows.
  const int span = to.span;
  const uint32_t count = to.count, run = blockIdx.x % count;
  const int64_t firstRow = int64_t{blockIdx.x / count} * (kSorted / span);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int slot = half * kSortThreads + threadIdx.x;
    const int64_t row = firstRow + slot / span, index = int64_t{run} * span + slot % span;
    const bool inside = row < params.rows && index < params.width;
    entries[slot] = inside ? rankedAt<Key>(params, row, index) : Ranked<Key>{};
  }
  sortFalling(entries, span);
  for (int slot = threadIdx.x; slot < kSorted; slot += kSortThreads) {
    const int64_t row = firstRow + slot / span;
    if (row < params.rows) to.put(params, row, run, slot % span, entries[slot]);
  }
}

// A thread takes one entry. Its new place is the number of greater entries in the merged runs.
template <class Key>
__global__ void __launch_bounds__(kMergeThreads)
    mergeKernel(const __grid_constant__ TopKParams params, const Runs<Key> from,
                const Runs<Key> to) {
  awaitEarlierKernels();
  admitNextKernel();
  const int64_t at = int64_t{blockIdx.x} * kMergeThreads + threadIdx.x;
  const int64_t row = at / from.room / from.count, run = at / from.room % from.count;
  if (row >= params.rows || at % from.room >= from.length(params, run)) return;
  const Ranked<Key> entry = from.entries[at];
  const int64_t firstRun = run - run % kMerged, start = (row * from.count + firstRun) * from.room;

  // The binary searches advance together, so that their loads are in flight at once. One that
  // would leave its run reads the thread's own entry, which is not greater.
  uint32_t greater[kMerged] = {};
  for (uint32_t step = 0x80000000u >> __clz(static_cast<int>(from.room)); step > 0; step /= 2) {
    Ranked<Key> probes[kMerged];
#pragma unroll
    for (int i = 0; i < kMerged; ++i) {
      const uint32_t probe = greater[i] + step - 1;
      const bool inside = probe < from.length(params, firstRun + i);
      probes[i] = from.entries[inside ? start + i * from.room + probe : at];
    }
#pragma unroll
    for (int i = 0; i < kMerged; ++i) greater[i] += probes[i] > entry ? step : 0;
  }
  int64_t place = 0;
#pragma unroll
  for (int i = 0; i < kMerged; ++i) place += greater[i];
  to.put(params, row, run / kMerged, place, entry);
}

template <class Key>
void runTournament(const Context& context, const TopKParams& params) {
  const auto roomFor = [&](Runs<Key>& runs) {
    Workspace memory(context.pool, runs.bytes(params));
    runs.entries = reinterpret_cast<Ranked<Key>*>(memory.data());
    return memory;
  };
  const int span = std::bit_ceil<uint32_t>(std::min<int64_t>(params.width, kSorted));
  Runs<Key> runs(params, span);
  Workspace held = roomFor(runs);
  const int64_t blocks = ceilDiv(params.rows, kSorted / span) * runs.count;
  launch<sortKernel<Key>>(context, {blocks, kSortThreads}, params, runs);

  while (runs.count > 1) {
    Runs<Key> merged(params, runs.span * kMerged);
    Workspace next = roomFor(merged);
    const int64_t entries = params.rows * runs.count * runs.room;
    launch<mergeKernel<Key>>(context, {ceilDiv(entries, kMergeThreads), kMergeThreads}, params,
                             runs, merged);
    runs = merged;
    held = std::move(next);
  }
}

}  // namespace

void topK(const Context& context, const TopKParams& params) {
  if (params.type == Element::Float64) return runTournament<uint64_t>(context, params);
  runTournament<uint32_t>(context, params);
}

}  // namespace batchlin::cuda
