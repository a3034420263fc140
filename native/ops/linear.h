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

// What may be added to a result of `rows` by `width`. It has one row or all, and one column or all.
class Residual {
 public:
  void read(Arguments& arguments, Matrices& residual, int64_t rows, int64_t width) {
    if (!arguments.flag("residual")) return;
    residual.dtype = readNarrowType(arguments);
    const bool oneRow = arguments.flag("oneRow"), oneColumn = arguments.flag("oneColumn");
    columns_ = oneColumn ? 1 : width;
    residual.rowStride = oneRow && rows > 1 ? 0 : columns_;
    residual.columnStride = columns_ == width;
  }

  // `dtype` is that of the result, which is the first output.
  Port port(Matrices& residual, int64_t rows, Dtype dtype) const {
    const bool oneRow = residual.rowStride == 0;
    Port port("residual", residual.data, extent(oneRow ? 1 : rows, columns_),
              sizeOf(residual.dtype));
    return port.shared(oneRow).mayBe(0, residual.dtype == dtype);
  }

 private:
  int64_t columns_ = 0;
};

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
    residual_.read(arguments, p.residual, p.m, p.shape.n);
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
    return std::array{rows("x", p.x), rows("gate", p.gate),
                      weights("weights", p.weights, weightBytes_),
                      weights("the second weights", p.second, p.secondFrom ? weightBytes_ : 0),
                      residual_.port(p.residual, p.m, p.dtype)};
  }
  auto outputs() { return std::array{Port("out", p.out, extent(p.m, p.shape.n), sizeOf(p.dtype))}; }

  void run(Backend& backend, const Watch& watch) override {
    if (runRows > 0) return linearFromHost(backend, p, runRows, watch);
    backend.linear(p);
  }

 private:
  size_t weightBytes_;
  Residual residual_;
};

}  // namespace batchlin::ops
