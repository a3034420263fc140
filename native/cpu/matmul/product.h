// A batch of products, as matmul and linear describe it to the drivers and the kernels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "native/core/product.h"
#include "native/core/strided.h"
#include "native/cpu/kernels/lookahead.h"
#include "native/cpu/runtime/half.h"

namespace batchlin::cpu {

// With this many rows or fewer, the right factor is used too little to pay for packing it.
constexpr int kFewRows = 8;

// One matrix. Strides count elements.
struct View {
  const void* data = nullptr;  // Null for an operand that is left out.
  Dtype dtype = Dtype::Float32;
  int64_t rowStride = 0, columnStride = 0;

  View transposed() const { return {data, dtype, columnStride, rowStride}; }
  View advanced(int64_t elements) const {
    if (!data) return *this;
    const int64_t bytes = elements * static_cast<int64_t>(sizeOf(dtype));
    return {static_cast<const std::byte*>(data) + bytes, dtype, rowStride, columnStride};
  }
  const void* at(int64_t row, int64_t column) const {
    return advanced(row * rowStride + column * columnStride).data;
  }
  void addTo(Lookahead& ahead, int64_t top, int64_t left, int64_t rows, int64_t columns) const {
    if (data && rows > 0)
      ahead.add(at(top, left), sizeOf(dtype), rows, rowStride, columns, columnStride);
  }
  // Of float32 or float16.
  float asFloat(int64_t row, int64_t column) const {
    const int64_t index = row * rowStride + column * columnStride;
    return dtype == Dtype::Float16 ? fromHalf(static_cast<const uint16_t*>(data)[index])
                                   : static_cast<const float*>(data)[index];
  }
};

inline View viewOf(const Matrices& matrices) {
  return {matrices.data, matrices.dtype, matrices.rowStride, matrices.columnStride};
}

// One side of a product: act(gate) . values.
struct Factor {
  View values, gate = {};
  Activation activation = Activation::Silu;
  const WeightsShape* blocks = nullptr;  // If given, values.data holds such quantised weights.

  Factor transposed() const { return {values.transposed(), gate.transposed(), activation}; }

  // Whether its elements lie in memory as numbers of this type.
  bool isPlain(Dtype type) const { return values.dtype == type && !gate.data && !blocks; }
  // Whether, as a left factor, it is as quick to read where it lies as to pack.
  bool isReadInPlace(Dtype type) const {
    constexpr size_t kLongestStepBytes = 512;
    return isPlain(type) && values.columnStride * sizeOf(type) <= kLongestStepBytes;
  }
};

// What is summed over k, for a row of each factor.
enum class Term { Product, SquaredDifference };

// out = alpha * left * transpose(right) + beta * residual
struct Product {
  int64_t m, n, k;
  Factor left, right;  // [m][k] and [n][k]
  View residual;       // [m][n]
  void* out;
  Dtype dtype;  // Of out.
  int64_t outRowStride, outColumnStride;
  double alpha = 1, beta = 1;
  Term term = Term::Product;
  bool symmetric = false;  // The two factors hold the same values.

  Dtype sumType() const { return dtype == Dtype::Float64 ? dtype : Dtype::Float32; }
  View output() const { return {out, dtype, outRowStride, outColumnStride}; }

  // Whether a tile of sums can be finished in its own type, and written straight to the output.
  bool isStoredInPlace() const {
    if (dtype != sumType() || outColumnStride != 1) return false;
    if (dtype == Dtype::Float32 && (exceedsFloat32(alpha) || exceedsFloat32(beta))) return false;
    return !residual.data || (residual.dtype == dtype && residual.columnStride == 1);
  }

  Product transposed() const {
    Product other = *this;
    std::swap(other.m, other.n);
    std::swap(other.left, other.right);
    std::swap(other.outRowStride, other.outColumnStride);
    other.residual = residual.transposed();
    return other;
  }
};

// Vectors run along the right factor's rows, so a thin side belongs on the left. Short sums are the
// exception: they cost less than a transposed output does.
inline Product thinSideLeft(const Product& p) {
  constexpr int64_t kShortSum = 32;
  const bool fillsLanes = 2 * p.n > kFewRows && p.k <= kShortSum;
  return p.n <= kFewRows && p.n < p.m && !fillsLanes ? p.transposed() : p;
}

// Walks through the members of a batch without a division for each.
class Members {
 public:
  Members(const MatmulParams& params, int64_t first) : params_(params) {
    for (int axis = params.batchRank - 1; axis > 0; --axis) {
      move(axis, first % params.batchSizes[axis]);
      first /= params.batchSizes[axis];
    }
    move(0, first);
  }

  void next() {
    for (int axis = params_.batchRank - 1; axis >= 0; --axis) {
      if (index_[axis] + 1 < params_.batchSizes[axis]) return move(axis, 1);
      move(axis, -index_[axis]);
    }
  }

  Factor left() const {
    return {viewOf(params_.a).advanced(a_), viewOf(params_.gate).advanced(gate_),
            params_.activation};
  }
  Factor right() const { return {viewOf(params_.b).advanced(b_)}; }
  View residual() const { return viewOf(params_.residual).advanced(residual_); }

 private:
  void move(int axis, int64_t steps) {
    index_[axis] += steps;
    a_ += steps * params_.a.batchStrides[axis];
    gate_ += steps * params_.gate.batchStrides[axis];
    b_ += steps * params_.b.batchStrides[axis];
    residual_ += steps * params_.residual.batchStrides[axis];
  }

  const MatmulParams& params_;
  int64_t index_[kMostBatchAxes] = {};
  int64_t a_ = 0, gate_ = 0, b_ = 0, residual_ = 0;
};

}  // namespace batchlin::cpu
