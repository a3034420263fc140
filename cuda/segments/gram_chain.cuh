// Adds a chain of rows to a warp's tile, on tensor cores or in ordinary arithmetic.
//
// Rows go straight from global memory to the registers in which tensor cores want them: lane 4g + t
// brings chunk(g) of rows t, t + 4, t + 8 and t + 12 of each run. float32 is split into TF32 parts.
#pragma once

#include "cuda/segments/gram_tile.cuh"

namespace batchlin::cuda {

constexpr int kRowsPerLane = kSegmentRun / 4;

// Where the right operand comes from. For a square of one tile it is the left one, as that is or as
// it was before the weights.
enum class Right { Loaded, Same, Unweighted };

// A run, for 16 x 8 of the sums, is two steps of a tensor core.
__device__ __forceinline__ void multiplyRun(double (&sum)[4], const double (&upper)[4],
                                            const double (&lower)[4], const double (&right)[4]) {
#pragma unroll
  for (int r = 0; r < 4; r += 2) {
    addEightTerms(sum, {upper[r], lower[r], upper[r + 1], lower[r + 1]}, right[r], right[r + 1]);
  }
}

// These sums round toward zero, so they take the small terms first.
__device__ __forceinline__ void multiplyRun(float (&sum)[4], const float (&upper)[4],
                                            const float (&lower)[4], const float (&right)[4]) {
  constexpr auto kHi = &Tf32Parts::hi, kLo = &Tf32Parts::lo;
  Tf32Parts a[2][4], b[2][2];
#pragma unroll
  for (int r = 0; r < 4; ++r) {
    a[r / 2][r % 2 * 2] = Tf32Parts::of(upper[r]);
    a[r / 2][r % 2 * 2 + 1] = Tf32Parts::of(lower[r]);
    b[r / 2][r % 2] = Tf32Parts::of(right[r]);
  }
#pragma unroll
  for (int s = 0; s < 2; ++s) {
    addTf32Terms<kLo, kHi>(sum, a[s], b[s]);
    addTf32Terms<kHi, kLo>(sum, a[s], b[s]);
  }
#pragma unroll
  for (int s = 0; s < 2; ++s) addTf32Terms<kHi, kHi>(sum, a[s], b[s]);
}

// With `Sides` it also sums the left operand times the targets, in ordinary arithmetic.
template <class T, int X, int Y, bool Sides>
class GramChain {
  using Tile = GramTile<T, X, Y>;

  struct Run {
    Chunk<T, X> x[kRowsPerLane];
    Chunk<T, Y> y[kRowsPerLane];
    T weight, target;  // Of the row that has the lane's number.
  };

 public:
  __device__ GramChain(const SegmentParams& p, const TilePlace& place, int begin, int rows)
      : p_(p),
        place_(place),
        x_(static_cast<const T*>(p.x), p.width),
        y_(static_cast<const T*>(p.square ? p.x : p.other), p.otherWidth),
        begin_(begin),
        rows_(rows) {}

  // Says whether the sums can be trusted. TF32 parts lose Inf, and the digits of faint numbers.
  template <Right From>
  __device__ bool sumOnTensorCores(Tile& tile) {
    int index = indexAt(0);
    Run next;
#pragma unroll 1
    for (int first = -kSegmentRun; first < rows_; first += kSegmentRun) {
      Run run = next;
      const int ahead = first + kSegmentRun;
      if (ahead < rows_) {
        const int after = indexAt(ahead + kSegmentRun);
        fetch<From>(next, ahead, index);
        index = after;
      }
      if (first >= 0) add<From>(tile, run);
    }
    if constexpr (std::is_same_v<T, double>) return true;
    return __all_sync(kAllLanes, faintest_ >= keyOf(0x1p-113f) && tile.isFinite());
  }

  __device__ void sumPlainly(Tile& tile) const {
#pragma unroll 1
    for (int first = 0; first < rows_; first += kSegmentRun) {
      Tile run = {};
#pragma unroll 1
      for (int at = first; at < min(first + kSegmentRun, rows_); ++at) addRow(run, begin_ + at);
#pragma unroll
      for (int i = 0; i < 2 * X * Y; ++i) {
        tile.v[i / (X * Y)][i / Y % X][i % Y] += run.v[i / (X * Y)][i / Y % X][i % Y];
      }
#pragma unroll
      for (int a = 0; a < X; ++a) tile.sides[a] += run.sides[a];
    }
  }

 private:
  // In the order of the magnitudes, but with zero last.
  __device__ static uint32_t keyOf(float x) { return 2 * __float_as_uint(x) - 1; }

