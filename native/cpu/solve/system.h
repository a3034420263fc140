// A triangular system, as the solves describe it to their kernels.
#pragma once

#include <cstdint>
#include <limits>

#include "native/core/solve.h"

namespace batchlin::cpu {

// The largest n and k of the interleaved solve, and the most rows of a strip.
constexpr int kLargestInterleavedSolve = 64, kMostStripRows = 256;

// The terms of a substitution are as small as its right-hand side, and near underflow they round by
// more than ε of it. So a column with no element above kTinyColumn is scaled up, just far enough
// for the least subnormal number, and its solution is scaled back.
template <class T>
constexpr T kTinyColumn = std::numeric_limits<T>::min() * 0x1p12;
template <class T>
constexpr T kColumnScale = kTinyColumn<T> / std::numeric_limits<T>::denorm_min();

// Every system is one or both of L Y = B, forward, and transpose(L) X = Y, backward. L is the
// triangle that is read, or its transpose if that is the upper one.
struct Passes {
  bool forward, backward;
  int64_t down, across;  // L's strides.
  bool unit;             // Its diagonal counts as ones.
};

inline Passes passesOf(const SolveParams& params) {
  const bool both = params.system == System::Factored;
  const bool backward = params.upper != (params.system == System::Transposed);
  return {both || !backward, both || backward, params.upper ? 1 : params.n,
          params.upper ? params.n : 1, params.unitDiagonal};
}

template <class T, class Params>
const T* memberOf(const Params& params, const Broadcast& operand, int64_t member) {
  int64_t offset = 0;
  for (int axis = params.batchRank - 1; axis > 0; --axis) {
    offset += member % params.batchSizes[axis] * operand.batchStrides[axis];
    member /= params.batchSizes[axis];
  }
  return static_cast<const T*>(operand.data) + offset + member * operand.batchStrides[0];
}

// Some columns of a right-hand side or a solution. One of the two strides is 1.
template <class T>
struct Columns {
  T* data;
  int64_t down, across;

  Columns from(int64_t row, int64_t column) const {
    return {data + row * down + column * across, down, across};
  }
};

// A diagonal block of L, and as many columns as a register tile takes at most.
template <class T>
struct Strip {
  const T* l;
  Passes passes;
  Columns<const T> b;
  Columns<T> x;  // Either `b` itself or disjoint from it.
  int rows, columns;
};

}  // namespace batchlin::cpu
