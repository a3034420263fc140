// Reduces the middle axis of a dense array [slabs][length][width], which covers every axis of a
// tensor.
//
// A block stages tiles in shared memory and folds them from there. So its loads are whole chunks
// for any shape and alignment, while the order of its sums does not depend on the address. A tile
// is several whole slabs, or some terms of some columns of one. Where that leaves the card idle,
// several blocks share an output. Bound by memory traffic: one block's loads hide another's sums.
#include "cuda/strided/merge.cuh"
#include "cuda/strided/routes.h"
#include "cuda/strided/staging.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = kFoldThreads;
// Long columns take blocks and tiles twice as large. Blocks side by side drift apart, so each
// fetches the sectors at its rows' ends from memory, and longer rows have fewer ends.
constexpr int kWideThreads = 2 * kThreads;
constexpr int kTileBytes = 20 * 1024;
constexpr int kResident = 8;  // Blocks that a multiprocessor should hold.
constexpr int kBatch = 8;     // Terms that a thread folds at a time, and half as many at the end.
// With more blocks than the card holds, it takes this many rounds of them to hide an uneven last
// one; but a block needs many tiles to pay for its part of the merge.
constexpr int kLeastWaves = 4, kLeastTilesPerSplit = 16;
// A block of one output leaves almost nothing to merge. So long rows are cut finer, which shortens
// the time for which the last blocks leave the memory idle. But one block merges each row.
constexpr int kLeastRows = 16, kLeastRowTiles = 6, kTilesPerRowSplit = 2, kMostRowWaves = 16;

struct Extents {
  int64_t slabs, length, width;
};

template <class Stored>
struct Tiling {
  Extents all;
  bool whole;  // The staged runs are slabs, and not rows.
  int threads, slabs, terms;
  Divisor columns;
  int lanes;      // Threads that share an output. If there are several, no thread has two.
  Divisor minor;  // Of threads: `lanes` if the width is 1, or else the outputs taken at a time.
  Divisor columnTiles, splits;
  int64_t termsPerSplit;
  Staging<Stored> staging;
};

// Folds terms [lane, count), `lanes` apart. Term k is at column[k * pitch], with index first + k.
template <class Fold, class Stored>
__device__ __forceinline__ void foldColumn(Fold& fold, const Stored* column, int pitch, int lane,
                                           int lanes, int count, uint32_t first) {
  using T = typename Fold::T;
  const int step = lanes * pitch;
  const Stored* at = column + lane * pitch;
  int k = lane;
#pragma unroll 1
  for (; k + (kBatch - 1) * lanes < count; k += kBatch * lanes, at += kBatch * step) {
    T terms[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) terms[i] = convert<T>(at[i * step]);
    fold.add(terms, first + k, lanes);
  }
#pragma unroll 1
  for (; k < count; k += kBatch / 2 * lanes, at += kBatch / 2 * step) {
    T terms[kBatch / 2];
#pragma unroll
    for (int i = 0; i < kBatch / 2; ++i) {
      terms[i] = k + i * lanes < count ? convert<T>(at[i * step]) : Fold::kPadding;
    }
    fold.add(terms, first + k, lanes);
  }
}

