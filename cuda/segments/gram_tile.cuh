// A warp's tile of a sum of outer products, in registers, and its way to memory.
//
// The tile has 8 X rows and 8 Y columns, cut into eight chunks each way. Lane 4g + t holds the two
// patches where chunk(g) of the rows meets chunk(2t) and chunk(2t + 1) of the columns. That is how
// tensor cores leave their sums if lane 4g + t brings chunk(g) of an operand's row, in one load.
#pragma once

#include "cuda/product/mma_tile.cuh"
#include "cuda/segments/pieces.cuh"

namespace batchlin::cuda {

// This order puts the first patches of four lanes side by side, so they store whole sectors.
__device__ __forceinline__ int chunkOf(int g) { return g / 2 + g % 2 * 4; }

struct TilePlace {
  int top, left;
  bool diagonal;  // Of a square, so that its rows and columns are the same.
};

template <class T, int X, int Y>
struct GramTile {
  T v[2][X][Y];
  // Of the normal equations, for the lane's chunk of the rows. Four lanes share each one's terms.
  T sides[X];

  // On the diagonal only the lower triangle of each patch is needed. The rest lies in the patch
  // across the diagonal, as does the patch's own diagonal for those above it.
  __device__ void symmetrise() {
    const int g = mmaRow();
#pragma unroll
    for (int a = 0; a < X; ++a) {
#pragma unroll
      for (int c = 0; c <= a; ++c) {
        // A lane and its partner each want the patch that the other wants of them.
        const bool odd = g % 2;
        const int near = 2 * quadLane() + odd, far = near ^ 1;
        const T one = __shfl_sync(kAllLanes, odd ? v[1][a][c] : v[0][a][c], 4 * near + g / 2);
        const T two = __shfl_sync(kAllLanes, odd ? v[0][a][c] : v[1][a][c], 4 * far + g / 2);
        const T first = odd ? two : one, second = odd ? one : two;
        v[0][c][a] = c < a || g < 2 * quadLane() ? first : v[0][c][a];
        v[1][c][a] = c < a || g < 2 * quadLane() + 1 ? second : v[1][c][a];
      }
    }
  }

  __device__ void addToDiagonal(T amount) {
#pragma unroll
    for (int i = 0; i < 2 * X; ++i) {
      v[i % 2][i / 2][i / 2] += mmaRow() == 2 * quadLane() + i % 2 ? amount : 0;
    }
  }

  __device__ void storeSides(const SegmentParams& p, T* out, const TilePlace& place,
                             bool adds) const {
    const ChunkedRows<T, X> row(out, p.width);
    Chunk<T, X> sums = row.load(adds && quadLane() == 0 ? 0 : -1, firstRow(place));
#pragma unroll
    for (int a = 0; a < X; ++a) {
      const T half = sides[a] + __shfl_xor_sync(kAllLanes, sides[a], 1);
      sums.v[a] += half + __shfl_xor_sync(kAllLanes, half, 2);
    }
    if (quadLane() == 0) row.store(0, firstRow(place), sums);
  }

  __device__ void addStored(const SegmentParams& p, T* out, const TilePlace& place) {
    const ChunkedRows<T, Y> rows(out, p.otherWidth);
#pragma unroll
    for (int i = 0; i < 2 * X; ++i) {
      const int row = firstRow(place) + i / 2;
      const Chunk<T, Y> old = rows.load(row < p.width ? row : -1, firstColumn(place, i % 2));
#pragma unroll
      for (int c = 0; c < Y; ++c) v[i % 2][i / 2][c] += old.v[c];
    }
  }

  __device__ void store(const SegmentParams& p, T* out, const TilePlace& place) const {
    const ChunkedRows<T, Y> rows(out, p.otherWidth);
#pragma unroll
    for (int i = 0; i < 2 * X; ++i) {
      Chunk<T, Y> line;
#pragma unroll
      for (int c = 0; c < Y; ++c) line.v[c] = v[i % 2][i / 2][c];
      const int row = firstRow(place) + i / 2;
      if (row < p.width) rows.store(row, firstColumn(place, i % 2), line);
    }
  }

  __device__ void storeTransposed(const SegmentParams& p, T* out, const TilePlace& place) const {
    const ChunkedRows<T, X> rows(out, p.width);
#pragma unroll
    for (int i = 0; i < 2 * Y; ++i) {
      Chunk<T, X> line;
#pragma unroll
      for (int a = 0; a < X; ++a) line.v[a] = v[i / Y][a][i % Y];
      rows.store(firstColumn(place, i / Y) + i % Y, firstRow(place), line);
    }
  }

  __device__ bool isFinite() const {
    T flaw = 0;
#pragma unroll
    for (int i = 0; i < 2 * X * Y; ++i) flaw = fma(v[i / (X * Y)][i / Y % X][i % Y], T{0}, flaw);
    return flaw == 0;
  }

  __device__ static int firstRow(const TilePlace& place) {
    return place.top + chunkOf(mmaRow()) * X;
  }
  __device__ static int firstColumn(const TilePlace& place, int patch) {
    return place.left + chunkOf(2 * quadLane() + patch) * Y;
  }
};

}  // namespace batchlin::cuda
