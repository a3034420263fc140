#include "native/binding/linear.h"

#include <string>

#include "native/core/error.h"
#include "native/core/host_weights.h"

namespace batchlin::binding {
namespace {

constexpr int64_t kRunAlignment = 16;     // Rows.
constexpr size_t kPackedAlignment = 256;  // Bytes, which no back end's allocate() passes.
// No back end pads a side by more, or spends more bytes on a weight.
constexpr uint64_t kMostPadding = 256, kMostBytesPerWeight = 8;

void require(bool holds, ErrorCode code, const char* expected) {
  if (!holds) throw Error(code, std::string("Expected ") + expected + ".");
}

Operand readPacked(Call& call, const WeightsShape& shape) {
  const size_t bytes = call.connection().backend().packedBytes(shape);
  Operand packed = call.operand("weights", bytes, kPackedAlignment);
  require(packed.buffer != nullptr, ErrorCode::Option, "weights to be a buffer handle");
  return packed;
}

// A dense matrix that either has a side of the product or is broadcast along it. `gap` elements lie
// between its rows.
Operand readMatrix(Call& call, const char* name, int64_t rows, int64_t columns, uint64_t gap,
                   Matrices& matrix) {
  if (!call.flag(name)) return {};
  matrix.dtype = readNarrowType(call);
  const uint64_t height = call.flag("broadcastsRows") ? 1 : rows;
  const uint64_t width = call.flag("broadcastsColumns") ? 1 : columns;
  matrix.rowStride = height == static_cast<uint64_t>(rows) ? width + gap : 0;
  matrix.columnStride = width == static_cast<uint64_t>(columns) ? 1 : 0;
  const size_t element = sizeOf(matrix.dtype);
  return call.operand(name, extent({height, width + gap, element}) - gap * element, element);
}

LinearPlan readPlan(Call& call) {
  LinearPlan plan;
  plan.route = call.choice("route", LinearRoute::TensorCore);
  plan.hopper = call.flag("hopper");
  plan.cublasLt = call.flag("cublasLt");
  plan.tokens = call.integer("tokens", 1);
  plan.splits = call.integer("splits", 1);
  return plan;
}

}  // namespace

WeightsShape readWeightsShape(Call& call) {
  WeightsShape shape;
  shape.format = call.choice("format", BlockFormat::TQ2_0);
  const uint64_t n = shape.n = call.integer("n", 1);
  const uint64_t k = shape.k = call.integer("k", 1);
  shape.promoted = call.flag("promoted");
  const int block = withFormat(shape.format, []<class Format>() { return Format::kWeights; });
  require(k % block == 0, ErrorCode::Shape, "k to be a multiple of the format's block");
  // So that no size that is derived from the shape can overflow.
  extent({n + kMostPadding, k + kMostPadding, kMostBytesPerWeight});
  return shape;
}

Dtype readNarrowType(Call& call) {
  const Dtype dtype = call.choice("dtype", Dtype::Float16);
  require(dtype != Dtype::Float64, ErrorCode::Option, "dtype to be float32 or float16");
  return dtype;
}

Napi::Value packedBytes(Call& call) {
  const size_t bytes = call.connection().backend().packedBytes(readWeightsShape(call));
  return Napi::Number::New(call.env(), static_cast<double>(bytes));
}

Napi::Value packWeights(Call& call) {
  const bool reported = call.flag("reported");
  const WeightsShape shape = readWeightsShape(call);
  const Operand packed = readPacked(call, shape);
  const int64_t first = call.integer("firstRow", 0, shape.n - 1);
  const int64_t rows = call.integer("rows", 1, shape.n - first);
  require(first % kRunAlignment == 0 && (rows % kRunAlignment == 0 || first + rows == shape.n),
          ErrorCode::Option, "a run of rows to start and end on multiples of 16");
  const Operand blocks = call.hostArray("blocks", rows * shape.rowBytes(), 1);
  return call.enqueue(reported, these(), these(packed), [=](Backend& backend) {
    packFromHost(backend, shape, packed.address(), blocks.address(), first, rows);
  });
}

Napi::Value linear(Call& call) {
  const bool reported = call.flag("reported");
  LinearParams params;
  const WeightsShape shape = params.shape = readWeightsShape(call);
  const int64_t runRows = call.integer("runRows");
  const bool streamed = runRows > 0;
  const Operand weights =
      streamed ? call.hostArray("weights", shape.n * shape.rowBytes(), 1) : readPacked(call, shape);
  Operand second;
  if (call.flag("second")) {
    require(!streamed && !shape.promoted, ErrorCode::Option, "a pair to be resident, not promoted");
    second = readPacked(call, shape);
    params.secondFrom = (shape.n + kRunAlignment - 1) / kRunAlignment * kRunAlignment;
    params.shape.n += params.secondFrom;
  }
  const uint64_t m = params.m = call.integer("m", 1);
  const uint64_t n = params.outPitch = params.shape.n;
  const uint64_t gap = call.integer("gap");
  const Operand x = readMatrix(call, "x", params.m, shape.k, gap, params.x);
  const Operand gate = readMatrix(call, "gate", params.m, shape.k, gap, params.gate);
  const Operand residual = readMatrix(call, "residual", params.m, n, 0, params.residual);
  require(x.bytes > 0, ErrorCode::Option, "x to be given");
  params.dtype = readNarrowType(call);
  const size_t element = sizeOf(params.dtype);
  const Operand out = call.operand("out", extent({m, n, element}), element);
  requireDisjoint(weights, out, "weights and out");
  requireDisjoint(second, out, "weights and out");
  requireDisjoint(x, out, "x and out");
  requireDisjoint(gate, out, "gate and out");
  if (!residual.coincides(out) || params.residual.dtype != params.dtype) {
    requireDisjoint(residual, out, "residual and out");
  }
  params.activation = call.choice("activation", Activation::Gelu);
  params.plan = readPlan(call);
  const Watch watch = call.watch();

  return call.enqueue(reported, these(weights, second, x, gate, residual), these(out),
                      [=](Backend& backend) {
                        LinearParams bound = params;
                        bound.weights = weights.address();
                        bound.second = second.address();
                        bound.x.data = x.address();
                        bound.gate.data = gate.address();
                        bound.residual.data = residual.address();
                        bound.out = out.address();
                        if (streamed) return linearFromHost(backend, bound, runRows, watch);
                        backend.linear(bound);
                      });
}

}  // namespace batchlin::binding
