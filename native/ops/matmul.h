// The dense product, whose operands have strides of their own. An item is a step of the first batch
// axis, or a row.
#pragma once

#include "native/ops/batch_axes.h"

namespace batchlin::ops {

struct Matmul final : Operation {
  MatmulParams p;
  bool paired;  // A batch of two, whose `b` lie in separate memory.
  const void* secondB = nullptr;

  explicit Matmul(Arguments& arguments) {
    p.m = arguments.integer("m", 1);
    p.n = arguments.integer("n", 1);
    p.k = arguments.integer("k");
    readBatchAxes(arguments, p);
    p.dtype = arguments.choice("dtype", Dtype::Float16);
    readLayout(arguments, p.a);
    if ((gated_ = arguments.flag("gate"))) readLayout(arguments, p.gate);
    readLayout(arguments, p.b);
    if ((adds_ = arguments.flag("residual"))) readLayout(arguments, p.residual);
    byRows_ = arguments.flag("byRows");
    paired = arguments.flag("paired");
    if (paired && (p.batchRank != 1 || p.batch != 2 || !isShared(p, p.b))) {
      refuse(ErrorCode::Shape, "a pair", "a batch of two, with one matrix as b");
    }
    p.alpha = arguments.number("alpha");
    p.beta = arguments.number("beta");
    p.activation = arguments.choice("activation", Activation::Gelu);
    p.symmetric = arguments.flag("symmetric");
    if (p.symmetric && (p.m != p.n || byRows_)) {
      refuse(ErrorCode::Shape, "a symmetric product", "square, and not cut");
    }
    p.plan.route = arguments.choice("route", MatmulRoute::Whole);
    p.plan.precision = arguments.choice("precision", Precision::Float16);
    p.plan.hopper = arguments.flag("hopper");
    p.plan.cublasLt = arguments.flag("cublasLt");
    p.plan.tensorCores = arguments.flag("tensorCores");
    p.plan.groupSize = arguments.integer("groupSize", 1);
    p.plan.tileRows = arguments.integer("tileRows");
    p.plan.tileColumns = arguments.integer("tileColumns");
    p.plan.splits = arguments.integer("splits", 1);
  }

  auto inputs() {
    const Port b = portOf("b", p.b, p.n, p.k);
    return std::array{
        portOf("a", p.a, p.m, p.k), portOf("gate", p.gate, p.m, gated_ ? p.k : 0), b,
        Port("the second b", secondB, paired ? b.bytes / b.alignment : 0, b.alignment).shared(),
        portOf("residual", p.residual, p.m, adds_ ? p.n : 0).mayBe(0, liesAsOut(p.residual))};
  }
  auto outputs() {
    return std::array{Port("out", p.out, extent(p.batch, p.m, p.n), sizeOf(p.dtype))};
  }

  int64_t items() const override { return byRows_ ? p.m : firstAxisOf(p); }
  void setItems(int64_t count) override { byRows_ ? void(p.m = count) : setFirstAxis(p, count); }

  void run(Backend& backend, const Watch& watch) override {
    MatmulParams own = p;
    if (paired) {
      const auto gap = reinterpret_cast<intptr_t>(secondB) - reinterpret_cast<intptr_t>(p.b.data);
      own.b.batchStrides[0] = gap / static_cast<intptr_t>(sizeOf(p.b.dtype));
    } else {
      own.watch = watch;
    }
    backend.matmul(own);
  }

 private:
  void readLayout(Arguments& arguments, Matrices& input) const {
    input.dtype = arguments.choice("dtype", Dtype::Float16);
    if (input.dtype == Dtype::Float64 && p.dtype != Dtype::Float64) {
      refuse(ErrorCode::Option, "out", "float64, as an operand is");
    }
    input.rowStride = arguments.integer("a stride");
    input.columnStride = arguments.integer("a stride");
    for (int axis = 0; axis < p.batchRank; ++axis) {
      input.batchStrides[axis] = arguments.integer("a stride");
    }
  }

  Port portOf(const char* name, Matrices& input, int64_t rows, int64_t columns) const {
    if (columns == 0) return Port(name, input.data, 0, sizeOf(input.dtype));
    // From the first element to the last. Each term is below 2^53, so their sum cannot wrap.
    size_t span = 1 + extent(rows - 1, input.rowStride) + extent(columns - 1, input.columnStride);
    for (int axis = 0; axis < p.batchRank; ++axis) {
      span += extent(p.batchSizes[axis] - 1, input.batchStrides[axis]);
    }
    const int64_t step = !byRows_ ? input.batchStrides[0] : &input == &p.b ? 0 : input.rowStride;
    const size_t elements = step == 0 ? span : extent(items(), step);
    if (span > elements) refuse(ErrorCode::Shape, name, "of items that do not overlap");
    return Port(name, input.data, elements, sizeOf(input.dtype))
        .shared(step == 0 && (byRows_ || p.batchRank > 0));
  }

  bool liesAsOut(const Matrices& input) const {
    bool same = input.dtype == p.dtype;
    size_t dense = 1;
    const auto compare = [&](int64_t size, size_t stride) {
      same = same && (size == 1 || stride == dense);
      dense *= size;
    };
    compare(p.n, input.columnStride);
    compare(p.m, input.rowStride);
    for (int axis = p.batchRank - 1; axis >= 0; --axis) {
      compare(p.batchSizes[axis], input.batchStrides[axis]);
    }
    return same;
  }

  bool gated_, adds_, byRows_;
};

}  // namespace batchlin::ops
