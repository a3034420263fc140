// cumsum of any shape in one pass, which reads and writes each element once.
//
// Each lane of a line sums a run of consecutive terms, learns the sum of all that come before, and
// goes over its run again. Sums are pairs of float32, or of float64 for float64 and int32.
//
// A line that is longer than a tile is a chain of tiles, whose totals form a tree: the last tile
// under a node publishes it, and what lies before a tile is the earlier siblings at each level. So
// the order of the sums is fixed, and no wait is longer than the tree is deep. Tiles are drawn from
// a counter, so whatever a block waits for is held by one that is running. Bound by memory traffic.
#include <optional>

#include "cuda/common/launch.cuh"
#include "cuda/runtime/memory_pool.h"
#include "cuda/strided/line_tile.cuh"
#include "cuda/strided/pair.cuh"
#include "cuda/strided/strided.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kTileBytes = 32 * 1024;
constexpr int kChainColumns = 32;  // The most in a tile of a chain, so that a line has 8 lanes.
constexpr int kMostRadixBits = 5;
constexpr unsigned kPause = 40;

// The memory of a tree starts as these words, which are NaNs that no sum is published as.
constexpr uint64_t kUnpublished = ~uint64_t{0};

struct Tree {
  uint32_t* drawn = nullptr;  // Counts from -1. Null if each line fits a tile.
  uint64_t* words = nullptr;  // [chain][node][column], the nodes of each level after the last's.
  int64_t nodes = 0;          // Of a chain.
  int radixBits = 0;
};

template <class T>
__device__ __forceinline__ SumPair<T> merged(SumPair<T> a, const SumPair<T>& b) {
  a.add(b);
  return a;
}

template <class T>
__device__ __forceinline__ void publish(uint64_t* node, const SumPair<T>& sum) {
  uint64_t words[sizeof sum / 8];
  memcpy(words, &sum, sizeof sum);
#pragma unroll
  for (int i = 0; i < sizeof sum / 8; ++i) {
    static_cast<volatile uint64_t*>(node)[i] = min(words[i], kUnpublished - 1);
  }
}

// Each word says for itself that it has arrived, so no fence is needed.
template <class T>
__device__ __forceinline__ SumPair<T> awaitNode(const uint64_t* node) {
  uint64_t words[sizeof(SumPair<T>) / 8];
  while (true) {
    bool arrived = true;
#pragma unroll
    for (int i = 0; i < sizeof words / 8; ++i) {
      words[i] = static_cast<const volatile uint64_t*>(node)[i];
      arrived &= words[i] != kUnpublished;
    }
    if (arrived) return bitCast<SumPair<T>>(words);
    __nanosleep(kPause);
  }
}

// Publishes the nodes that this tile ends, and gives the sum of the line's terms in earlier tiles.
template <class Stored, class T>
__device__ __forceinline__ SumPair<T> climb(const Tree& tree, const LineTiling<Stored>& tiling,
                                            const LineTile<Stored, kThreads>& tile,
                                            const Lanes<kThreads>& lanes, int line, bool exists,
                                            const SumPair<T>& total) {
  const int last = (1 << tree.radixBits) - 1;
  int64_t level = tile.chain * tree.nodes;
  const auto node = [&](int at) {
    return tree.words + ((level + at) * tiling.columns.value() + line) * (sizeof total / 8);
  };
  SumPair<T> before;
  bool ends = exists && lanes.own == 0;
#pragma unroll 1
  for (int place = tile.place, count = tiling.termTiles.value();;
       place >>= tree.radixBits, count >>= tree.radixBits) {
    if (ends) publish(node(place), merged(before, total));
    if (place == 0) return before;
    const int siblings = place & last;
    SumPair<T> sibling;
    if (exists && lanes.own < siblings) sibling = awaitNode<T>(node(place - siblings + lanes.own));
    before = merged(lanes.scan(sibling, {}, merged<T>).all, before);
    ends &= siblings == last;
    level += count;
  }
}

// A row has the whole block for its lanes, but one warp is enough for its tree, and needs no
// barrier.
template <class Stored, class T>
__device__ __forceinline__ SumPair<T> lookBack(const Tree& tree, const LineTiling<Stored>& tiling,
                                               const LineTile<Stored, kThreads>& tile, int line,
                                               bool exists, const SumPair<T>& total) {
  const bool isRow = tiling.width == 1;
  SumPair<T> before;
  if (!isRow || threadIdx.x < kWarpSize) {
    const Lanes<kThreads> lanes(isRow ? kMostRadixBits : tiling.laneBits, isRow);
    before = climb(tree, tiling, tile, lanes, line, exists, total);
  }
  if (!isRow) return before;
  __shared__ T found[2];
  if (threadIdx.x == 0) found[0] = before.high, found[1] = before.low;
  __syncthreads();
  return {found[0], found[1]};
}