template <class Stored, class Fold>
__global__ void __launch_bounds__(kWideThreads, kResident / 2)
    reduceKernel(const Stored* from, const __grid_constant__ Tiling<Stored> tiling, Fold* parts,
                 const __grid_constant__ Ending<typename Fold::T> ending) {
  extern __shared__ uint4 shared[];
  awaitEarlierKernels();
  if (parts) admitNextKernel();
  const Extents& all = tiling.all;
  const auto [others, columnTile] = tiling.columnTiles.divide(blockIdx.x);
  const auto [slabTile, split] = tiling.splits.divide(others);
  const int64_t firstSlab = int64_t{slabTile} * tiling.slabs;
  const int64_t left = int64_t{columnTile} * tiling.columns.value();
  const int slabs = partAt(firstSlab, all.slabs, tiling.slabs);
  const int columns = partAt(left, all.width, tiling.columns.value());
  const int outputs = slabs * columns;
  const int64_t firstOutput = firstSlab * all.width + left;

  const bool neighbours = all.width == 1;
  const auto [major, minor] = tiling.minor.divide(threadIdx.x);
  const int lane = neighbours ? minor : major;
  // Spare threads have no output.
  const int mine = lane >= tiling.lanes ? outputs : neighbours ? major : minor;
  const int slabPitch = tiling.whole ? tiling.staging.pitch() : 0;
  const int termPitch = tiling.whole ? columns : tiling.staging.pitch();

  const auto finish = [&](Fold& fold, int output) {
    if (parts) {
      parts[(firstOutput + output) * tiling.splits.value() + split] = fold;
    } else {
      ending.store(firstOutput + output, fold.result(ending));
    }
  };

  const int64_t begin = split * tiling.termsPerSplit;
  const int64_t end = min(begin + tiling.termsPerSplit, all.length);
  from += (firstSlab * all.length + begin) * all.width + left;
  Fold fold;
  int output = mine;
  for (int64_t first = begin;; first += tiling.terms, from += tiling.terms * all.width) {
    const int terms = partAt(first, end, tiling.terms);
    const int runs = tiling.whole ? slabs : terms,
              length = tiling.whole ? terms * columns : columns;
    const Stored* const tile =
        tiling.threads == kThreads
            ? tiling.staging.template fetch<kThreads>(shared, from, runs, length)
            : tiling.staging.template fetch<kWideThreads>(shared, from, runs, length);
    // There are more outputs than threads only where one tile has all their terms.
    for (; output < outputs; output += tiling.threads, fold = Fold()) {
      const auto [slab, column] = tiling.columns.divide(output);
      foldColumn(fold, tile + slab * slabPitch + column, termPitch, lane, tiling.lanes, terms,
                 static_cast<uint32_t>(first));
      if (output + tiling.threads >= outputs) break;
      finish(fold, output);
    }
    if (first + terms == end) break;
    __syncthreads();
  }
  if (neighbours) {
    mergeNeighbours(fold, lane, tiling.lanes);
  } else {
    mergeSpaced(fold, lane, tiling.lanes, tiling.minor.value());
  }
  if (lane == 0 && output < outputs) finish(fold, output);
}

// How many blocks share each output, if there are `blocks` without that, of `tiles` each.
int64_t splitsOf(const Context& context, int threads, bool rows, int64_t blocks, int64_t tiles) {
  const int64_t resident = context.facts.multiprocessors * kResident * kThreads / threads;
  if (tiles <= 2) return 1;
  if (rows && blocks >= kLeastRows && tiles >= kLeastRowTiles &&
      blocks * tiles > kTilesPerRowSplit * resident) {
    return std::min(partsOf(tiles, kTilesPerRowSplit), partsOf(kMostRowWaves * resident, blocks));
  }
  if (blocks <= resident) return std::min(resident / blocks, tiles);
  return std::max<int64_t>(
      std::min(partsOf(kLeastWaves * resident, blocks), tiles / kLeastTilesPerSplit), 1);
}

