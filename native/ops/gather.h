// take and takeAlong, whose operands are strided views of tensors.
#pragma once

#include <string>

#include "native/core/gather.h"
#include "native/ops/strided.h"

namespace batchlin::ops {

struct Gather final : OneCall<GatherParams, &Backend::gather> {
  size_t xElements, indexElements;

  explicit Gather(Arguments& arguments) {
    p.length = arguments.integer("the axis's length", 1);
    p.step = arguments.integer("a step");
    p.axes = readAxes(arguments);
    xElements = readStrided(arguments, p.axes, p.x, p.length, p.step);
    indexElements = readStrided(arguments, p.axes, p.indices);
    if (xElements == 0) refuse(ErrorCode::Option, "x", "a tensor");
    if (p.indices.type != Element::Int32) refuse(ErrorCode::Option, "indices", "an int32 tensor");
  }

  auto inputs() {
    return std::array{portOf("x", p.x, xElements), portOf("indices", p.indices, indexElements)};
  }
  auto outputs() { return std::array{Port("out", p.out, p.axes.count, sizeOf(p.x.type))}; }

  void prepare(Stage& stage) override { p.fault = stage.flag; }

  std::optional<Failure> fault() const override {
    return Failure{ErrorCode::Shape, "Expected indices to be from " + std::to_string(-p.length) +
                                         " to " + std::to_string(p.length - 1) +
                                         ", but one is out of range."};
  }
};

}  // namespace batchlin::ops
