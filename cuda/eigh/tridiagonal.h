// Eigenvalues and vectors of symmetric tridiagonal matrices, by divide and conquer.
//
// T is float or double. It only queues work, so a graph can record it. Errors are a few ε of the
// largest entry, whatever the scale, and the vectors are orthogonal on any spectrum. With vectors
// it takes a workspace of 1.5 order² for each member.
#pragma once

#include <cstdint>

#include "cuda/runtime/context.h"

namespace batchlin::cuda::eigen {

template <class T>
struct TridiagonalJob {
  int64_t batch = 1;
  int64_t planned = 1;  // The batch that the order of the sums is chosen for.
  int n = 1;
  // [batch][n]. A member with NaN or Inf gets NaN values, and the vectors of zeros.
  const T* diagonal = nullptr;
  const T* beside = nullptr;  // [batch][n]: entry i joins rows i and i + 1. The last is not read.
  T* values = nullptr;        // [batch][n], rising.
  // Null, or [batch][order][order] for an order of paddedOrder(n). In the first n rows, column j is
  // the unit vector of values[j], of either sign.
  T* vectors = nullptr;
  int32_t* fault = nullptr;  // Set to 1 if an iteration reaches its limit.
};

// A multiple of 4, and from n = 64 on at most 7% more than n.
int paddedOrder(int n);

template <class T>
void solveTridiagonal(const Context& context, const TridiagonalJob<T>& job);

}  // namespace batchlin::cuda::eigen
