// QR of short matrices: a few lanes to a matrix, each with two whole columns in its registers, and
// Q in the same launch.
//
// No sum crosses a lane. Each step writes its row of R and moves the other rows up by one, which
// costs nothing in the update. So the pivot is always first, and the loops shorten as rows leave.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/qr/numerics.cuh"
#include "cuda/qr/packet.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {

constexpr int kQrWarps = 2;

// How a warp is shared: `teams` matrices of `lanes` lanes, which each have `lines` of shared
// memory.
struct WarpShape {
  Divisor lanes;
  int teams, lines;
};

// A pivot's column. Its odd count of words keeps the teams in different banks.
template <class T, int Height>
struct PivotLine {
  Packet<T> words[Height / kWordOf<T>];
  T tau, scale;

  __device__ T at(int i) const { return words[i / kWordOf<T>].at[i % kWordOf<T>]; }
};

template <class T, int Height>
class WarpFactoriser {
  using Line = PivotLine<T, Height>;
  // Loops shorten by this many rows at a time.
  static constexpr int kStride = Height > 32 ? 8 : 4;

 public:
  __device__ WarpFactoriser(const FactorStep<T>& step, const WarpShape& shape, Line* lines)
      : step_(step), shape_(shape), m_(step.source.runs.rows) {
    const auto [team, place] = shape.lanes.divide(laneId());
    const int warp = threadIdx.x / kWarpSize;
    item_ = (blockIdx.x * kQrWarps + warp) * shape.teams + team;
    const bool isActive = team < shape.teams && item_ < step.items;
    firstLane_ = laneId() - place;
    column_ = isActive ? 2 * place : kNoColumn;
    lines_ = lines + warp * shape.lines * shape.teams + min(team, shape.teams - 1);
  }

  __device__ __forceinline__ void load() {
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      auto [at, stride] = step_.source.column(item_, column_ + c);
      const int rows = column_ + c < step_.source.columns ? m_ : 0;
#pragma unroll
      for (int i = 0; i < Height; ++i, at += stride) a_[c][i] = i < rows ? *at : 0;
    }
  }

  __device__ __forceinline__ void scale() {
    unsigned sizes[2] = {};
    bool isSpoilt = false;
#pragma unroll
    for (int c = 0; c < 2; ++c) {
#pragma unroll
      for (int i = 0; i < Height; ++i) sizes[c] = max(sizes[c], magnitudeOf(a_[c][i]));
      isSpoilt |= !ColumnScale<T>(sizes[c]).isFinite() && column_ + c < step_.source.n;
    }
    isSpoilt = __ballot_sync(kAllLanes, isSpoilt) >> firstLane_
                                                         << (kWarpSize - shape_.lanes.value());
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      const ColumnScale<T> scale(isSpoilt ? magnitudeOf(notANumber<T>()) : sizes[c]);
      const T forward = scale.forward();
#pragma unroll
      for (int i = 0; i < Height; ++i) a_[c][i] *= forward;
      back_[c] = scale.back(step_.exponents != nullptr);
      if (step_.exponents && column_ + c < step_.source.columns) {
        step_.exponentOf(item_, column_ + c) = -scale.exponent();
      }
    }
  }

  __device__ __forceinline__ void factor() {
    r_ = step_.rOf(item_) + column_;
    factorFrom<Height>(0);
#pragma unroll 1
    for (int k = step_.count; k < step_.rRows; ++k) storeRow(0, 0);
  }

  // The last reflector first. Each step brings in a row of the identity, with the sign of R's.
  __device__ __forceinline__ void formQ(T* q) {
#pragma unroll
    for (int i = 0; i < 2 * Height; ++i) a_[i % 2][i / 2] = step_.count + i / 2 == column_ + i % 2;
    __syncwarp();
    reflectFrom<kStride>(step_.count - 1);
    const int columns = step_.rRows;
    T* to = q + int64_t{item_} * m_ * columns + column_;
#pragma unroll
    for (int i = 0; i < Height; ++i, to += columns) {
      if (i < m_) storePair(to, a_[0][i], a_[1][i], columns - column_);
    }
  }

 private:
  static constexpr int kNoColumn = 4 * kWarpSize;

  template <int Rows>
  __device__ __forceinline__ void factorFrom(int k) {
#pragma unroll 1
    for (const int end = min(step_.count, m_ - Rows + kStride); k < end; k += 2) {
      clearColumn<Rows, 0>(k);
      if (k + 1 == step_.count) return;
      clearColumn<Rows, 1>(k + 1);
    }
    if constexpr (Rows > kStride) factorFrom<Rows - kStride>(k);
  }

  // C is k % 2.
  template <int Rows, int C>
  __device__ __forceinline__ void clearColumn(int k) {
    const bool holdsPivot = column_ + C == k;
    Line& line = lines_[(shape_.lines > 2 ? k : C) * shape_.teams];
    if (holdsPivot) {
#pragma unroll
      for (int i = 0; i < Rows; i += kWordOf<T>) {
        Packet<T> word;
#pragma unroll
        for (int e = 0; e < kWordOf<T>; ++e) word.at[e] = a_[C][i + e];
        line.words[i / kWordOf<T>] = word;
      }
    }
    __syncwarp();
    const auto x = read<Rows>(line);
    T sums[2], row[2];
#pragma unroll
    for (int c = 0; c < 2; ++c) sums[c] = productBelow<Rows, 0>(x, c);
    const auto h = Householder<T>::of(x.at(0), __shfl_sync(kAllLanes, sums[C], firstLane_ + k / 2));
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      const T weight = h.tau * fma(h.scale, sums[c], a_[c][0]), scaled = h.scale * weight;
      row[c] = column_ + c > k ? a_[c][0] - weight : c == C && holdsPivot ? h.beta : 0;
#pragma unroll
      for (int i = 1; i < Rows; ++i) a_[c][i - 1] = fma(-x.at(i), scaled, a_[c][i]);
      a_[c][Rows - 1] = 0;
    }
    if (holdsPivot) line.tau = signedTau(h), line.scale = h.scale;
    // Adding 0 leaves no negative zeros.
    const T sign = copysign(T{1}, h.beta);
    storeRow(fma(sign, row[0], T{0}), fma(sign, row[1], T{0}));
  }

  template <int Rows>
  __device__ __forceinline__ void reflectFrom(int k) {
#pragma unroll 1
    for (const int last = max(m_ - Rows, 0); k >= last; --k) {
      const Line& line = lines_[k * shape_.teams];
      const auto x = read<Rows>(line);
      const T tau = line.tau, scale = line.scale;
#pragma unroll
      for (int c = 0; c < 2; ++c) {
        const T top = column_ + c == k ? copysign(T{1}, tau) : 0;
        const T weight = fabs(tau) * fma(scale, productBelow<Rows, 1>(x, c), top);
#pragma unroll
        for (int i = Rows - 1; i > 0; --i) a_[c][i] = fma(-x.at(i), scale * weight, a_[c][i - 1]);
        a_[c][0] = top - weight;
      }
    }
    if constexpr (Rows < Height) reflectFrom<Rows + kStride>(k);
  }

  template <int Rows>
  __device__ __forceinline__ static PivotLine<T, Rows> read(const Line& line) {
    PivotLine<T, Rows> x;
#pragma unroll
    for (int i = 0; i < Rows / kWordOf<T>; ++i) x.words[i] = line.words[i];
    return x;
  }

  // Of the rows under the pivot's, which in column c are `Raised` places higher.
  template <int Rows, int Raised>
  __device__ __forceinline__ T productBelow(const PivotLine<T, Rows>& x, int c) const {
    T sums[2] = {};
#pragma unroll
    for (int i = 1; i < Rows; ++i) sums[i % 2] = fma(x.at(i), a_[c][i - Raised], sums[i % 2]);
    return sums[0] + sums[1];
  }

  __device__ __forceinline__ void storeRow(T first, T second) {
    const int columns = step_.source.columns;
    storePair(r_, first * back_[0], second * back_[1], columns - column_);
    r_ += columns;
  }

  const FactorStep<T>& step_;
  const WarpShape& shape_;
  const int m_;
  int item_, firstLane_, column_;
  Line* lines_;
  T* r_;
  T a_[2][Height], back_[2];
};