// Unlike a memset, it lets the next kernel start early.
__global__ void __launch_bounds__(kThreads) clearKernel(uint64_t* words, int64_t count) {
  awaitEarlierKernels();
  admitNextKernel();
  const int64_t at = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (at < count) words[at] = kUnpublished;
}

template <class Stored>
__global__ void __launch_bounds__(kThreads)
    cumsumKernel(const Stored* from, Stored* to, const __grid_constant__ LineTiling<Stored> tiling,
                 const __grid_constant__ Tree tree) {
  using T = Arithmetic<Stored>;
  extern __shared__ uint4 shared[];
  __shared__ uint32_t drawn;
  awaitEarlierKernels();
  if (tree.drawn) {
    if (threadIdx.x == 0) drawn = atomicAdd(tree.drawn, 1) + 1;
    __syncthreads();
  }
  const LineTile<Stored, kThreads> tile(tiling, tree.drawn ? drawn : blockIdx.x);
  const Lanes<kThreads> lanes(tiling);
  tile.rewrite(shared, from, to, [&](int number, Stored* line, int terms) {
    // Runs of an odd length start in different banks.
    const int run = (terms + lanes.count - 1) >> tiling.laneBits | 1;
    const int count = min(run, terms - lanes.own * run);
    Stored* const first = line + lanes.own * run * tile.pitch;

    SumPair<T> sum;
    if (lanes.count > 1) {
      forTerms<false>(first, count, tile.pitch, [&](auto& batch) {
        for (const T term : batch) sum.add(term);
      });
      const auto [before, total] = lanes.scan(sum, {}, merged<T>);
      sum = before;
      if (tree.drawn) sum.add(lookBack(tree, tiling, tile, number, terms > 0, total));
    }
    forTerms<true>(first, count, tile.pitch, [&](auto& batch) {
      for (T& term : batch) {
        sum.add(term);
        term = sum.value();
      }
    });
  });
}

template <class Stored>
LineTiling<Stored> tilingOf(const LineParams& p) {
  using Tiling = LineTiling<Stored>;
  constexpr int64_t kRoom = kTileBytes / sizeof(Stored), kSector = 32 / sizeof(Stored);
  if (p.length * p.width <= kRoom) return Tiling::ofSlabs(p, kRoom, kThreads);
  const int64_t most = std::max<int64_t>(std::bit_floor<uint64_t>(kRoom / p.length), kChainColumns);
  const int64_t columns = evenPart(p.width, most, kSector);
  return Tiling::ofPart(p, evenPart(p.length, kRoom / columns, kSector), columns, kThreads);
}

template <class Stored>
void cumsumOf(const Context& context, const LineParams& p) {
  const LineTiling<Stored> tiling = tilingOf<Stored>(p);
  Tree tree;
  std::optional<Workspace> memory;
  if (const int64_t chained = tiling.termTiles.value(); chained > 1) {
    tree.radixBits = std::min(tiling.laneBits, kMostRadixBits);
    for (int64_t count = chained; count > 0; count >>= tree.radixBits) tree.nodes += count;
    const int64_t sums = tiling.tiles() / chained * tree.nodes * tiling.columns.value();
    const size_t bytes = (1 + sums) * sizeof(SumPair<Arithmetic<Stored>>);
    std::byte* const data = memory.emplace(context.pool, bytes).data();
    const int64_t words = bytes / sizeof(uint64_t);
    tree.words = reinterpret_cast<uint64_t*>(data);
    launch<clearKernel>(context, {partsOf(words, kThreads), kThreads}, tree.words, words);
    tree.drawn = reinterpret_cast<uint32_t*>(data + bytes) - 1;
  }
  launch<cumsumKernel<Stored>>(context, {tiling.tiles(), kThreads, tiling.sharedBytes()},
                               static_cast<const Stored*>(p.x), static_cast<Stored*>(p.out), tiling,
                               tree);
}

}  // namespace

void cumsum(const Context& context, const LineParams& params) {
  if (params.type == Element::Int32) cumsumOf<int32_t>(context, params);
  withFloatType(params.type, [&]<class Stored>() { cumsumOf<Stored>(context, params); });
}

}  // namespace batchlin::cuda
