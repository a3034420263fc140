// A batch of products, as matmul and linear describe it to the drivers and the kernels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "native/core/product.h"
#include "native/cpu/runtime/half.h"

namespace batchlin::cpu {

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
};

// out = alpha * left * transpose(right) + beta * residual
struct Product {
  int64_t m, n, k;
  Factor left, right;  // [m][k] and [n][k]
  View residual;       // [m][n]
  void* out;
  Dtype dtype;  // Of out.
  int64_t outRowStride, outColumnStride;
  double alpha = 1, beta = 1;

  Product transposed() const {
    return {n,
            m,
            k,
            right,
            left,
            residual.transposed(),
            out,
            dtype,
            outColumnStride,
            outRowStride,
            alpha,
            beta};
  }
};

// Walks through the members of a batch without a division for each.
class Members {
 public:
  Members(const MatmulParams& params, int64_t first) : params_(params) {
    for (int axis = params.batchRank - 1; first > 0; --axis) {
      move(axis, first % params.batchSizes[axis]);
      first /= params.batchSizes[axis];
    }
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
