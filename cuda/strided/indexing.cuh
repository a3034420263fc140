// Index arithmetic that the tensor methods' kernels and their launchers share.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "cuda/common/divisor.h"
#include "cuda/common/geometry.h"
#include "native/core/error.h"
#include "native/core/map_functions.h"

namespace batchlin::cuda {

// How a block covers lines of `width` places without dividing again: a thread starts at `line` and
// `place`, and goes down by `step` lines and along by Threads places.
template <int Threads>
struct Sweep {
  int line, place, step;

  __device__ explicit Sweep(const Divisor& width)
      : line(width.quotient(threadIdx.x)),
        place(threadIdx.x - line * width.value()),
        step(max(width.quotient(Threads), 1u)) {
    if (line >= step) place = width.value();  // It has no whole line.
  }
};

// The number of parts of `size` that cover `total`.
constexpr int64_t partsOf(int64_t total, int64_t size) { return (total + size - 1) / size; }

// The size that cuts `total` most evenly into parts of at most `most`, which is at least `unit`.
// It is a multiple of `unit`, or else the total.
constexpr int64_t evenPart(int64_t total, int64_t most, int64_t unit) {
  if (total <= most) return total;
  return partsOf(partsOf(total, partsOf(total, most / unit * unit)), unit) * unit;
}

// What is left of `total` from `first` on, up to `most`.
__device__ __forceinline__ int partAt(int64_t first, int64_t total, int most) {
  return total - first < most ? static_cast<int>(total - first) : most;
}

// Whether the offset of each element is its row-major index.
inline bool isDense(const Axes& axes, const Strided& operand) {
  int64_t stride = 1;
  for (int axis = axes.rank - 1; axis >= 0; stride *= axes.sizes[axis--]) {
    if (axes.sizes[axis] > 1 && operand.strides[axis] != stride) return false;
  }
  return true;
}

// Whether all elements have the same offset.
inline bool isUniform(const Axes& axes, const Strided& operand) {
  return offsetOf(axes, operand, axes.count - 1) == 0;
}

// Makes the operand start at this position of an axis.
inline void advance(Strided& operand, int axis, int64_t position) {
  const int64_t offset = position * operand.strides[axis];
  if (operand.data) {
    operand.data = static_cast<std::byte*>(operand.data) + offset * sizeOf(operand.type);
  } else {
    operand.constant = generated(operand, offset);
  }
}

// Calls take(axis, first, size) for each half of the first axis that has several positions.
template <class Take>
void inHalves(const Axes& axes, Take take) {
  int axis = 0;
  while (axes.sizes[axis] == 1) ++axis;
  const int64_t size = axes.sizes[axis];
  take(axis, 0, size / 2);
  take(axis, size / 2, size - size / 2);
}

inline void requireStreamInOrder(const MapParams& params) {
  if (!isDense(params.axes, params.out) || !isDense(params.axes, params.inputs[0]) ||
      !isUniform(params.axes, params.inputs[1]) || params.out.type == Element::Int32) {
    throw Error(ErrorCode::Option,
                "Expected random numbers to fill a dense float tensor in order.");
  }
}

}  // namespace batchlin::cuda
