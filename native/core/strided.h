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
  Abs,
  Neg,
  IsFinite,
  Tanh,
  Sigmoid,
  Silu,
  Gelu,  // In its tanh form.
  Log1p,
  Expm1,
  Add,
  Sub,
  Mul,
  Div,
  Maximum,
  Minimum,
  Pow,
  Greater,
  AtLeast,
  Equal,
  Unequal,
  Normal,   // Number a of the standard normal stream with seed b.
  Where,    // a != 0 ? b : c
  Rescale,  // a / b * c
  Keep,     // a <= b ? c : 0
  Weigh,    // exp(a - b) / c
  Ramp,     // a * b + c, in float64 and rounded once.
  Uniform,  // Number a of the uniform stream with seed b, cut to c bits.
};

constexpr MapOp kLastMapOp = MapOp::Uniform;

// Whether it gives 0 or 1.
BATCHLIN_SHARED constexpr bool isPredicate(MapOp op) {
  return op == MapOp::IsFinite || (op >= MapOp::Greater && op <= MapOp::Unequal);
}

// Whether its inputs are a counter and a seed.
BATCHLIN_SHARED constexpr bool isRandom(MapOp op) {
  return op == MapOp::Normal || op == MapOp::Uniform;
}

// Gelu is a / (1 + exp(-z)), where z has these coefficients: sqrt(8 / pi), and 0.044715 times that.
constexpr double kGeluLinear = 1.5957691216057308, kGeluCubic = 0.07135481627260025;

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
  bool computesInFloat64() const {
    // The int32 values that count are a predicate's inputs, and any other operation's result.
    bool any = isRandom(op) || op == MapOp::Ramp || out.type == Element::Float64 ||
               (out.type == Element::Int32 && !isPredicate(op));
    for (const Strided& input : inputs) {
      any = any || input.type == Element::Float64 || exceedsFloat32(input.constant) ||
            (input.type == Element::Int32 && isPredicate(op)) || countsPastFloat32(input);
    }
    return any;
  }

  // Whether it is a number that grows by its strides, to where float32 skips integers.
  bool countsPastFloat32(const Strided& input) const {
    if (input.data) return false;
    int64_t last = 0;
    for (int axis = 0; axis < axes.rank; ++axis) {
      last += (axes.sizes[axis] - 1) * input.strides[axis];
    }
    return last > 0 && std::abs(input.constant) + last > 0x1p24;
  }
};

enum class ReduceOp {
  Sum,
  Max,
  Argmax,
  LogSumExp,
  Mean,
  Min,
  Argmin,
  SquaredDistance,  // The sum of (a - b)^2.
  RootMeanSquare,   // sqrt(mean((a - b)^2) + eps)
  Norm,             // sqrt(sum((a - b)^2) + eps)
};

constexpr ReduceOp kLastReduceOp = ReduceOp::Norm;

BATCHLIN_SHARED constexpr bool takesRoot(ReduceOp op) { return op >= ReduceOp::RootMeanSquare; }

BATCHLIN_SHARED constexpr bool givesIndex(ReduceOp op) {
  return op == ReduceOp::Argmax || op == ReduceOp::Argmin;
}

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
  // Keeps the parts of LogSumExp apart: `out` gets the largest term, and this, which is laid out
  // alike, the sum of exp(term - largest). That is NaN unless the largest is finite.
  void* sums = nullptr;
  Watch watch;

  // Of the sum.
  BATCHLIN_SHARED int64_t divisor() const {
    return op == ReduceOp::Mean || op == ReduceOp::RootMeanSquare ? length : 1;
  }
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
