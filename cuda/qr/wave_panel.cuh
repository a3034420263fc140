// One warp turns its strip, under 16 heads, into a panel: see wave.h.
//
// The products with a column are taken before its length is known, so that one sum over lanes
// serves both. Those with the earlier columns, which would go to waste, are the Gram matrix that T
// needs.
#pragma once

#include "cuda/qr/numerics.cuh"
#include "cuda/qr/wave_strip.cuh"

namespace batchlin::cuda {

// Shared memory for the one warp of a block that is making a panel.
template <class T>
struct alignas(16) PanelScratch {
  // The pivot's column, in the order of the registers. Steps take turns, to need only one barrier.
  Quad<T> pivots[2][kBandSquares + 1][4];
  T gram[kBlock][kBlock];  // [k][j]: v(k) times column j, which is v(j) over its scale.
  T scales[kBlock];
  T negatedT[kBlock][kBlock];  // By columns.
};

template <class T, bool TensorCores>
class PanelMaker {
 public:
  __device__ PanelMaker(Square<T> (&squares)[kBandSquares], Square<T>& heads,
                        Panel<T, TensorCores>& panel, PanelScratch<T>& scratch)
      : squares_(squares), heads_(heads), panel_(panel), scratch_(scratch) {}

  // Clears the first `count` columns. The heads become rows of R, and the strip is used up.
  __device__ __forceinline__ void run(int count, int diagonal) {
    if (count < kBlock) clearNotes(count);
#pragma unroll 1
    for (int k = 0; k < count; k += 2) {
      clearColumn<0>(k);
      if (k + 1 < count) clearColumn<1>(k + 1);
    }
    __syncwarp();
    storeReflectors(diagonal);
    formT();
    __syncwarp();
    Square<T> t;
    t.forEach([&](T& x, int r, int c) {
      x = scratch_.negatedT[Square<T>::column(c)][Square<T>::row(r)];
    });
    panel_.squares.set(kBandSquares, t);
    heads_.forEach([&](T& x, int r, int c) {
      const int below = Square<T>::row(r) - Square<T>::column(c);
      if (Square<T>::column(c) < count && below >= 0) x = below == 0 ? betas_[c] : 0;
    });
  }

 private:
  __device__ static constexpr int placeOf(int r) { return r % 2 * 2 + r / 2; }

  __device__ __forceinline__ void clearNotes(int first) {
    const int lane = laneId();
    if (lane >= kBlock) return;
    if (lane >= first) scratch_.scales[lane] = panel_.taus[lane] = 0;
#pragma unroll 1
    for (int k = first; k < kBlock; ++k) scratch_.gram[k][lane] = 0;
  }

