// Reads the operands of a product, of any float type and strides, with the gate applied.
#pragma once

#include <cuda_fp16.h>

#include "cuda/common/fragment.cuh"
#include "native/core/product.h"

namespace batchlin::cuda {

template <class T>
__device__ __forceinline__ T loadAs(const void* data, Dtype dtype, int64_t index) {
  if (dtype == Dtype::Float16) return __half2float(static_cast<const __half*>(data)[index]);
  if (sizeof(T) == 4 || dtype == Dtype::Float32) return static_cast<const float*>(data)[index];
  return static_cast<const double*>(data)[index];
}

template <class T>
__device__ __forceinline__ void storeAs(void* data, Dtype dtype, int64_t index, T x) {
  if (sizeof(T) == 4 && dtype == Dtype::Float16) {
    static_cast<__half*>(data)[index] = __float2half_rn(x);
  } else {
    static_cast<T*>(data)[index] = x;
  }
}

// Stores the first `count`, or all four, as float32 or float16.
__device__ __forceinline__ void storeFourAs(void* data, Dtype dtype, int64_t index,
                                            const float (&x)[4], int64_t count) {
  std::byte* const to = static_cast<std::byte*>(data) + index * sizeOf(dtype);
  if (count < 4 || (reinterpret_cast<uintptr_t>(to) & (4 * sizeOf(dtype) - 1)) != 0) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i < count) storeAs(to, dtype, i, x[i]);
    }
  } else if (dtype == Dtype::Float32) {
    *reinterpret_cast<float4*>(to) = {x[0], x[1], x[2], x[3]};
  } else {
    *reinterpret_cast<uint2*>(to) = {bitCast<uint32_t>(__floats2half2_rn(x[0], x[1])),
                                     bitCast<uint32_t>(__floats2half2_rn(x[2], x[3]))};
  }
}

// Both activations are x / (1 + exp(-u)): u = x, or kGeluLinear x + kGeluCubic x^3.
constexpr double kGeluLinear = 1.5957691216057308;
constexpr double kGeluCubic = kGeluLinear * 0.044715;

__device__ __forceinline__ double activate(double x, Activation activation) {
  const double u = activation == Activation::Silu ? x : x * (kGeluLinear + kGeluCubic * x * x);
  const double e = exp(-fabs(u));
  return x * (u < 0 ? e : 1) / (1 + e);
}

// The exponent is carried in two floats, as its error would be multiplied by its size.
__device__ __forceinline__ float activate(float x, Activation activation) {
  constexpr double kLog2E = 1.4426950408889634;
  const auto rest = [](double exact) {
    return static_cast<float>(exact - static_cast<float>(exact));
  };
  const float size = fminf(fabsf(x), 128);
  float slope = kLog2E, slopeRest = rest(kLog2E);
  if (activation == Activation::Gelu) {
    constexpr float kLinear = kGeluLinear * kLog2E, kCubic = kGeluCubic * kLog2E;
    const float square = __fmul_rn(size, size);
    slope = fmaf(kCubic, square, kLinear);
    slopeRest = fmaf(kCubic, square, kLinear - slope) + rest(kGeluLinear * kLog2E) +
                kCubic * fmaf(size, size, -square) + rest(kGeluCubic * kLog2E) * square;
  }
  const float power = __fmul_rn(size, slope);
  const float powerRest = fmaf(size, slopeRest, fmaf(size, slope, -power));
  const float e = roughExp2(-power) * fmaf(powerRest, -0.6931472f, 1);
  return x * roughReciprocal(1 + e) * (x < 0 ? e : 1);
}

// One matrix of a Matrices.
struct MatrixView {
  const void* data;
  Dtype dtype;
  int64_t rowStride, columnStride;

  __device__ explicit MatrixView(const Matrices& all, int64_t offset = 0)
      : data(all.data ? static_cast<const std::byte*>(all.data) + offset * sizeOf(all.dtype)
                      : nullptr),
        dtype(all.dtype),
        rowStride(all.rowStride),
        columnStride(all.columnStride) {}

  template <class T>
  __device__ T at(int64_t row, int64_t column) const {
    return loadAs<T>(data, dtype, row * rowStride + column * columnStride);
  }

  // Whether four elements from a column that is a multiple of four are one load.
  __device__ bool byFours() const {
    return columnStride == 1 && rowStride % 4 == 0 &&
           (reinterpret_cast<uintptr_t>(data) & (4 * sizeOf(dtype) - 1)) == 0;
  }

  // Such four, with zeros from column `end` on.
  __device__ float4 four(int64_t row, int64_t column, int64_t end) const {
    if (column + 4 <= end && byFours()) {
      const int64_t index = (row * rowStride + column) / 4;
      if (dtype == Dtype::Float32) return static_cast<const float4*>(data)[index];
      const uint2 pairs = static_cast<const uint2*>(data)[index];
      const float2 low = __half22float2(bitCast<__half2>(pairs.x));
      const float2 high = __half22float2(bitCast<__half2>(pairs.y));
      return {low.x, low.y, high.x, high.y};
    }
    const auto one = [&](int c) { return column + c < end ? at<float>(row, column + c) : 0; };
    return {one(0), one(1), one(2), one(3)};
  }
};

// act(gate) . values, or the values alone.
struct GatedView {
  MatrixView values, gate;
  Activation activation;

  template <class T>
  __device__ T at(int64_t row, int64_t column) const {
    const T x = values.at<T>(row, column);
    return gate.data ? activate(gate.at<T>(row, column), activation) * x : x;
  }

  __device__ float4 four(int64_t row, int64_t column, int64_t end) const {
    const float4 x = values.four(row, column, end);
    if (!gate.data) return x;
    const float4 g = gate.four(row, column, end);
    return {activate(g.x, activation) * x.x, activate(g.y, activation) * x.y,
            activate(g.z, activation) * x.z, activate(g.w, activation) * x.w};
  }
};

}  // namespace batchlin::cuda
