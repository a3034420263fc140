// Householder QR of matrices of any size, as a wave of tiles that each stay in a block's registers.
//
// An item is cut into bands of 128 rows and strips of 16 columns. A warp holds one strip of one
// band, and a tile is a few such warps side by side. The 16 reflectors that a warp makes are a
// panel.
//
// A panel's 16 rows of R, its heads, start in the band that holds the diagonal. Each later band has
// a panel of its own, which folds the band into those rows and passes them on. So no sum crosses a
// warp, and a tile needs only panels from its left and heads from above. Blocks draw tiles in an
// order in which those come first, so no wait can hang. Q is formed by the same steps, backward.
#pragma once

#include <algorithm>
#include <optional>

#include "cuda/qr/steps.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"
#include "native/core/qr_plan.h"

namespace batchlin::cuda {

constexpr int kBandSquares = 8, kBandRows = kBandSquares * kBlock;
constexpr int kMostStrips = 8;  // Of a tile.

// The room for a panel, which wave_strip.cuh lays out. Its taus come first.
constexpr int kStoredSquares = kBandSquares + 1;
constexpr int kPanelElements = (kStoredSquares * kBlock + 2) * kBlock;

// Columns are scaled to under 4, so that their lengths in this many rows stay within FP16's range.
constexpr int kWaveSize = 1, kMostWaveRows = 1 << 24;

template <class T>
struct Panels {
  T* first;  // Null if no block reads another's.
  int bands, count;

  __host__ __device__ T* at(int item, int band, int panel) const {
    return first + ((int64_t{item} * bands + band) * count + panel) * kPanelElements;
  }
};

// What passes between the bands of an item.
template <class T>
struct Relay {
  int strips;
  T* heads;              // [item][strip][panel][16 x 16]
  unsigned* magnitudes;  // [item][strip][16], of the bands so far.
  int* flags;            // [item][band][1 + strips]: its stored panels, and each strip's heads.
  int* spoilt;           // [item]: A is not finite.
};

// The order in which a grid of `down` x `across` tiles is drawn. Items go in cohorts, which share
// the cache. Their tiles go by diagonals that take `depth` steps down for each one back, so that
// what a tile waits for has had a start. Some tickets fall outside the grid.
struct WaveOrder {
  int items, down, across;
  int layers;  // Of `depth` rows of tiles.
  Divisor cohort, depth, width, diagonals;
  unsigned first = 0;  // The launch's first ticket.

  WaveOrder(int items, int down, int across, int64_t wantedCohort, int64_t wantedDepth)
      : items(items),
        down(down),
        across(across),
        layers(ceilDiv(down, std::min<int64_t>(wantedDepth, down))),
        cohort(ceilDiv(items, ceilDiv(items, std::min<int64_t>(wantedCohort, items)))),
        depth(ceilDiv(down, layers)),
        width(std::min(layers, across)),
        diagonals(layers + across - 1) {}

  double tickets() const {
    return 1.0 * ceilDiv(items, cohort.value()) * cohort.value() * depth.value() * width.value() *
           diagonals.value();
  }

  struct Place {
    int item, down, across;
    bool exists;
  };

  __host__ __device__ Place placeOf(unsigned ticket) const {
    const auto [tile, member] = cohort.divide(first + ticket);
    const auto [cell, step] = depth.divide(tile);
    const auto [line, slot] = width.divide(cell);
    const auto [group, diagonal] = diagonals.divide(line);
    const int column = (diagonal < layers ? 0 : diagonal - layers + 1) + slot;
    const int item = group * cohort.value() + member;
    const int row = (diagonal - column) * depth.value() + step;
    return {item, row, column, item < items && column < across && column <= diagonal && row < down};
  }
};

// The panels of some items, from their factoring until Q is formed.
template <class T>
class Wave {
 public:
  // Writes each item's R. `keeps` says that formQ will be called.
  Wave(const Context& context, const FactorStep<T>& step, const WavePlan& plan, bool keeps,
       const Watch& watch);

  // The target is row-major and dense, and is not read.
  void formQ(const ReflectStep<T>& step, const Watch& watch) const;

 private:
  const Context& context_;
  const WavePlan plan_;
  std::optional<Workspace> memory_;
  Panels<T> panels_;
};

template <class T>
struct WaveLaunch {
  Panels<T> panels;
  Relay<T> relay;
  WaveOrder order;
  int blocks, stripsOfTile;
  bool keeps;
};

// wave_factor.cuh and wave_reflect.cuh
template <class T, bool TensorCores>
void factorWave(const Context& context, const FactorStep<T>& step, const WaveLaunch<T>& wave);
template <class T, bool TensorCores>
void reflectWave(const Context& context, const ReflectStep<T>& step, const WaveLaunch<T>& wave);

}  // namespace batchlin::cuda