template <class Stored>
Tiling<Stored> tilingOf(const Context& context, const Extents& all) {
  using Runs = Staging<Stored>;
  constexpr int64_t kRoom = kTileBytes / sizeof(Stored);
  Tiling<Stored> tiling{};
  tiling.all = all;
  tiling.threads = kThreads;
  tiling.whole = all.length * all.width <= kRoom;
  int64_t slabs = 1, columns = all.width;
  if (tiling.whole) {
    const int64_t slab = all.length * columns;
    const bool shareWarps = columns < kWarpSize && kRoom / slab > kThreads / kWarpSize;
    tiling.staging = Runs(slab, slab, shareWarps);
    slabs = std::max<int64_t>(kRoom / tiling.staging.pitch(), 1);
    // A whole number of outputs for each thread, or of threads for each output.
    const int64_t outputs = slabs * columns;
    const int64_t even =
        outputs > kThreads ? outputs / kThreads * kThreads : std::bit_floor<uint64_t>(outputs);
    if (outputs > kThreads || columns == 1) slabs = std::max<int64_t>(even / columns, 1);
    slabs = std::min(slabs, all.slabs);
  } else {
    const int64_t fitting = (kRoom / all.length - Runs::kChunk) / kThreads * kThreads;
    if (fitting < kThreads && all.width > kThreads) tiling.threads = kWideThreads;
    columns = evenPart(all.width, std::max<int64_t>(fitting, tiling.threads), kWarpSize);
    tiling.staging = Runs(columns, all.width, false);
  }
  int64_t lanes = std::clamp<int64_t>(kThreads / (slabs * columns), 1, partsOf(all.length, kBatch));
  if (all.width == 1) lanes = std::bit_floor<uint64_t>(lanes);

  int64_t terms = all.length;
  if (!tiling.whole && columns <= tiling.threads) {
    const int64_t unit = lanes * kBatch;
    terms = evenPart(all.length, std::max(kRoom * tiling.threads / kThreads / columns, unit), unit);
  }
  const int64_t columnTiles = partsOf(all.width, columns), tiles = partsOf(all.length, terms);
  const int64_t splits = splitsOf(context, tiling.threads, all.width == 1,
                                  partsOf(all.slabs, slabs) * columnTiles, tiles);
  tiling.slabs = static_cast<int>(slabs);
  tiling.terms = static_cast<int>(terms);
  tiling.columns = Divisor(columns);
  tiling.lanes = static_cast<int>(lanes);
  tiling.minor =
      Divisor(all.width == 1 ? lanes : std::min<int64_t>(slabs * columns, tiling.threads));
  tiling.columnTiles = Divisor(columnTiles);
  tiling.termsPerSplit = partsOf(tiles, splits) * terms;
  tiling.splits = Divisor(partsOf(all.length, tiling.termsPerSplit));
  return tiling;
}

template <class Stored>
void reduceAs(const Context& context, const ReduceParams& params, const Extents& all) {
  const Tiling<Stored> tiling = tilingOf<Stored>(context, all);
  const int splits = tiling.splits.value();
  const LaunchShape shape{partsOf(all.slabs, tiling.slabs) * tiling.columnTiles.value() * splits,
                          tiling.threads,
                          tiling.staging.sharedBytes(tiling.whole ? tiling.slabs : tiling.terms)};
  withFoldOf<Stored>(params.op, [&]<class Fold>() {
    reduceInSplits<Fold>(context, params, splits, [&](Fold* parts) {
      launch<reduceKernel<Stored, Fold>>(context, shape,
                                         static_cast<const Stored*>(params.inputs[0].data), tiling,
                                         parts, Ending<typename Fold::T>(params));
    });
  });
}

// Whether the terms are the elements of one tensor, and the result is of its arithmetic.
bool isPlain(const ReduceParams& params) {
  const Strided &a = params.inputs[0], &b = params.inputs[1];
  if (!a.data || params.length == 0 || params.op == ReduceOp::SquaredDistance) return false;
  if (takesRoot(params.op) &&
      (b.data || b.constant != 0 || !isUniform(params.axes, b) || params.steps[1] != 0)) {
    return false;
  }
  if (givesIndex(params.op)) return true;
  if (a.type == Element::Int32) return params.op != ReduceOp::LogSumExp && !takesRoot(params.op);
  return a.type == Element::Float64 || isNarrow(params.out.type);
}

}  // namespace

bool tryReduceDense(const Context& context, const ReduceParams& params) {
  const Axes& axes = params.axes;
  const Strided& from = params.inputs[0];
  if (!isPlain(params) || axes.rank > 2 || !isDense(axes, params.out)) return false;
  const int last = axes.rank - 1;
  const int64_t width = from.strides[last] == 1 ? axes.sizes[last] : 1;
  const Extents all{axes.count / width, params.length, width};
  if (all.length > 1 && params.steps[0] != width) return false;
  if (axes.rank == 2 && all.slabs != axes.sizes[0]) return false;
  if (all.slabs > 1 && from.strides[0] != all.length * width) return false;

  if (from.type == Element::Int32) reduceAs<int32_t>(context, params, all);
  withFloatType(from.type, [&]<class Stored>() { reduceAs<Stored>(context, params, all); });
  return true;
}

}  // namespace batchlin::cuda
