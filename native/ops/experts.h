// The two steps of a mixture of experts: an item is a token.
#pragma once

#include <algorithm>
#include <string>

#include "native/ops/linear.h"

namespace batchlin::ops {

inline Port portOfRows(const char* name, Matrices& matrix, int64_t rows) {
  return Port(name, matrix.data, extent(rows, matrix.rowStride), sizeOf(matrix.dtype));
}

struct Router final : Operation {
  RouterParams p;

  explicit Router(Arguments& arguments) {
    p.tokens = arguments.integer("tokens", 1);
    p.d = arguments.integer("d", 1);
    p.experts = static_cast<int>(arguments.integer("experts", 1, kMostExperts));
    p.topK = static_cast<int>(arguments.integer("topK", 1, std::min(p.experts, kMostChosen)));
    p.x = readRows(arguments, p.d);
    p.router = readRows(arguments, p.d);
    if (arguments.flag("scale")) p.scale = readRows(arguments, p.d);
    p.eps = arguments.number("eps");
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

  int64_t items() const override { return p.tokens; }
  void setItems(int64_t count) override { p.tokens = count; }
  void run(Backend& backend, const Watch&) override { backend.route(p); }
};

class Experts final : public Operation {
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
      const Reach reach = layout.runRows > 0 ? Reach::Host : Reach::Any;
      return Port(name, stack.data, layout.bytes, 1).shared().within(reach, layout.alignment);
    };
    return std::array{
        portOfRows("x", p.x, p.tokens),
        Port("ids", p.ids, extent(p.tokens, p.topK), sizeof(int32_t)),
        Port("weights", p.weights, extent(p.tokens, p.topK), sizeof(float)),
        Port("expertScale", p.expertScale, p.experts, sizeof(float)).shared().optional(),
        port("gate", p.gate, gate_),
        port("up", p.up, up_),
        port("down", p.down, down_)};
  }
  auto outputs() {
    return std::array{Port("out", p.out, extent(p.tokens, p.outputs), sizeOf(p.dtype))};
  }

  int64_t items() const override { return p.tokens; }
  void setItems(int64_t count) override { p.tokens = count; }

  void prepare(Stage& stage) override {
    p.fault = stage.flag;
    pack(stage, p.gate, gate_);
    pack(stage, p.up, up_);
    pack(stage, p.down, down_);
  }
  void run(Backend& backend, const Watch&) override { backend.experts(p); }

  std::optional<Failure> fault() const override {
    return Failure{ErrorCode::Shape, "Expected ids to be from 0 to " +
                                         std::to_string(p.experts - 1) +
                                         ", the last expert, but one is out of range."};
  }

 private:
  // Of a stack as the caller has it.
  struct Layout {
    size_t bytes = 0, alignment = 1;
    WeightsShape shape = {};  // Of a quantised expert.
    int64_t runRows = 0;      // Not 0 for GGUF blocks on the host.
  };

  Layout readStack(Arguments& arguments, int64_t n, int64_t k, ExpertStack& stack) const {
    constexpr size_t kStackAlignment = 16;  // Bytes, of each packed expert on a GPU.
    stack.quantised = arguments.flag("quantised");
    if (!stack.quantised) {
      stack.dtype = readNarrowType(arguments);
      stack.stride = extent(n, k, sizeOf(stack.dtype));
      return {extent(p.experts, stack.stride), sizeOf(stack.dtype)};
    }
    const WeightsShape shape = readWeightsShape(arguments);
    const size_t each = arguments.backend().packedBytes(shape);
    const size_t alignment = arguments.backend().sharesHostMemory() ? 1 : kStackAlignment;
    stack.format = shape.format;
    stack.stride = arguments.integer("stride", each);
    const int64_t runRows = arguments.integer("runRows");
    if (shape.n != n || shape.k != k || shape.promoted || stack.stride % alignment != 0 ||
        runRows % kRunAlignment != 0) {
      refuse(ErrorCode::Shape, "the experts", "aligned, of the layer's sizes, and not promoted");
    }
    const size_t packed = extent(p.experts - 1, stack.stride) + each;
    if (runRows == 0) return {packed, alignment, shape};
    return {extent(p.experts, n, shape.rowBytes()), 1, shape, runRows};
  }

  void pack(Stage& stage, ExpertStack& stack, const Layout& layout) const {
    if (layout.runRows == 0) return;
    if (stage.backend.sharesHostMemory()) {
      // The CPU's layout is GGUF's, which it reads wherever that lies.
      stack.stride = layout.bytes / p.experts;
      return;
    }
    void* const packed = stage.hold(p.experts * stack.stride);
    packStackFromHost(stage.backend, layout.shape, p.experts, stack.stride, packed, stack.data,
                      layout.runRows);
    stack.data = packed;
  }

  ExpertsParams p;
  Layout gate_, up_, down_;
};

}  // namespace batchlin::ops
