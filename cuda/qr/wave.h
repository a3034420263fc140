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

// The order in which tiles are drawn: line by line, and each tile for all items in turn. A line is
// a band, or if `slanted` a diagonal, whose tiles need nothing of each other. Some tickets then
// fall outside the matrix.
struct WaveOrder {
  int bands, tiles;
  bool slanted;
  Divisor items, width;
  unsigned first = 0;  // The launch's first ticket.

  WaveOrder(int items, int bands, int tiles, bool slanted)
      : bands(bands),
        tiles(tiles),
        slanted(slanted),
        items(items),
        width(slanted ? std::min(bands, tiles) : tiles) {}

  double tickets() const {
    return 1.0 * items.value() * width.value() * (slanted ? bands + tiles - 1 : bands);
  }

  struct Place {
    int item, band, tile;
    bool exists;
  };

  __device__ Place placeOf(unsigned ticket) const {
    const auto [cell, item] = items.divide(first + ticket);
    const auto [line, slot] = width.divide(cell);
    const int tile = (line < bands ? 0 : line - bands + 1) + slot,
              band = slanted ? line - tile : line;
    return {item, band, tile, tile < tiles && band >= 0};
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
