// A tile's input on its way through a slot of the ring: the loader copies it in, and each worker
// takes its strip.
//
// Memory rows travel as whole 16-byte words, whatever the matrix's alignment, so one lands up to
// three floats into its place. The words beyond a row's ends belong to the same allocation, and
// what they hold is dropped. Elements past the matrix's edge are taken as anything.
#pragma once

#include "cuda/cholesky/tile_job.h"
#include "cuda/product/packed_product.cuh"

namespace batchlin::cuda {

// Where a tile lies in its matrix, by the rows and columns of the lower triangle.
struct TileBounds {
  int top, bottom, left, right;
};

// `Rows` rows of a tile, and their scales.
template <int Rows>
class InputSlot {
 public:
  // A whole warp starts the copies for the rows from `first`.
  template <Layout Of>
  __device__ void fill(const Batch& one, const float* scales, TileBounds tile, int first) {
    constexpr bool kUpper = Of == Layout::Upper;
    constexpr int kPitch = kUpper ? kUpperPitch : kLowerPitch;
    const int top = tile.top + first;
    const int bottom = min(top + Rows, tile.bottom);
    const int own = 4 * laneId();
    if (own < Rows) copyAsync16(rowScales_ + own, scales + top + own);
    copyAsync16(columnScales_ + own, scales + tile.left + own);

    const int firstLine = kUpper ? tile.left : top;
    const int lines = (kUpper ? tile.right : bottom) - firstLine;
    const int begin = kUpper ? top : tile.left;
    // Eight lanes to a line. A lane's lines lie four apart, so they share one shift.
    const int across = laneId() % 8 * 4;
    const int down = laneId() / 8;
    const int shift = Of == Layout::Aligned ? 0 : shiftOf(one, down);
    const float* from = one.a + (int64_t{firstLine + down} * one.n + begin + across - shift);
#pragma unroll 1
    for (int strip = 0; strip < lines; strip += kBlock) {
      const int end = kUpper ? bottom : min(tile.right, firstLine + strip + kBlock);
      const int wanted = end > begin ? end - begin + shift - across : 0;
#pragma unroll
      for (int i = 0; i < kBlock; i += 4, from += 4 * one.n) {
        float* const to = values_ + (placeOf(strip) + placeOf(i + down)) * kPitch + across;
        const int left = strip + i + down < lines ? wanted : 0;
#pragma unroll
        for (int at = 0; at < kTile + (Of == Layout::Aligned ? 0 : 4); at += 32) {
          streamInIf(at < left, to + at, from + at);
        }
      }
    }
  }

  // Sets the first `blocks` of c to the scaled strip that starts `first` rows into the tile, and
  // returns its row scales.
  template <Layout Of>
  __device__ float2 take(Strip& c, const Batch& one, int first, int blocks) const {
    const int row = first % Rows;
    const float2 scales{rowScales_[row + fragmentRow(0)], rowScales_[row + fragmentRow(1)]};
#pragma unroll
    for (int block = 0; block < kStrips; ++block) {
      // Tested only now and then, so that the loads of several blocks overlap.
      if ((block == 1 || block == 4) && block >= blocks) break;
      c[block] = Of == Layout::Upper ? takeTransposed(one, row, block)
                                     : takeRows<Of == Layout::Aligned>(one, row, block);
      c[block].scaleRows(scales);
      c[block].scaleColumns(
          *reinterpret_cast<const float4*>(columnScales_ + block * kBlock + fragmentColumn()));
    }
    return scales;
  }

 private:
  static constexpr int kLowerPitch = kTile + 4;
  static constexpr int kUpperPitch = Rows + 4;

  // Memory rows are shuffled, 32 at a time, so that those which a warp reads together lie half the
  // banks apart.
  __device__ static constexpr int placeOf(int line) {
    return (line & ~31) | (line >> 1 & 1) | (line >> 3 & 2) | ((line << 2 ^ line) & 4) |
           (line << 1 & 24);
  }

  // Tiles and strips start on multiples of 4, so a shift depends only on the row within them.
  __device__ static int shiftOf(const Batch& one, int line) {
    return (reinterpret_cast<uintptr_t>(one.a) / sizeof(float) + line * (one.n & 3)) & 3;
  }

  template <bool Aligned>
  __device__ Fragment takeRows(const Batch& one, int row, int block) const {
    Fragment f;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int line = row + fragmentRow(r);
      const int shift = Aligned ? 0 : shiftOf(one, line);
      const float* const x =
          values_ + (placeOf(line) * kLowerPitch + fragmentColumn() + shift) + block * kBlock;
      f.setRow(r, Aligned ? *reinterpret_cast<const float4*>(x) : float4{x[0], x[1], x[2], x[3]});
    }
    return f;
  }

  __device__ Fragment takeTransposed(const Batch& one, int row, int block) const {
    Fragment f;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      const int line = fragmentColumn() + c;
      const float* const x =
          values_ + (placeOf(line) * kUpperPitch + shiftOf(one, line) + row + fragmentRow(0)) +
          placeOf(block * kBlock) * kUpperPitch;
      f.at(0, c) = x[0];
      f.at(1, c) = x[2];
    }
    return f;
  }

  float values_[kTile * kUpperPitch];  // Which is at least Rows * kLowerPitch.
  float rowScales_[Rows];
  float columnScales_[kTile];
};

}  // namespace batchlin::cuda
