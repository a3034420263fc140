// Parameter structs of the generic map and the generic reduction, which serve all the tensor
// methods of docs/tensors.md. As in params.h, extents have been checked by the binding.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "native/core/shared.h"
#include "native/core/watch.h"

namespace batchlin {

enum class Element { Float32, Float64, Float16, Int32 };

constexpr size_t sizeOf(Element type) {
  return type == Element::Float64 ? 8 : type == Element::Float16 ? 2 : 4;
}

constexpr int kMostAxes = 8;

struct Axes {
  int rank = 1;
  int64_t sizes[kMostAxes] = {1};  // The last varies fastest.
  int64_t count = 1;               // Their product, at least 1.
};

// An operand. Strides count elements, and are 0 along a broadcast axis.
struct Strided {
  void* data = nullptr;  // If null, the element at an offset is `constant` plus that offset.
  Element type = Element::Float32;
  double constant = 0;
  int64_t strides[kMostAxes] = {};
};

// The element of an operand without data. Offset 0 keeps the sign of a zero.
BATCHLIN_SHARED inline double generated(const Strided& operand, int64_t offset) {
  return offset == 0 ? operand.constant : operand.constant + offset;
}

// Whether float32 would turn this number into an infinity or a zero, or keep only a few of its
// bits.
inline bool exceedsFloat32(double number) {
  const double size = std::abs(number);
  return (size > FLT_MAX && size < HUGE_VAL) || (size > 0 && size < FLT_MIN);
}

// Of the inputs a, b and c.
enum class MapOp {
  Copy,
  Exp,
  Log,
  Sqrt,
  Sin,
  Cos,
  Add,
  Sub,
  Mul,
  Div,
  Maximum,
  Minimum,
  Normal,   // Number a of the standard normal stream with seed b.
  Where,    // a != 0 ? b : c
  Rescale,  // a / b * c
};

constexpr int kMostMapInputs = 3;

BATCHLIN_SHARED constexpr int inputsOf(MapOp op) {
  return op < MapOp::Add ? 1 : op < MapOp::Where ? 2 : 3;
}

struct MapParams {
  MapOp op = MapOp::Copy;
  Axes axes;
  Strided inputs[kMostMapInputs];  // Each is `out` itself, strides included, or disjoint from it.
  Strided out;
  Watch watch;

  // Whether the arithmetic is float64, which also holds every int32, and not float32.
  bool wide() const {
    bool any = op == MapOp::Normal || out.type == Element::Float64 || out.type == Element::Int32;
    for (const Strided& input : inputs) {
      any = any || input.type == Element::Float64 || exceedsFloat32(input.constant);
    }
    return any;
  }
};

enum class ReduceOp {
  Sum,
  Max,
  Argmax,
  LogSumExp,
  SquaredDistance,  // The sum of (a - b)^2.
  RootMeanSquare,   // sqrt(mean((a - b)^2) + eps)
};

BATCHLIN_SHARED constexpr int inputsOf(ReduceOp op) {
  return op < ReduceOp::SquaredDistance ? 1 : 2;
}

// Folds `length` terms into each element of `out`, in float64.
struct ReduceParams {
  ReduceOp op = ReduceOp::Sum;
  Axes axes;  // Those that are kept.
  int64_t length = 0;
  Strided inputs[2];
  int64_t steps[2] = {};  // The inputs' strides from one term to the next.
  Strided out;            // Disjoint from the inputs.
  double eps = 0;
  Watch watch;
};

// Calls visit(axis, position) for each axis of the element with this row-major index, last first.
template <class Visit>
BATCHLIN_SHARED void unravel(const Axes& axes, uint64_t index, Visit visit) {
  for (int axis = axes.rank - 1; axis > 0; --axis) {
    const uint64_t size = axes.sizes[axis], rest = index / size;
    visit(axis, static_cast<int64_t>(index - rest * size));
    index = rest;
  }
  visit(0, static_cast<int64_t>(index));
}

BATCHLIN_SHARED inline int64_t offsetOf(const Axes& axes, const Strided& operand, int64_t index) {
  int64_t offset = 0;
  unravel(axes, index,
          [&](int axis, int64_t position) { offset += position * operand.strides[axis]; });
  return offset;
}

}  // namespace batchlin
