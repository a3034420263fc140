// softmax and cumsum, along the middle one of three axes.
#pragma once

#include "native/core/lines.h"
#include "native/ops/operation.h"

namespace batchlin::ops {

// `Last` is the last of the element types that it takes.
template <void (Backend::*Run)(const LineParams&), Element Last>
struct AlongLines final : OneCall<LineParams, Run> {
  using OneCall<LineParams, Run>::p;
  size_t elements;

  explicit AlongLines(Arguments& arguments) {
    p.slabs = arguments.integer("a size", 1);
    p.length = arguments.integer("the axis's length", 1);
    p.width = arguments.integer("a size", 1);
    p.type = arguments.choice("dtype", Last);
    elements = extent(extent(p.slabs, p.length), p.width);
  }

  auto inputs() { return std::array{Port("x", p.x, elements, sizeOf(p.type)).mayBe(0)}; }
  auto outputs() { return std::array{Port("out", p.out, elements, sizeOf(p.type))}; }
};

using Softmax = AlongLines<&Backend::softmax, Element::Float16>;
using Cumsum = AlongLines<&Backend::cumsum, Element::Int32>;

}  // namespace batchlin::ops
