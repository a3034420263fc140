// A batch of matrices on the device, as the Cholesky kernels take it.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "cuda/common/geometry.h"

namespace batchlin::cuda {

template <class T>
struct BatchOf {
  const T* a;
  T* factor;
  int32_t* info;
  int64_t count;
  int n;
  bool upper;

  __host__ __device__ int64_t elements() const { return int64_t{n} * n; }
  double flopsEach() const { return elements() * (n / 3.0); }

  // Whether every row of both arrays starts on 16 bytes.
  __host__ __device__ bool aligned() const {
    const uintptr_t starts = reinterpret_cast<uintptr_t>(a) | reinterpret_cast<uintptr_t>(factor);
    return n * sizeof(T) % 16 == 0 && starts % 16 == 0;
  }

  Layout layout() const {
    return upper ? Layout::Upper : aligned() ? Layout::Aligned : Layout::Shifted;
  }

  // The part of a row in memory that belongs to the triangle.
  __host__ __device__ int triangleBegin(int row) const { return upper ? row : 0; }
  __host__ __device__ int triangleEnd(int row) const { return upper ? n : row + 1; }

  __host__ __device__ BatchOf slice(int64_t first, int64_t size) const {
    return {a + first * elements(), factor + first * elements(), info + first, size, n, upper};
  }
};

using Batch = BatchOf<float>;

}  // namespace batchlin::cuda