  // Each of the first lanes looks up one row of a run.
  __device__ int indexAt(int first) const {
    const int at = first + laneId() % kSegmentRun;
    return at >= rows_ ? 0 : p_.indices ? p_.indices[begin_ + at] : begin_ + at;
  }

  template <Right From>
  __device__ void fetch(Run& run, int first, int index) const {
    const int own = first + laneId() % kSegmentRun;
    const int row = own < rows_ ? p_.rowOf(index) : -1;
    if (own < rows_ && row < 0) *p_.fault = 1;
    if (From != Right::Same && p_.weights) {
      run.weight = own < rows_ ? static_cast<const T*>(p_.weights)[begin_ + own] : 0;
    }
    if (Sides) run.target = own < rows_ ? static_cast<const T*>(p_.targets)[begin_ + own] : 0;
#pragma unroll
    for (int r = 0; r < kRowsPerLane; ++r) {
      const int at = quadLane() + 4 * r, xRow = __shfl_sync(kAllLanes, row, at);
      run.x[r] = x_.load(xRow, Tile::firstRow(place_));
      if constexpr (From == Right::Loaded) {
        const int yRow = p_.square || xRow < 0 ? xRow : begin_ + first + at;
        run.y[r] = y_.load(yRow, place_.left + chunkOf(mmaRow()) * Y);
      }
    }
  }

  template <Right From>
  __device__ void add(Tile& tile, const Run& run) {
    T left[X + X % 2][kRowsPerLane] = {}, right[Y][kRowsPerLane];
#pragma unroll
    for (int r = 0; r < kRowsPerLane; ++r) {
      const bool weighs = From != Right::Same && p_.weights;
      const T weight = weighs ? __shfl_sync(kAllLanes, run.weight, quadLane() + 4 * r) : 1;
#pragma unroll
      for (int a = 0; a < X; ++a) watch(left[a][r] = run.x[r].v[a] * weight);
#pragma unroll
      for (int c = 0; c < Y; ++c) {
        right[c][r] = From == Right::Loaded ? run.y[r].v[c] : run.x[r].v[c];
        if (From != Right::Same) watch(right[c][r]);
      }
    }
    if constexpr (Sides) addSides(tile, left, run.target);
#pragma unroll
    for (int a = 0; a < X; a += 2) {
#pragma unroll
      for (int c = 0; c < Y; ++c) {
        if (From != Right::Loaded && c > a + 1) continue;
        T sum[4] = {};
        multiplyRun(sum, left[a], left[a + 1], right[c]);
#pragma unroll
        for (int i = 0; i < (X > 1 ? 4 : 2); ++i) tile.v[i % 2][a + i / 2][c] += sum[i];
      }
    }
  }

  __device__ static void addSides(Tile& tile, const T (*left)[kRowsPerLane], T ownTarget) {
    T sums[X] = {};
#pragma unroll
    for (int r = 0; r < kRowsPerLane; ++r) {
      const T target = __shfl_sync(kAllLanes, ownTarget, quadLane() + 4 * r);
#pragma unroll
      for (int a = 0; a < X; ++a) sums[a] = fma(left[a][r], target, sums[a]);
    }
#pragma unroll
    for (int a = 0; a < X; ++a) tile.sides[a] += sums[a];
  }

  __device__ void watch(T x) {
    if constexpr (std::is_same_v<T, float>) faintest_ = min(faintest_, keyOf(x));
  }

  __device__ void addRow(Tile& sums, int position) const {
    const int row = rowAt(p_, position);
    const T weight = p_.weights ? static_cast<const T*>(p_.weights)[position] : 1;
    const Chunk<T, X> x = x_.load(row, Tile::firstRow(place_));
    if (Sides && position % 4 == quadLane()) {
      const T target = static_cast<const T*>(p_.targets)[position];
#pragma unroll
      for (int a = 0; a < X; ++a) sums.sides[a] = fma(x.v[a] * weight, target, sums.sides[a]);
    }
#pragma unroll
    for (int patch = 0; patch < 2; ++patch) {
      const Chunk<T, Y> y = y_.load(p_.square ? row : position, Tile::firstColumn(place_, patch));
#pragma unroll
      for (int i = 0; i < X * Y; ++i) {
        T& sum = sums.v[patch][i / Y][i % Y];
        sum = fma(x.v[i / Y] * weight, y.v[i % Y], sum);
      }
    }
  }

  const SegmentParams& p_;
  const TilePlace place_;
  const ChunkedRows<const T, X> x_;
  const ChunkedRows<const T, Y> y_;
  const int begin_, rows_;
  uint32_t faintest_ = UINT32_MAX;
};

}  // namespace batchlin::cuda
