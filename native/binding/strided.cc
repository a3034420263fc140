// The generic map and reduction: their strided operands, their extents, and their calls.
#include "native/binding/strided.h"

#include <algorithm>

namespace batchlin::binding {
namespace {

Axes readAxes(Call& call) {
  Axes axes;
  axes.rank = static_cast<int>(call.integer("the rank", 1, kMostAxes));
  for (int axis = 0; axis < axes.rank; ++axis) {
    const uint64_t size = axes.sizes[axis] = call.integer("a size", 1);
    axes.count = extent({static_cast<uint64_t>(axes.count), size});
  }
  return axes;
}

// Reads an operand's strides, and gives the number of elements from its first to its last.
uint64_t readStrides(Call& call, const Axes& axes, Strided& operand) {
  // Each term is below 2^53, so their sum cannot wrap.
  uint64_t span = 1;
  for (int axis = 0; axis < axes.rank; ++axis) {
    const uint64_t stride = operand.strides[axis] = call.integer("a stride");
    span += extent({static_cast<uint64_t>(axes.sizes[axis] - 1), stride});
  }
  return span;
}

// The range is the whole tensor, so that its failure is that of all its elements.
Operand readTensor(Call& call, const char* name, uint64_t span, Strided& operand) {
  operand.type = call.choice("dtype", Element::Int32);
  const uint64_t elements = call.integer("an operand's length", span);
  return call.operand(name, extent({elements, sizeOf(operand.type)}), sizeOf(operand.type));
}

// Empty for a number.
Operand readInput(Call& call, uint64_t span, Strided& input) {
  if (call.flag("an input's kind")) return readTensor(call, "an input", span, input);
  input.constant = call.number("an input");
  return {};
}

// The generator converts its two inputs to unsigned integers.
void requireCounter(const Strided& input, const Operand& memory) {
  if (memory.bytes == 0 && input.constant >= 0 && input.constant <= Call::kMostExact) return;
  throw Error(ErrorCode::Option, "Expected a seed and a counter to be numbers from 0 to 2^53 - 1.");
}

bool liesAs(const Strided& a, const Strided& b) {
  return a.type == b.type && std::ranges::equal(a.strides, b.strides);
}

template <class Params, size_t Count>
Napi::Value enqueue(Call& call, bool reported, void (Backend::*run)(const Params&), Params params,
                    const std::array<Operand, Count>& inputs, const Operand& out) {
  params.watch = call.watch();
  return call.enqueue(reported, inputs, these(out), [=](Backend& backend) {
    Params bound = params;
    for (size_t at = 0; at < Count; ++at) {
      if (inputs[at].bytes > 0) bound.inputs[at].data = inputs[at].address();
    }
    bound.out.data = out.address();
    (backend.*run)(bound);
  });
}

}  // namespace

Napi::Value map(Call& call) {
  const bool reported = call.flag("reported");
  MapParams params;
  params.op = call.choice("the operation", MapOp::Rescale);
  params.axes = readAxes(call);
  const Operand out =
      readTensor(call, "out", readStrides(call, params.axes, params.out), params.out);
  std::array<Operand, kMostMapInputs> inputs;
  for (int at = 0; at < inputsOf(params.op); ++at) {
    Strided& input = params.inputs[at];
    inputs[at] = readInput(call, readStrides(call, params.axes, input), input);
    if (params.op == MapOp::Normal) requireCounter(input, inputs[at]);
    if (inputs[at].coincides(out) && liesAs(input, params.out)) continue;
    requireDisjoint(inputs[at], out, "out and an input");
  }
  return enqueue(call, reported, &Backend::map, params, inputs, out);
}

Napi::Value reduce(Call& call) {
  const bool reported = call.flag("reported");
  ReduceParams params;
  params.op = call.choice("the operation", ReduceOp::RootMeanSquare);
  const uint64_t length = params.length = call.integer("the axis's length");
  params.eps = call.number("eps");
  params.axes = readAxes(call);
  extent({length, static_cast<uint64_t>(params.axes.count)});
  const Operand out =
      readTensor(call, "out", readStrides(call, params.axes, params.out), params.out);
  std::array<Operand, 2> inputs;
  for (int at = 0; at < inputsOf(params.op); ++at) {
    const uint64_t span = readStrides(call, params.axes, params.inputs[at]);
    const uint64_t step = params.steps[at] = call.integer("a step");
    inputs[at] = readInput(call, length ? span + extent({length - 1, step}) : 0, params.inputs[at]);
    requireDisjoint(inputs[at], out, "out and an input");
  }
  return enqueue(call, reported, &Backend::reduce, params, inputs, out);
}

}  // namespace batchlin::binding
