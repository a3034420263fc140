// The operations that read Cholesky factors: log-determinants and rank-k changes.
#pragma once

#include "native/ops/batch_axes.h"
#include "native/ops/cholesky.h"

namespace batchlin::ops {

struct LogDet final : OneCall<DiagonalParams, &Backend::measureDiagonals, &DiagonalParams::batch> {
  explicit LogDet(Arguments& arguments) {
    p.measure = DiagonalMeasure::LogDet;
    readMatrices(arguments, p);
    p.packed = arguments.flag("packed");
  }

  auto inputs() {
    const size_t elements = extent(p.batch, p.n, p.packed ? 1 : p.n);
    return std::array{Port("factor", p.a, elements, sizeOf(p.dtype))};
  }
  auto outputs() { return std::array{Port("out", p.results, p.batch, sizeof(double))}; }
};

struct Update final : OneCall<UpdateParams, &Backend::choleskyUpdate> {
  size_t factorElements, xElements;

  explicit Update(Arguments& arguments) {
    p.n = arguments.integer("n", 1);
    p.k = arguments.integer("k");
    readBatchAxes(arguments, p);
    factorElements = readBroadcast(arguments, p, p.n, p.factor);
    xElements = readBroadcast(arguments, p, p.k, p.x);
    p.dtype = arguments.choice("dtype", Dtype::Float64);
    p.upper = arguments.flag("upper");
    p.downdate = arguments.flag("downdate");
    p.route = arguments.choice("route", CholeskyRoute::Blocked);
  }

  auto inputs() {
    Port factor("factor", p.factor.data, factorElements, sizeOf(p.dtype));
    return std::array{factor.shared(isShared(p, p.factor)).triangle(p.upper, p.n).mayBe(0),
                      Port("x", p.x.data, xElements, sizeOf(p.dtype)).shared(isShared(p, p.x))};
  }
  auto outputs() {
    return std::array{Port("out", p.out, extent(p.batch, p.n, p.n), sizeOf(p.dtype)),
                      Port("info", p.info, p.batch, sizeof(int32_t))};
  }

  int64_t items() const override { return firstAxisOf(p); }
  void setItems(int64_t count) override { setFirstAxis(p, count); }
};

}  // namespace batchlin::ops
