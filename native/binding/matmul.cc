// The dense product: its strided operands, their extents, and its call to the back end.
#include "native/binding/matmul.h"

#include "native/binding/batch_axes.h"
#include "native/core/host_matmul.h"

namespace batchlin::binding {
namespace {

constexpr std::array kInputNames = {"a", "gate", "b", "residual"};

struct Product {
  MatmulParams params;
  std::array<Operand, kMatmulInputs.size()> inputs;  // Empty where one is left out.
  Operand out;

  // For the back end's thread, unless all operands are in host memory.
  MatmulParams bound() const {
    MatmulParams result = params;
    for (size_t at = 0; at < inputs.size(); ++at) {
      if (inputs[at].bytes > 0) (result.*kMatmulInputs[at]).data = inputs[at].address();
    }
    result.out = out.address();
    return result;
  }
};

void readSizes(Call& call, MatmulParams& params) {
  params.m = call.integer("m", 1);
  params.n = call.integer("n", 1);
  params.k = call.integer("k");
  readBatchAxes(call, params);
}

// Reads a type and strides, and gives the bytes from the first element to the end of the last.
size_t readLayout(Call& call, const MatmulParams& params, int64_t rows, int64_t columns,
                  Matrices& input) {
  input.dtype = call.choice("dtype", Dtype::Float16);
  if (input.dtype == Dtype::Float64 && params.dtype != Dtype::Float64) {
    throw Error(ErrorCode::Option, "Expected out to be float64, as an operand is.");
  }
  // Each term is below 2^53, so their sum cannot wrap.
  uint64_t elements = 1;
  const auto readStride = [&](uint64_t size) {
    const uint64_t stride = call.integer("a stride");
    if (size > 0) elements += extent({size - 1, stride});
    return static_cast<int64_t>(stride);
  };
  input.rowStride = readStride(rows);
  input.columnStride = readStride(columns);
  for (int axis = 0; axis < params.batchRank; ++axis) {
    input.batchStrides[axis] = readStride(params.batchSizes[axis]);
  }
  return columns == 0 ? 0 : extent({elements, sizeOf(input.dtype)});
}

bool liesAsOut(const Matrices& input, const MatmulParams& params) {
  bool same = input.dtype == params.dtype;
  int64_t dense = 1;
  const auto compare = [&](int64_t size, int64_t stride) {
    same = same && (size == 1 || stride == dense);
    dense *= size;
  };
  compare(params.n, input.columnStride);
  compare(params.m, input.rowStride);
  for (int axis = params.batchRank - 1; axis >= 0; --axis) {
    compare(params.batchSizes[axis], input.batchStrides[axis]);
  }
  return same;
}

MatmulPlan readPlan(Call& call) {
  MatmulPlan plan;
  plan.route = call.choice("route", MatmulRoute::Shallow);
  plan.precision = call.choice("precision", Precision::Float16);
  plan.hopper = call.flag("hopper");
  plan.cublasLt = call.flag("cublasLt");
  plan.tensorCores = call.flag("tensorCores");
  plan.groupSize = call.integer("groupSize", 1);
  plan.tileRows = call.integer("tileRows");
  plan.tileColumns = call.integer("tileColumns");
  plan.splits = call.integer("splits", 1);
  return plan;
}

// readMemory(name, bytes, alignment) reads where one operand is.
template <class ReadMemory>
Product readProduct(Call& call, ReadMemory readMemory) {
  Product product;
  MatmulParams& params = product.params;
  readSizes(call, params);
  params.dtype = call.choice("dtype", Dtype::Float16);
  const uint64_t batch = params.batch, m = params.m, n = params.n, element = sizeOf(params.dtype);
  product.out = readMemory("out", extent({batch, m, n, element}), element);

  for (size_t at = 0; at < kMatmulInputs.size(); ++at) {
    Matrices& input = params.*kMatmulInputs[at];
    const bool isResidual = &input == &params.residual;
    if ((isResidual || &input == &params.gate) && !call.flag(kInputNames[at])) continue;
    const int64_t rows = &input == &params.b ? params.n : params.m;
    const size_t bytes = readLayout(call, params, rows, isResidual ? params.n : params.k, input);
    const Operand& memory = product.inputs[at] =
        readMemory(kInputNames[at], bytes, sizeOf(input.dtype));
    if (isResidual && memory.coincides(product.out) && liesAsOut(input, params)) continue;
    requireDisjoint(memory, product.out, "out and an input");
  }

  params.alpha = call.number("alpha");
  params.beta = call.number("beta");
  params.activation = call.choice("activation", Activation::Gelu);
  params.symmetric = call.flag("symmetric");
  if (params.symmetric && params.m != params.n) {
    throw Error(ErrorCode::Shape, "Expected a symmetric product to be square.");
  }
  params.plan = readPlan(call);
  return product;
}

// A stream cuts an input into equal parts, so an item must not reach outside its own.
void requireWholeItems(const Matrices& input, size_t bytes, uint64_t items) {
  const uint64_t stride = input.batchStrides[0];
  if (bytes == 0 || stride == 0 || extent({items, stride, sizeOf(input.dtype)}) == bytes) return;
  throw Error(ErrorCode::Shape, "Expected a host operand to be dense along its first batch axis.");
}

}  // namespace

Napi::Value matmul(Call& call) {
  const bool reported = call.flag("reported");
  Product product = readProduct(call, call.operands());
  product.params.watch = call.watch();
  return call.enqueue(reported, product.inputs, these(product.out),
                      [product](Backend& backend) { backend.matmul(product.bound()); });
}

Napi::Value matmulPair(Call& call) {
  const bool reported = call.flag("reported");
  const Product product = readProduct(call, call.operands());
  const MatmulParams& params = product.params;
  if (params.batchRank != 1 || params.batch != 2 || params.b.batchStrides[0] != 0) {
    throw Error(ErrorCode::Shape, "Expected a batch of two, and one matrix as b.");
  }
  const auto& [a, gate, b, residual] = product.inputs;
  const auto element = static_cast<intptr_t>(sizeOf(params.b.dtype));
  const Operand second = call.operand("the second b", b.bytes, element);
  requireDisjoint(second, product.out, "out and an input");
  return call.enqueue(
      reported, these(a, gate, b, second, residual), these(product.out), [=](Backend& backend) {
        MatmulParams bound = product.bound();
        const intptr_t gap =
            reinterpret_cast<intptr_t>(second.address()) - reinterpret_cast<intptr_t>(bound.b.data);
        bound.b.batchStrides[0] = gap / element;
        backend.matmul(bound);
      });
}

Napi::Value matmulHost(Call& call) {
  const bool reported = call.flag("reported");
  const Product product = readProduct(call, call.hostArrays());
  HostMatmul job{.params = product.bound()};
  for (size_t at = 0; at < kMatmulInputs.size(); ++at) {
    job.inputBytes[at] = product.inputs[at].bytes;
    requireWholeItems(job.params.*kMatmulInputs[at], job.inputBytes[at], job.items());
  }
  job.fresh = call.flag("fresh");
  job.chunkItems = call.integer("chunkItems", 1, job.items());
  job.params.watch = call.watch();
  return call.enqueue(reported, these(), these(),
                      [job](Backend& backend) { matmulOnHost(backend, job); });
}

}  // namespace batchlin::binding
