// The generic map and reduction, whose operands are strided views of tensors, or numbers.
#pragma once

#include <algorithm>

#include "native/ops/operation.h"

namespace batchlin::ops {

inline Axes readAxes(Arguments& arguments) {
  Axes axes;
  axes.rank = static_cast<int>(arguments.integer("the rank", 1, kMostAxes));
  for (int axis = 0; axis < axes.rank; ++axis) {
    axes.sizes[axis] = arguments.integer("a size", 1);
    axes.count = extent(axes.count, axes.sizes[axis]);
  }
  return axes;
}

// Gives the elements of the whole tensor, so that its failure is that of all of them; or 0 for a
// number. At each index `terms` terms are read, which lie `step` apart.
inline size_t readStrided(Arguments& arguments, const Axes& axes, Strided& operand,
                          int64_t terms = 1, int64_t step = 0) {
  // Each term is below 2^53, so their sum cannot wrap.
  size_t span = 1;
  for (int axis = 0; axis < axes.rank; ++axis) {
    operand.strides[axis] = arguments.integer("a stride");
    span += extent(axes.sizes[axis] - 1, operand.strides[axis]);
  }
  if (!arguments.flag("an operand's kind")) {
    operand.constant = arguments.number("an input");
    return 0;
  }
  operand.type = arguments.choice("dtype", Element::Int32);
  return arguments.integer("an operand's length", terms > 0 ? span + extent(terms - 1, step) : 0);
}

inline size_t readOut(Arguments& arguments, const Axes& axes, Strided& out) {
  const size_t elements = readStrided(arguments, axes, out);
  if (elements == 0) refuse(ErrorCode::Option, "out", "a tensor");
  return elements;
}

inline Port portOf(const char* name, Strided& operand, size_t elements) {
  return Port(name, operand.data, elements, sizeOf(operand.type));
}

struct Map final : OneCall<MapParams, &Backend::map> {
  size_t outElements, elements[kMostMapInputs] = {};

  explicit Map(Arguments& arguments) {
    p.op = arguments.choice("the operation", kLastMapOp);
    p.axes = readAxes(arguments);
    outElements = readOut(arguments, p.axes, p.out);
    for (int at = 0; at < inputsOf(p.op); ++at) {
      elements[at] = readStrided(arguments, p.axes, p.inputs[at]);
      // The generator converts its inputs to unsigned integers.
      const double value = p.inputs[at].constant;
      if (isRandom(p.op) && !(elements[at] == 0 && value >= 0 && value <= kMostExact)) {
        refuse(ErrorCode::Option, "a seed and a counter", "numbers from 0 to 2^53 - 1");
      }
    }
    const Strided& bits = p.inputs[2];
    if (p.op == MapOp::Uniform &&
        (bits.constant < 1 || bits.constant > 53 || offsetOf(p.axes, bits, p.axes.count - 1) > 0)) {
      refuse(ErrorCode::Option, "the bits of a uniform number", "from 1 to 53");
    }
    if (isPredicate(p.op) && p.out.type != Element::Int32)
      refuse(ErrorCode::Option, "out", "int32");
    // A copy keeps every bit, so int32 can take the quicker way of float32.
    Strided& from = p.inputs[0];
    if (p.op == MapOp::Copy && from.type == Element::Int32 && p.out.type == Element::Int32) {
      from.type = p.out.type = Element::Float32;
    }
  }

  auto inputs() {
    const auto port = [&](int at) {
      Strided& input = p.inputs[at];
      const bool asOut =
          input.type == p.out.type && std::ranges::equal(input.strides, p.out.strides);
      return portOf("an input", input, elements[at]).mayBe(0, asOut);
    };
    return std::array{port(0), port(1), port(2)};
  }
  auto outputs() { return std::array{portOf("out", p.out, outElements)}; }
};

struct Reduce final : OneCall<ReduceParams, &Backend::reduce> {
  size_t outElements, elements[2] = {};

  explicit Reduce(Arguments& arguments) {
    p.op = arguments.choice("the operation", kLastReduceOp);
    p.length = arguments.integer("the axis's length");
    p.eps = arguments.number("eps");
    for (int at = 0; at < inputsOf(p.op); ++at) p.steps[at] = arguments.integer("a step");
    p.axes = readAxes(arguments);
    extent(p.length, p.axes.count);
    outElements = readOut(arguments, p.axes, p.out);
    for (int at = 0; at < inputsOf(p.op); ++at) {
      elements[at] = readStrided(arguments, p.axes, p.inputs[at], p.length, p.steps[at]);
    }
  }

  auto inputs() {
    return std::array{portOf("an input", p.inputs[0], elements[0]),
                      portOf("an input", p.inputs[1], elements[1])};
  }
  auto outputs() { return std::array{portOf("out", p.out, outElements)}; }
};

}  // namespace batchlin::ops
