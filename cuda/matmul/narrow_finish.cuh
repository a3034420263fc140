// The end of a tile on the tensor-core route: its scales are undone, range.cuh judges it, and it is
// either stored or marked for the plain kernel.
#pragma once

#include "cuda/matmul/portions.h"
#include "cuda/matmul/range.cuh"
#include "cuda/product/packed_product.cuh"

namespace batchlin::cuda {

struct OutputTile {
  int64_t index;  // Of the member, in its group.
  int64_t row, column;

  __device__ explicit OutputTile(const NarrowJob& job) {
    const unsigned down = job.a.tiles(), across = job.b.tiles();
    const unsigned number = job.firstTile + blockIdx.x;
    const unsigned within = number % (down * across);
    const unsigned top = within / across / kBandTiles * kBandTiles;
    const unsigned height = min(down - top, unsigned{kBandTiles});
    index = number / (down * across);
    row = top + (within - top * across) % height;
    column = (within - top * across) / height;
  }

  // A symmetric product's upper triangle is the mirror of its lower.
  __device__ bool isMirrored(const MatmulParams& p) const { return p.symmetric && column > row; }

  __device__ const RowRange* ranges(const NarrowOperand& operand, int64_t tile) const {
    return operand.ranges + operand.tileIndex(index, tile) * kTile;
  }
  __device__ const std::byte* values(const NarrowJob& job, const NarrowOperand& operand,
                                     int64_t tile) const {
    return operand.values + operand.tileIndex(index, tile) * job.tileRowBytes();
  }
};

__device__ __forceinline__ void storeBare(const MatmulParams& p, float* out, const Strip& c,
                                          int64_t top, int64_t left) {
  const bool aligned = p.n % 4 == 0 && reinterpret_cast<uintptr_t>(out) % 16 == 0;
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int64_t row = top + fragmentRow(r);
    float* const to = out + row * p.n + left;
    const int columns = row < p.m ? min(p.n - left, int64_t{kTile}) : 0;
    if (aligned) {
#pragma unroll
      for (int block = 0; block < kStrips; ++block) {
        if (block * kBlock < columns)
          __stwb(reinterpret_cast<float4*>(to + block * kBlock), c[block].row(r));
      }
    } else {
#pragma unroll
      for (int i = 0; i < 4 * kStrips; ++i) {
        const int at = i / 4 * kBlock + i % 4;
        if (at < columns) to[at] = c[i / 4].at(r, i % 4);
      }
    }
  }
}

// A symmetric product stores what lies in the lower triangle, and its mirror. The strip's blocks
// take turns to be its first, which keeps the code short.
__device__ __forceinline__ void storeThroughEpilogue(const MatmulParams& p,
                                                     const Epilogue& epilogue, Strip& c,
                                                     int64_t top, int64_t left) {
#pragma unroll 1
  for (int block = 0; block < kStrips; ++block, left += kBlock) {
    if (p.symmetric) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int64_t row = top + fragmentRow(i / 4), column = left + i % 4;
        if (column <= row) epilogue.store(row, column, c[0].at(i / 4, i % 4));
        if (column < row) epilogue.store(column, row, c[0].at(i / 4, i % 4));
      }
    } else {
      epilogue.storeFour(top + fragmentRow(0), left, c[0].row(0));
      epilogue.storeFour(top + fragmentRow(1), left, c[0].row(1));
    }
#pragma unroll
    for (int next = 1; next < kStrips; ++next) c[next - 1] = c[next];
  }
}

