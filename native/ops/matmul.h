// The dense product, whose operands have strides of their own.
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
    a_ = readLayout(arguments, p.m, p.k, p.a);
    if (arguments.flag("gate")) gate_ = readLayout(arguments, p.m, p.k, p.gate);
    b_ = readLayout(arguments, p.n, p.k, p.b);
    if (arguments.flag("residual")) residual_ = readLayout(arguments, p.m, p.n, p.residual);
    paired = arguments.flag("paired");
    if (paired && (p.batchRank != 1 || p.batch != 2 || !isShared(p, p.b))) {
      refuse(ErrorCode::Shape, "a pair", "a batch of two, with one matrix as b");
    }
    p.alpha = arguments.number("alpha");
    p.beta = arguments.number("beta");
    p.activation = arguments.choice("activation", Activation::Gelu);
    p.symmetric = arguments.flag("symmetric");
    if (p.symmetric && p.m != p.n) refuse(ErrorCode::Shape, "a symmetric product", "square");
    p.plan.route = arguments.choice("route", MatmulRoute::Shallow);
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
    const auto port = [&](const char* name, Matrices& input, size_t elements) {
      return Port(name, input.data, elements, sizeOf(input.dtype)).shared(isShared(p, input));
    };
    return std::array{port("a", p.a, a_), port("gate", p.gate, gate_), port("b", p.b, b_),
                      Port("the second b", secondB, paired ? b_ : 0, sizeOf(p.b.dtype)).shared(),
                      port("residual", p.residual, residual_).mayBe(0, liesAsOut(p.residual))};
  }
  auto outputs() {
    return std::array{Port("out", p.out, extent(p.batch, p.m, p.n), sizeOf(p.dtype))};
  }

  int64_t items() const override { return divisible_ ? firstAxisOf(p) : 1; }
  void setItems(int64_t count) override {
    if (divisible_) setFirstAxis(p, count);
  }

  void run(Backend& backend, const Watch& watch) override {
    if (paired) {
      const auto gap = reinterpret_cast<intptr_t>(secondB) - reinterpret_cast<intptr_t>(p.b.data);
      p.b.batchStrides[0] = gap / static_cast<intptr_t>(sizeOf(p.b.dtype));
    } else {
      p.watch = watch;
    }
    backend.matmul(p);
  }

 private:
  // Reads a type and strides, and gives the elements from the first to the last.
  size_t readLayout(Arguments& arguments, int64_t rows, int64_t columns, Matrices& input) {
    input.dtype = arguments.choice("dtype", Dtype::Float16);
    if (input.dtype == Dtype::Float64 && p.dtype != Dtype::Float64) {
      refuse(ErrorCode::Option, "out", "float64, as an operand is");
    }
    // Each term is below 2^53, so their sum cannot wrap.
    size_t elements = 1;
    const auto readStride = [&](int64_t size) {
      const int64_t stride = arguments.integer("a stride");
      if (size > 0) elements += extent(size - 1, stride);
      return stride;
    };
    input.rowStride = readStride(rows);
    input.columnStride = readStride(columns);
    for (int axis = 0; axis < p.batchRank; ++axis) {
      input.batchStrides[axis] = readStride(p.batchSizes[axis]);
    }
    if (columns == 0) return 0;
    const int64_t step = input.batchStrides[0];
    divisible_ = divisible_ && (step == 0 || extent(p.batchSizes[0], step) == elements);
    return elements;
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

  size_t a_, b_, gate_ = 0, residual_ = 0;  // Elements.
  bool divisible_ = true;                   // No item reaches outside its own part of an operand.
};

}  // namespace batchlin::ops