  // C is k % 2.
  template <int C>
  __device__ __forceinline__ void clearColumn(int k) {
    const bool holdsPivot = mmaRow() == k / 2;
    Quad<T> x[kBandSquares + 1];
    sharePivot<C>(holdsPivot, x);
    T* const top = x[kBandSquares].at;
#pragma unroll
    for (int r = 0; r < 4; ++r) top[placeOf(r)] = Square<T>::row(r) > k ? top[placeOf(r)] : 0;

    T sums[2], pivotRow[2];
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      pivotRow[c] = __shfl_sync(kAllLanes, k & 2 ? heads_.at(2 + C, c) : heads_.at(C, c), k / 4, 4);
      sums[c] = productWith(x, c);
    }
    const auto h = Householder<T>::of(__shfl_sync(kAllLanes, pivotRow[C], k / 2 * 4),
                                      __shfl_sync(kAllLanes, sums[C], k / 2 * 4));
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      sums[c] = fma(h.scale, sums[c], pivotRow[c]);
      const T weight = Square<T>::column(c) > k ? h.tau * sums[c] : 0, scaled = h.scale * weight;
#pragma unroll
      for (int i = 0; i < 4 * kBandSquares; ++i) {
        T& element = squares_[i / 4].at(i % 4, c);
        element = fma(-x[i / 4].at[placeOf(i % 4)], scaled, element);
      }
#pragma unroll
      for (int r = 0; r < 4; ++r) {
        T& element = heads_.at(r, c);
        element =
            Square<T>::row(r) == k ? element - weight : fma(-top[placeOf(r)], scaled, element);
      }
    }
    if (quadLane() == 0)
      reinterpret_cast<Pair<T>*>(scratch_.gram[k])[mmaRow()] = {sums[0], sums[1]};
    if (laneId() == 0) scratch_.scales[k] = h.scale, panel_.taus[k] = signedTau(h);
    if (holdsPivot) betas_[C] = h.beta;
  }

  template <int C>
  __device__ __forceinline__ void sharePivot(bool holds, Quad<T> (&x)[kBandSquares + 1]) {
    if (holds) {
#pragma unroll
      for (int i = 0; i <= kBandSquares; ++i) {
        const Square<T>& from = squareOrHeads(i);
        scratch_.pivots[C][i][quadLane()] = {from.at(0, C), from.at(2, C), from.at(1, C),
                                             from.at(3, C)};
      }
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i <= kBandSquares; ++i) x[i] = scratch_.pivots[C][i][quadLane()];
  }

  __device__ __forceinline__ const Square<T>& squareOrHeads(int i) const {
    return i < kBandSquares ? squares_[i % kBandSquares] : heads_;
  }

  __device__ __forceinline__ T productWith(const Quad<T> (&x)[kBandSquares + 1], int c) const {
    T sums[2] = {};
#pragma unroll
    for (int i = 0; i < 4 * (kBandSquares + 1); ++i) {
      sums[i % 2] =
          fma(x[i / 4].at[placeOf(i % 4)], squareOrHeads(i / 4).at(i % 4, c), sums[i % 2]);
    }
    T sum = sums[0] + sums[1];
    sum += __shfl_xor_sync(kAllLanes, sum, 1);
    return sum + __shfl_xor_sync(kAllLanes, sum, 2);
  }

  // A column that was not cleared may be one of B's, and NaN.
  __device__ __forceinline__ void storeReflectors(int diagonal) {
    const T scales[2] = {scratch_.scales[Square<T>::column(0)],
                         scratch_.scales[Square<T>::column(1)]};
    const auto toUnit = [&](Square<T> x) {
      x.forEach(
          [&](T& element, int, int c) { element = scales[c] == 0 ? 0 : element * scales[c]; });
      return x;
    };
#pragma unroll
    for (int i = 0; i < kBandSquares; ++i) panel_.squares.set(i, toUnit(squares_[i]));
    if (diagonal < 0) return;
    Square<T> v = toUnit(heads_);
    v.forEach([](T& x, int r, int c) {
      if (Square<T>::row(r) <= Square<T>::column(c)) x = Square<T>::row(r) == Square<T>::column(c);
    });
    panel_.squares.set(diagonal, v);
  }

  // A lane to a row. T's column k is -tau(k) times its earlier columns times their v's products
  // with v(k).
  __device__ __forceinline__ void formT() {
    const int row = laneId();
    if (row >= kBlock) return;
    T scaled[kBlock];
#pragma unroll
    for (int k = 0; k < kBlock; ++k) {
      T sum = 0;
#pragma unroll
      for (int j = 0; j < k; ++j) sum = fma(scaled[j], scratch_.gram[k][j], sum);
      const T tau = fabs(panel_.taus[k]), negated = tau * sum;
      scaled[k] = (k == row ? tau : -negated) * scratch_.scales[k];
      scratch_.negatedT[k][row] = negated;
    }
  }

  Square<T> (&squares_)[kBandSquares];
  Square<T>& heads_;
  Panel<T, TensorCores>& panel_;
  PanelScratch<T>& scratch_;
  T betas_[2] = {};
};

}  // namespace batchlin::cuda
