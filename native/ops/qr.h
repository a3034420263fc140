// qr: an item is a matrix.
#pragma once

#include "native/core/qr.h"
#include "native/ops/operation.h"

namespace batchlin::ops {

struct Qr final : OneCall<QrParams, &Backend::qr, &QrParams::batch> {
  explicit Qr(Arguments& arguments) {
    p.batch = arguments.integer("batch", 1);
    p.m = arguments.integer("m", 1);
    p.mode = arguments.choice("mode", QrMode::R);
    p.n = arguments.integer("n", p.mode == QrMode::Complete ? 0 : 1);
    p.dtype = arguments.choice("dtype", Dtype::Float64);
    p.plan.read(arguments);
  }

  auto inputs() { return std::array{Port("a", p.a, extent(p.batch, p.m, p.n), sizeOf(p.dtype))}; }
  // A call without Q gives only the first.
  auto outputs() {
    const bool withQ = p.mode != QrMode::R;
    const Port q("q", p.q, extent(p.batch, p.m, p.rows(), withQ), sizeOf(p.dtype));
    const Port r("r", p.r, extent(p.batch, p.rows(), p.n), sizeOf(p.dtype));
    return withQ ? std::array{q, r} : std::array{r, q};
  }
};

}  // namespace batchlin::ops