// Scales a strip back, if its rows and columns together show that every element is accurate and
// far from the ends of the range. Says whether it did.
__device__ __forceinline__ bool unscaleAtOnce(Strip& c, const RowRange* rows,
                                              const RowRange* columns, int k) {
  constexpr int kMostExponent = 60;
  const auto isOrdinary = [](const RowRange& range) {
    return isScalable(range) && abs(exponentOf(range)) <= kMostExponent;
  };
  const RowRange row = rows[laneId() % kBlock];
  RowRange worstRow{0, row.largest != 0 ? row.solid : k, row.faint}, worstColumn{0, k, 0};
  bool ordinary = isOrdinary(row);
  float factors[kTile / kWarpSize];
#pragma unroll
  for (int i = 0; i < kTile / kWarpSize; ++i) {
    const RowRange column = columns[i * kWarpSize + laneId()];
    ordinary &= isOrdinary(column);
    // A row of zeros, such as pads a tile, has exact products.
    if (column.largest != 0) worstColumn.solid = min(worstColumn.solid, column.solid);
    worstColumn.faint = max(worstColumn.faint, column.faint);
    factors[i] = __int_as_float((127 - exponentOf(column)) << 23);
  }
  const auto ofAll = [](const RowRange& own) {
    return RowRange{0, __reduce_min_sync(kAllLanes, own.solid),
                    __reduce_max_sync(kAllLanes, own.faint)};
  };
  const bool accurate = isAccurate(ofAll(worstRow), ofAll(worstColumn), k, 0);
  if (!__all_sync(kAllLanes, ordinary && accurate)) return false;

  const float ofRow = __int_as_float((127 - exponentOf(row)) << 23);
  const float2 ofRows{__shfl_sync(kAllLanes, ofRow, fragmentRow(0)),
                      __shfl_sync(kAllLanes, ofRow, fragmentRow(1))};
#pragma unroll
  for (int block = 0; block < kStrips; ++block) {
    const auto ofColumn = [&](int i) {
      return __shfl_sync(kAllLanes, factors[block / 2], block % 2 * kBlock + fragmentColumn() + i);
    };
    c[block].scaleRows(ofRows);
    c[block].scaleColumns({ofColumn(0), ofColumn(1), ofColumn(2), ofColumn(3)});
  }
  return true;
}

// The same element by element. Says whether any is in doubt.
__device__ __forceinline__ bool unscaleEach(Strip& c, const RowRange* ofRows,
                                            const RowRange* ofColumns, int k, bool judges) {
  const RowRange rows[2] = {ofRows[fragmentRow(0)], ofRows[fragmentRow(1)]};
  bool doubtful = !isScalable(rows[0]) || !isScalable(rows[1]);
#pragma unroll
  for (int i = 0; i < 4 * kStrips; ++i) {
    const RowRange column = ofColumns[fragmentColumn() + i / 4 * kBlock + i % 4];
    doubtful |= !isScalable(column);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float& x = c[i / 4].at(r, i % 4);
      const bool empty = rows[r].largest == 0 || column.largest == 0;
      doubtful |= judges && !empty && !isAccurate(rows[r], column, k, x);
      // In two halves, each of which is a float, and neither of which overshoots.
      const int exponent = -exponentOf(rows[r]) - exponentOf(column);
      x = x * __int_as_float((127 + exponent / 2) << 23) *
          __int_as_float((127 + exponent - exponent / 2) << 23);
    }
  }
  return doubtful;
}

// Eight warps call this, each with its strip of the scaled product.
__device__ __forceinline__ void finishTile(const MatmulParams& p, const NarrowJob& job,
                                           const OutputTile& tile, int strip, Strip& c) {
  const RowRange* const rows = tile.ranges(job.a, tile.row) + strip * kBlock;
  const RowRange* const columns = tile.ranges(job.b, tile.column);
  const int64_t top = tile.row * kTile + strip * kBlock;
  const int64_t left = tile.column * kTile + fragmentColumn();
  const bool doubtful = !unscaleAtOnce(c, rows, columns, p.k) &&
                        unscaleEach(c, rows, columns, p.k, job.parts == kSplit);

  const bool redo = NamedBarrier<1>::any(kStrips, doubtful);
  if (threadIdx.x == 0) {
    int* const ofMember = job.redo + tile.index * job.a.tiles() * job.b.tiles();
    ofMember[tile.row * job.b.tiles() + tile.column] = redo;
    if (p.symmetric) ofMember[tile.column * job.b.tiles() + tile.row] = redo;
  }
  if (redo) return;
  const int64_t member = job.members.first + tile.index;
  if (!p.symmetric && Epilogue::changesNothing(p) && p.dtype == Dtype::Float32) {
    return storeBare(p, static_cast<float*>(p.out) + member * p.m * p.n, c, top, left);
  }
  storeThroughEpilogue(p, Epilogue(p, member), c, top, left);
}

}  // namespace batchlin::cuda