template <class T, int Height>
__global__ void __launch_bounds__(kQrWarps* kWarpSize, Height * sizeof(T) > 128 ? 4 : 8)
    factorWarpKernel(const __grid_constant__ FactorStep<T> step,
                     const __grid_constant__ WarpShape shape, T* q) {
  extern __shared__ __align__(16) std::byte warpShared[];
  WarpFactoriser<T, Height> matrix(step, shape,
                                   reinterpret_cast<PivotLine<T, Height>*>(warpShared));
  awaitEarlierKernels();
  matrix.load();
  matrix.scale();
  matrix.factor();
  if (q) matrix.formQ(q);
}

template <class T, int Height = 16>
void factorInWarpsOf(const Context& context, const FactorStep<T>& step, T* q) {
  if constexpr (Height < kMostWarpRows<T>) {
    if (step.source.runs.rows > Height) return factorInWarpsOf<T, 2 * Height>(context, step, q);
  }
  const int64_t lanes = ceilDiv(std::max(step.source.columns, q ? step.rRows : 0), 2);
  requirePlan(step.source.runs.rows <= Height && lanes <= kWarpSize,
              "the matrix does not fit a warp");
  const WarpShape shape{Divisor(lanes), static_cast<int>(kWarpSize / lanes),
                        q ? std::max(step.count, 2) : 2};
  const size_t bytes = kQrWarps * shape.teams * shape.lines * sizeof(PivotLine<T, Height>);
  launch<factorWarpKernel<T, Height>>(
      context, {ceilDiv(step.items, kQrWarps * shape.teams), kQrWarps * kWarpSize, bytes}, step,
      shape, q);
}

template <class T>
void factorInWarps(const Context& context, const FactorStep<T>& step, T* q) {
  factorInWarpsOf(context, step, q);
}

}  // namespace batchlin::cuda
