// The product with quantised weights: an item is a row of x.
#pragma once

#include "native/ops/weights.h"

namespace batchlin::ops {

inline Dtype readNarrowType(Arguments& arguments) {
  const Dtype dtype = arguments.choice("dtype", Dtype::Float16);
  if (dtype == Dtype::Float64) refuse(ErrorCode::Option, "dtype", "float32 or float16");
  return dtype;
}

// Reads the type of dense rows that lie `pitch` elements apart.
inline Matrices readRows(Arguments& arguments, int64_t pitch) {
  return {.dtype = readNarrowType(arguments), .rowStride = pitch, .columnStride = 1};
}

struct Linear final : OneCall<LinearParams, &Backend::linear, &LinearParams::m> {
  int64_t runRows;  // 0 for packed weights. Otherwise they are GGUF blocks on the host.

  // `gap` elements lie between the rows of x, and of the gate.
  explicit Linear(Arguments& arguments, int64_t gap = 0) {
    p.shape = readWeightsShape(arguments);
    runRows = arguments.integer("runRows");
    weightBytes_ =
        runRows > 0 ? p.shape.n * p.shape.rowBytes() : arguments.backend().packedBytes(p.shape);
    if (arguments.flag("paired")) {
      if (runRows > 0 || p.shape.promoted) {
        refuse(ErrorCode::Option, "a pair", "resident, and not promoted");
      }
      p.secondFrom = (p.shape.n + kRunAlignment - 1) / kRunAlignment * kRunAlignment;
      p.shape.n += p.secondFrom;
    }
    p.outPitch = p.shape.n;
    p.m = arguments.integer("m", 1);
    p.x = readRows(arguments, p.shape.k + gap);
    if (arguments.flag("gate")) p.gate = readRows(arguments, p.shape.k + gap);
    if (arguments.flag("residual")) {
      p.residual.dtype = readNarrowType(arguments);
      const bool oneRow = arguments.flag("oneRow"), oneColumn = arguments.flag("oneColumn");
      residualColumns_ = oneColumn ? 1 : p.shape.n;
      p.residual.rowStride = oneRow && p.m > 1 ? 0 : residualColumns_;
      p.residual.columnStride = residualColumns_ == p.shape.n;
    }
    p.dtype = readNarrowType(arguments);
    p.activation = arguments.choice("activation", Activation::Gelu);
    p.plan.route = arguments.choice("route", LinearRoute::TensorCore);
    p.plan.hopper = arguments.flag("hopper");
    p.plan.cublasLt = arguments.flag("cublasLt");
    p.plan.tokens = arguments.integer("tokens", 1);
    p.plan.splits = arguments.integer("splits", 1);
  }

  // In the order of Matmul's.
  auto inputs() {
    const auto rows = [&](const char* name, Matrices& input) {
      const size_t elements = input.rowStride ? extent(p.m - 1, input.rowStride) + p.shape.k : 0;
      return Port(name, input.data, elements, sizeOf(input.dtype));
    };
    const auto weights = [&](const char* name, const void*& data, size_t bytes) {
      Port port = Port(name, data, bytes, 1).shared();
      return runRows > 0 ? port.within(Reach::Host, 1)
                         : port.within(Reach::Device, kPackedAlignment);
    };
    const bool oneRow = p.residual.rowStride == 0;
    Port residual("residual", p.residual.data, extent(oneRow ? 1 : p.m, residualColumns_),
                  sizeOf(p.residual.dtype));
    return std::array{rows("x", p.x), rows("gate", p.gate),
                      weights("weights", p.weights, weightBytes_),
                      weights("the second weights", p.second, p.secondFrom ? weightBytes_ : 0),
                      residual.shared(oneRow).mayBe(0, p.residual.dtype == p.dtype)};
  }
  auto outputs() { return std::array{Port("out", p.out, extent(p.m, p.shape.n), sizeOf(p.dtype))}; }

  void run(Backend& backend, const Watch& watch) override {
    if (runRows > 0) return linearFromHost(backend, p, runRows, watch);
    backend.linear(p);
  }

 private:
  size_t weightBytes_;
  int64_t residualColumns_ = 0;
};

}  // namespace batchlin::ops
