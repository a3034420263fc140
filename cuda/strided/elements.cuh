// The element types of the tensor methods, and loads and stores of a type known only at run time.
#pragma once

#include <cuda_fp16.h>

#include <type_traits>

#include "native/core/map_functions.h"

namespace batchlin::cuda {

// The type that elements are computed in.
template <class Stored>
using Arithmetic =
    std::conditional_t<std::is_same_v<Stored, float> || sizeof(Stored) == 2, float, double>;

template <class Stored>
constexpr Element kElementOf = std::is_same_v<Stored, float>    ? Element::Float32
                               : std::is_same_v<Stored, double> ? Element::Float64
                               : sizeof(Stored) == 2            ? Element::Float16
                                                                : Element::Int32;

// Whether it is computed in float32.
constexpr bool isNarrow(Element type) {
  return type == Element::Float32 || type == Element::Float16;
}

inline bool isNarrow(const ReduceParams& params) {
  return isNarrow(params.inputs[0].type) && isNarrow(params.inputs[1].type) &&
         isNarrow(params.out.type);
}

// Turns a float type into a template argument of `use`.
template <class Use>
void withFloatType(Element type, Use use) {
  if (type == Element::Float32) use.template operator()<float>();
  if (type == Element::Float64) use.template operator()<double>();
  if (type == Element::Float16) use.template operator()<__half>();
}

// A chunk is 16 aligned bytes, the most that one instruction moves.
template <class Stored>
constexpr int kPerChunk = 16 / sizeof(Stored);

// How many elements lie before this one in its chunk.
template <class Stored>
__host__ __device__ int placeInChunk(const Stored* element) {
  return reinterpret_cast<uintptr_t>(element) % 16 / sizeof(Stored);
}

// Rounds each value to the stored type.
template <class Stored>
__device__ __forceinline__ void storeChunk(Stored* to, const Arithmetic<Stored>* values) {
  uint4 bits;
  if constexpr (sizeof(Stored) == 2) {
    __half2 pairs[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) pairs[i] = __floats2half2_rn(values[2 * i], values[2 * i + 1]);
    memcpy(&bits, pairs, sizeof bits);
  } else {
    memcpy(&bits, values, sizeof bits);
  }
  *reinterpret_cast<uint4*>(to) = bits;
}

template <class To, class From>
__device__ __forceinline__ To convert(From value) {
  if constexpr (std::is_same_v<From, __half>) {
    return __half2float(value);
  } else if constexpr (std::is_same_v<To, __half> && sizeof(From) == 8) {
    return __double2half(value);
  } else if constexpr (std::is_same_v<To, __half>) {
    return __float2half_rn(value);
  } else if constexpr (std::is_same_v<To, int32_t>) {
    return toInt32(value);
  } else {
    return static_cast<To>(value);
  }
}

// Calls use(data) with the pointer's own type. Work in float32 reads and writes no float64.
template <class T, class Use>
__device__ __forceinline__ void withData(void* data, Element type, Use use) {
  if (type == Element::Float32) {
    use(static_cast<float*>(data));
  } else if (type == Element::Float16) {
    use(static_cast<__half*>(data));
  } else if (sizeof(T) == 4 || type == Element::Int32) {
    use(static_cast<int32_t*>(data));
  } else {
    use(static_cast<double*>(data));
  }
}

// Loads the element at each offset(i). The type is chosen once for all, so the loads are in flight
// together.
template <class T, int Count, class Offset>
__device__ __forceinline__ void loadStored(const Strided& from, Offset offset, T (&values)[Count]) {
  withData<T>(from.data, from.type, [&](const auto* data) {
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = convert<T>(data[offset(i)]);
  });
}

// The same for an operand that may be a number.
template <class T, int Count, class Offset>
__device__ __forceinline__ void loadElements(const Strided& from, Offset offset,
                                             T (&values)[Count]) {
  if (from.data) return loadStored(from, offset, values);
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i] = static_cast<T>(generated(from, offset(i)));
}

// Calls use(data) for a result that is computed in T: only float64 gives int32.
template <class T, class Use>
__device__ __forceinline__ void withResult(const Strided& to, Use use) {
  if constexpr (sizeof(T) == 8) {
    withData<T>(to.data, to.type, use);
  } else if (to.type == Element::Float32) {
    use(static_cast<float*>(to.data));
  } else {
    use(static_cast<__half*>(to.data));
  }
}

template <class T>
__device__ __forceinline__ void storeElement(const Strided& to, int64_t offset, T value) {
  withResult<T>(to, [&]<class Stored>(Stored* data) { data[offset] = convert<Stored>(value); });
}

}  // namespace batchlin::cuda
