// Loads and stores elements of a strided operand, whose type is known only at run time.
#pragma once

#include <cuda_fp16.h>

#include "native/core/map_functions.h"

namespace batchlin::cuda {

template <class Stored, class T, int Count, class Offset>
__device__ __forceinline__ void loadAs(const void* data, Offset offset, T (&values)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const Stored value = static_cast<const Stored*>(data)[offset(i)];
    if constexpr (sizeof(Stored) == 2) {
      values[i] = __half2float(value);
    } else {
      values[i] = static_cast<T>(value);
    }
  }
}

// Loads the element at each offset(i). The type is chosen once for all, so the loads are in flight
// together.
template <class T, int Count, class Offset>
__device__ __forceinline__ void loadElements(const Strided& from, Offset offset,
                                             T (&values)[Count]) {
  if (!from.data) {
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = static_cast<T>(generated(from, offset(i)));
  } else if (from.type == Element::Float32) {
    loadAs<float>(from.data, offset, values);
  } else if (from.type == Element::Float64) {
    loadAs<double>(from.data, offset, values);
  } else if (from.type == Element::Float16) {
    loadAs<__half>(from.data, offset, values);
  } else {
    loadAs<int32_t>(from.data, offset, values);
  }
}

__device__ __forceinline__ __half roundToHalf(float value) { return __float2half_rn(value); }
__device__ __forceinline__ __half roundToHalf(double value) { return __double2half(value); }

template <class T>
__device__ __forceinline__ void storeElement(const Strided& to, int64_t offset, T value) {
  if (to.type == Element::Float32) {
    static_cast<float*>(to.data)[offset] = static_cast<float>(value);
  } else if (to.type == Element::Float16) {
    static_cast<__half*>(to.data)[offset] = roundToHalf(value);
  } else if (to.type == Element::Float64) {
    static_cast<double*>(to.data)[offset] = value;
  } else {
    static_cast<int32_t*>(to.data)[offset] = toInt32(value);
  }
}

}  // namespace batchlin::cuda
