#include "native/binding/experts.h"

#include <algorithm>
#include <string>

#include "native/binding/linear.h"

namespace batchlin::binding {
namespace {

constexpr size_t kStackAlignment = 16;  // Bytes, of each packed expert on a GPU.

Operand readRows(Call& call, const char* name, uint64_t rows, uint64_t columns, Matrices& matrix) {
  matrix.dtype = readNarrowType(call);
  matrix.rowStride = columns;
  matrix.columnStride = 1;
  return call.operand(name, extent({rows, columns, sizeOf(matrix.dtype)}), sizeOf(matrix.dtype));
}

// Of int32 or float32.
Operand readWords(Call& call, const char* name, uint64_t rows, uint64_t columns) {
  return call.operand(name, extent({rows, columns, sizeof(int32_t)}), sizeof(int32_t));
}

Operand readStack(Call& call, const char* name, uint64_t experts, int64_t n, int64_t k,
                  ExpertStack& stack) {
  stack.quantised = call.flag("quantised");
  if (!stack.quantised) {
    Matrices dense;
    const Operand memory = readRows(call, name, extent({experts, uint64_t(n)}), k, dense);
    stack.dtype = dense.dtype;
    stack.stride = memory.bytes / experts;
    return memory;
  }
  const Backend& backend = call.connection().backend();
  const WeightsShape shape = readWeightsShape(call);
  const size_t each = backend.packedBytes(shape);
  // The CPU's layout is GGUF's, which it reads wherever that lies.
  const size_t alignment = backend.sharesHostMemory() ? 1 : kStackAlignment;
  stack.format = shape.format;
  stack.stride = call.integer("stride", each);
  if (shape.n != n || shape.k != k || shape.promoted || stack.stride % alignment != 0) {
    throw Error(ErrorCode::Shape, "Expected aligned experts of the layer's sizes, not promoted.");
  }
  return call.operand(name, extent({experts - 1, stack.stride}) + each, alignment);
}

ExpertsPlan readPlan(Call& call) {
  ExpertsPlan plan;
  plan.route = call.choice("route", LinearRoute::TensorCore);
  plan.hopper = call.flag("hopper");
  plan.fused = call.flag("fused");
  plan.tokens = call.integer("tokens", 1);
  plan.groupSize = call.integer("groupSize", 1);
  return plan;
}

template <class T>
T* addressOf(const Operand& operand) {
  return static_cast<T*>(operand.address());
}

}  // namespace

Napi::Value route(Call& call) {
  const bool reported = call.flag("reported");
  RouterParams params;
  params.tokens = call.integer("tokens", 1);
  params.d = call.integer("d", 1);
  params.experts = static_cast<int>(call.integer("experts", 1, kMostExperts));
  params.topK = static_cast<int>(call.integer("topK", 1, std::min(params.experts, kMostChosen)));
  const Operand x = readRows(call, "x", params.tokens, params.d, params.x);
  const Operand router = readRows(call, "router", params.experts, params.d, params.router);
  const Operand scale =
      call.flag("scale") ? readRows(call, "scale", 1, params.d, params.scale) : Operand{};
  params.eps = call.number("eps");
  const Operand ids = readWords(call, "ids", params.tokens, params.topK);
  const Operand weights = readWords(call, "weights", params.tokens, params.topK);
  requireDisjoint(ids, weights, "ids and weights");
  const auto reads = these(x, router, scale);
  for (const Operand& input : reads) {
    requireDisjoint(input, ids, "ids and an input");
    requireDisjoint(input, weights, "weights and an input");
  }
  call.watch();

  return call.enqueue(reported, reads, these(ids, weights), [=](Backend& backend) {
    RouterParams bound = params;
    bound.x.data = x.address();
    bound.router.data = router.address();
    bound.scale.data = scale.address();
    bound.ids = addressOf<int32_t>(ids);
    bound.weights = addressOf<float>(weights);
    backend.route(bound);
  });
}

Napi::Value experts(Call& call) {
  const bool reported = call.flag("reported");
  ExpertsParams p;
  p.tokens = call.integer("tokens", 1);
  p.experts = static_cast<int>(call.integer("experts", 1, kMostExperts));
  p.topK = static_cast<int>(call.integer("topK", 1, kMostChosen));
  p.inputs = call.integer("inputs", 1);
  p.width = call.integer("width", 1);
  p.outputs = call.integer("outputs", 1);
  // So that no size of a workspace can overflow.
  extent({uint64_t(p.tokens), uint64_t(p.topK), uint64_t(p.inputs + 2 * p.width + p.outputs)});
  const Operand x = readRows(call, "x", p.tokens, p.inputs, p.x);
  const Operand ids = readWords(call, "ids", p.tokens, p.topK);
  const Operand weights = readWords(call, "weights", p.tokens, p.topK);
  const Operand scale =
      call.flag("expertScale") ? readWords(call, "expertScale", 1, p.experts) : Operand{};
  const bool hasUp = call.flag("up");
  const Operand gate =
      readStack(call, "gate", p.experts, hasUp ? p.width : 2 * p.width, p.inputs, p.gate);
  const Operand up = hasUp ? readStack(call, "up", p.experts, p.width, p.inputs, p.up) : Operand{};
  const Operand down = readStack(call, "down", p.experts, p.outputs, p.width, p.down);
  Matrices result;
  const Operand out = readRows(call, "out", p.tokens, p.outputs, result);
  p.dtype = result.dtype;
  const auto reads = these(x, ids, weights, scale, gate, up, down);
  for (const Operand& input : reads) requireDisjoint(input, out, "out and an input");
  p.activation = call.choice("activation", Activation::Gelu);
  p.plan = readPlan(call);
  call.watch();

  const Failure stray{ErrorCode::Shape, "Expected ids to be from 0 to " +
                                            std::to_string(p.experts - 1) +
                                            ", the last expert, but one is out of range."};
  return call.enqueue(reported, reads, these(out), stray, [=](Backend& backend, int32_t* fault) {
    ExpertsParams bound = p;
    bound.x.data = x.address();
    bound.ids = addressOf<int32_t>(ids);
    bound.weights = addressOf<float>(weights);
    bound.expertScale = addressOf<float>(scale);
    bound.gate.data = gate.address();
    bound.up.data = up.address();
    bound.down.data = down.address();
    bound.out = out.address();
    bound.fault = fault;
    backend.experts(bound);
  });
}

}  // namespace batchlin::binding
