// segmentGram and segmentEquations: a warp to each tile of each piece of a group, with no shared
// memory and no waits.
//
// Of a square only the tiles on and below the diagonal are summed, and each is mirrored. A chain
// that TF32 parts cannot sum accurately is summed again in ordinary arithmetic.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/runtime/grid_steps.h"
#include "cuda/runtime/plan_check.h"
#include "cuda/segments/gram_chain.cuh"

namespace batchlin::cuda {

constexpr int kGramThreads = 64;

template <int X, int Y>
__device__ __forceinline__ TilePlace placeOfTile(const SegmentParams& p, int tile) {
  if (!p.square) {
    const int across = ceilDiv(static_cast<int>(p.otherWidth), 8 * Y);
    return {tile / across * 8 * X, tile % across * 8 * Y, false};
  }
  int row = static_cast<int>(sqrtf(2.0f * tile));
  while (triangular<int64_t>(row) > tile) --row;
  const int column = tile - static_cast<int>(triangular<int64_t>(row));
  return {row * 8 * X, column * 8 * Y, row == column};
}

template <class T, int X, int Y, Right From, bool Sides>
__device__ __forceinline__ GramTile<T, X, Y> sumChain(const SegmentParams& p,
                                                      const TilePlace& place, int begin, int rows) {
  GramChain<T, X, Y, Sides> chain(p, place, begin, rows);
  GramTile<T, X, Y> tile = {};
  const bool done =
      p.plan.route == SegmentRoute::Tensor && chain.template sumOnTensorCores<From>(tile);
  if (!done) chain.sumPlainly(tile = {});
  if constexpr (X == Y) {
    if (place.diagonal) tile.symmetrise();
  }
  return tile;
}

// What the normal equations have beside the square, for one chain of piece `number`.
template <class T, int X>
__device__ __forceinline__ void storeRest(const SegmentJob& job, int64_t number,
                                          GramTile<T, X, X>& tile, const TilePlace& place,
                                          bool isFirst) {
  const SegmentParams& p = job.p;
  const bool isLater = number < job.windows;
  T* const sides = static_cast<T*>(isLater ? job.sideSlots : p.sides);
  tile.storeSides(p, sides + (isLater ? number : number - job.windows) * p.width, place, !isFirst);
  if (isFirst && !isLater) tile.addToDiagonal(static_cast<T>(p.ridge));
}

// Registers are capped so that enough warps wait for rows at once.
template <class T, int X, int Y, Right From, bool Sides>
constexpr int kGramBlocks = sizeof(T) * X* Y > 64                                     ? 4
                            : sizeof(T) * X* Y > 32 && (Sides || From != Right::Same) ? 6
                                                                                      : 8;

template <class T, int X, int Y, Right From, bool Sides>
__global__ void __launch_bounds__(kGramThreads, kGramBlocks<T, X, Y, From, Sides>)
    gramKernel(const SegmentJob job, int allTiles, int64_t firstTask, int64_t end) {
  awaitEarlierKernels();
  admitNextKernel();
  constexpr int kWarps = kGramThreads / kWarpSize;
  const SegmentParams& p = job.p;
  const int tiles = From == Right::Loaded ? allTiles : 1;
  const int64_t stride = int64_t{gridDim.x} * kWarps;
#pragma unroll 1
  for (int64_t task = firstTask + blockIdx.x * kWarps + warpId(); task < end; task += stride) {
    const int64_t number = tiles == 1 ? task : task / tiles;
    const int index = static_cast<int>(task - number * tiles);
    const Piece<T> piece = pieceAt<T>(job, number, index == 0 && laneId() == 0);
    if (!piece.out) continue;
    const TilePlace place =
        From == Right::Loaded ? placeOfTile<X, Y>(p, index) : TilePlace{0, 0, true};
    int first = 0;
#pragma unroll 1
    do {
      const int rows = min(kSegmentChain, piece.rows - first);
      GramTile<T, X, Y> tile = sumChain<T, X, Y, From, Sides>(p, place, piece.begin + first, rows);
      if (first > 0) tile.addStored(p, piece.out, place);
      if constexpr (Sides) {
        if (place.diagonal) storeRest(job, number, tile, place, first == 0);
      }
      tile.store(p, piece.out, place);
      first += rows;
      if (p.square && !place.diagonal && first == piece.rows)
        tile.storeTransposed(p, piece.out, place);
    } while (first < piece.rows);
  }
}

template <class T, int X, int Y>
void launchGram(const Context& context, const SegmentJob& job) {
  const SegmentParams& p = job.p;
  const int64_t down = ceilDiv(p.width, 8 * X);
  const int64_t tiles = p.square ? triangular(down) : down * ceilDiv(p.otherWidth, 8 * Y);
  requirePlan(std::max({p.width, p.otherWidth, tiles}) <= 1 << 30, "the rows are too wide");
  // The long pieces may all lie together, so each counts as long.
  const double flopsEach = 2.0 * std::min<int64_t>(p.rows, p.plan.pieceRows) * (8 * X) * (8 * Y);
  const GridWork tasks{job.pieces() * tiles, job.pieces() * tiles * flopsEach, sizeof(T)};
  const auto launchFor = [&]<Right From>() {
    // A square of several tiles has the largest.
    constexpr bool kMayHaveSides = X == Y && (From != Right::Loaded || X == 4);
    requirePlan(kMayHaveSides || !p.sides, "the tile is too small");
    withFlag(p.sides, [&]<bool Sides>() {
      forGridSteps(context, {}, tasks, [&](int64_t first, int64_t count) {
        const LaunchShape shape{blocksFor(context, count * kWarpSize, kGramThreads), kGramThreads};
        launch<gramKernel<T, X, Y, From, (Sides && kMayHaveSides)>>(
            context, shape, job, static_cast<int>(tiles), first, first + count);
      });
    });
  };
  if constexpr (X == Y) {
    if (p.square && tiles == 1) {
      if (p.weights) return launchFor.template operator()<Right::Unweighted>();
      return launchFor.template operator()<Right::Same>();
    }
  }
  launchFor.template operator()<Right::Loaded>();
}

template <class T>
void sumProducts(const Context& context, const SegmentJob& job) {
  const int rows = job.p.plan.tileRows, columns = job.p.plan.tileColumns;
  if (rows == 8 && columns == 8) return launchGram<T, 1, 1>(context, job);
  if (rows == 16 && columns == 16) return launchGram<T, 2, 2>(context, job);
  if (rows == 32 && columns == 32) return launchGram<T, 4, 4>(context, job);
  requirePlan(rows == 32 && columns == 8 && !job.p.square, "there is no such tile");
  launchGram<T, 4, 1>(context, job);
}

}  // namespace batchlin::cuda
