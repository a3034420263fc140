// The two steps of a mixture of experts: an item is a token.
#pragma once

#include <algorithm>
#include <string>

#include "native/ops/linear.h"

namespace batchlin::ops {

inline Port portOfRows(const char* name, Matrices& matrix, int64_t rows) {
  return Port(name, matrix.data, extent(rows, matrix.rowStride), sizeOf(matrix.dtype));
}

struct Router final : OneCall<RouterParams, &Backend::route, &RouterParams::tokens> {
  explicit Router(Arguments& arguments) {
    p.tokens = arguments.integer("tokens", 1);
    p.d = arguments.integer("d", 1);
    p.experts = static_cast<int>(arguments.integer("experts", 1, kMostExperts));
    p.topK = static_cast<int>(arguments.integer("topK", 1, std::min(p.experts, kMostChosen)));
    p.x = readRows(arguments, p.d);
    p.router = readRows(arguments, p.d);
    if (arguments.flag("scale")) p.scale = readRows(arguments, p.d);
    p.eps = arguments.number("eps");
    p.normalize = arguments.flag("normalize");
  }

  auto inputs() {
    return std::array{portOfRows("x", p.x, p.tokens),
                      portOfRows("router", p.router, p.experts).shared(),
                      portOfRows("scale", p.scale, 1).shared()};
  }
  auto outputs() {
    return std::array{Port("ids", p.ids, extent(p.tokens, p.topK), sizeof(int32_t)),
                      Port("weights", p.weights, extent(p.tokens, p.topK), sizeof(float))};
  }
};

class Experts final : public OneCall<ExpertsParams, &Backend::experts, &ExpertsParams::tokens> {
 public:
  explicit Experts(Arguments& arguments) {
    p.tokens = arguments.integer("tokens", 1);
    p.experts = static_cast<int>(arguments.integer("experts", 1, kMostExperts));
    p.topK = static_cast<int>(arguments.integer("topK", 1, kMostChosen));
    p.inputs = arguments.integer("inputs", 1);
    p.width = arguments.integer("width", 1);
    p.outputs = arguments.integer("outputs", 1);
    // So that no size of a workspace can overflow.
    extent(p.tokens, p.topK, p.inputs + 2 * p.width + p.outputs);
    p.x = readRows(arguments, p.inputs);
    const bool hasUp = arguments.flag("up");
    gate_ = readStack(arguments, hasUp ? p.width : 2 * p.width, p.inputs, p.gate);
    if (hasUp) up_ = readStack(arguments, p.width, p.inputs, p.up);
    down_ = readStack(arguments, p.outputs, p.width, p.down);
    residual_.read(arguments, p.residual, p.tokens, p.outputs);
    p.dtype = readNarrowType(arguments);
    p.activation = arguments.choice("activation", Activation::Gelu);
    p.plan.route = arguments.choice("route", LinearRoute::TensorCore);
    p.plan.hopper = arguments.flag("hopper");
    p.plan.fused = arguments.flag("fused");
    p.plan.tokens = arguments.integer("tokens", 1);
    p.plan.groupSize = arguments.integer("groupSize", 1);
  }

  auto inputs() {
    const auto port = [](const char* name, ExpertStack& stack, const Layout& layout) {
      const Reach reach = layout.packing.runRows > 0 ? Reach::Host : Reach::Any;
      return Port(name, stack.data, layout.bytes, 1).shared().within(reach, layout.alignment);
    };
    return std::array{
        portOfRows("x", p.x, p.tokens),
        Port("ids", p.ids, extent(p.tokens, p.topK), sizeof(int32_t)),
        Port("weights", p.weights, extent(p.tokens, p.topK), sizeof(float)),
        Port("expertScale", p.expertScale, p.experts, sizeof(float)).shared().optional(),
        port("gate", p.gate, gate_),
        port("up", p.up, up_),
        port("down", p.down, down_),
        residual_.port(p.residual, p.tokens, p.dtype)};
  }
  auto outputs() {
    return std::array{Port("out", p.out, extent(p.tokens, p.outputs), sizeOf(p.dtype))};
  }

  void prepare(Stage& stage) override {
    p.fault = stage.flag;
    pack(stage, p.gate, gate_);
    pack(stage, p.up, up_);
    pack(stage, p.down, down_);
  }

  std::optional<Failure> fault() const override {
    return Failure{ErrorCode::Shape, "Expected ids to be from 0 to " +
                                         std::to_string(p.experts - 1) +
                                         ", the last expert, but one is out of range."};
  }

 private:
  // Of a stack as the caller has it.
  struct Layout {
    size_t bytes = 0, alignment = 1;
    PackedStack packing = {};  // If it is quantised.
  };

  Layout readStack(Arguments& arguments, int64_t n, int64_t k, ExpertStack& stack) const {
    stack.quantised = arguments.flag("quantised");
    if (!stack.quantised) {
      stack.dtype = readNarrowType(arguments);
      stack.stride = extent(n, k, sizeOf(stack.dtype));
      return {extent(p.experts, stack.stride), sizeOf(stack.dtype)};
    }
    PackedStack packing{readWeightsShape(arguments), p.experts};
    readPacking(arguments, packing);
    if (packing.shape.n != n || packing.shape.k != k || packing.shape.promoted) {
      refuse(ErrorCode::Shape, "the experts", "of the layer's sizes, and not promoted");
    }
    stack.format = packing.shape.format;
    stack.stride = packing.stride;
    if (packing.runRows > 0) return {packing.blockBytes, 1, packing};
    const bool onCpu = arguments.backend().sharesHostMemory();
    return {packing.packedBytes, onCpu ? 1 : kStackAlignment, packing};
  }

  void pack(Stage& stage, ExpertStack& stack, const Layout& layout) const {
    if (layout.packing.runRows == 0) return;
    if (stage.backend.sharesHostMemory()) {
      stack.stride = layout.bytes / p.experts;
      return;
    }
    void* const packed = stage.hold(layout.packing.packedBytes);
    packFromHost(stage.backend, layout.packing, packed, stack.data);
    stack.data = packed;
  }

  Layout gate_, up_, down_;
  Residual residual_;
};

}  // namespace batchlin::ops
