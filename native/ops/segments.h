// Sums over groups of rows. They are methods of tensors, and so are never cut into items.
#pragma once

#include <string>

#include "native/core/segments.h"
#include "native/ops/operation.h"

namespace batchlin::ops {

class Segments final : public OneCall<SegmentParams, &Backend::sumSegments> {
 public:
  explicit Segments(Arguments& arguments) {
    p.groups = arguments.integer("groups", 1, INT32_MAX - 1);
    p.rows = static_cast<int>(arguments.integer("rows", 0, INT32_MAX));
    p.width = arguments.integer("width", 1, INT32_MAX);
    p.dtype = arguments.choice("dtype", Dtype::Float64);
    p.square = arguments.flag("square");
    hasOther_ = arguments.flag("other");
    p.otherWidth = hasOther_  ? arguments.integer("otherWidth", 1, INT32_MAX)
                   : p.square ? p.width
                              : 1;
    hasWeights_ = arguments.flag("weights");
    hasIndices_ = arguments.flag("indices");
    p.xRows = hasIndices_ ? static_cast<int>(arguments.integer("xRows", 0, INT32_MAX)) : p.rows;
    hasSides_ = arguments.flag("sides");
    if (hasSides_) p.ridge = arguments.number("ridge");
    if (hasSides_ && !p.square) refuse(ErrorCode::Option, "sides", "of a square");
    p.plan.route = arguments.choice("route", SegmentRoute::Plain);
    p.plan.pieceRows = static_cast<int>(arguments.integer("pieceRows", 1, 1 << 30));
    for (int* size :
         {&p.plan.lanesAcross, &p.plan.lanesDown, &p.plan.tileRows, &p.plan.tileColumns}) {
      *size = static_cast<int>(arguments.integer("a size of the plan", 1, 32));
    }
    if (p.square && hasOther_) refuse(ErrorCode::Option, "other", "absent from a square");
  }

  auto inputs() {
    const size_t bytes = sizeOf(p.dtype);
    return std::array{Port("x", p.x, extent(p.xRows, p.width), bytes),
                      Port("offsets", p.offsets, p.groups + 1, sizeof(int32_t)),
                      Port("other", p.other, extent(hasOther_, p.rows, p.otherWidth), bytes),
                      Port("weights", p.weights, extent(hasWeights_, p.rows), bytes),
                      Port("indices", p.indices, extent(hasIndices_, p.rows), sizeof(int32_t)),
                      Port("y", p.targets, extent(hasSides_, p.rows), bytes)};
  }
  auto outputs() {
    return std::array{
        Port("out", p.out, extent(p.groups, p.width, p.otherWidth), sizeOf(p.dtype)),
        Port("sides", p.sides, extent(hasSides_, p.groups, p.width), sizeOf(p.dtype))};
  }

  void prepare(Stage& stage) override { p.fault = stage.flag; }

  std::optional<Failure> fault() const override {
    std::string message = "Expected offsets to lie from 0 to " + std::to_string(p.rows) +
                          ", the number of rows, and never to fall";
    if (hasIndices_) {
      message += "; and indices to be in range for the " + std::to_string(p.xRows) + " rows of x";
    }
    return Failure{ErrorCode::Shape, message + ", but one is out of range or order."};
  }

 private:
  bool hasOther_, hasWeights_, hasIndices_, hasSides_;
};

}  // namespace batchlin::ops
