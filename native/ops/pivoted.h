// choleskyPivoted: an item is a matrix.
#pragma once

#include "native/core/pivoted.h"
#include "native/ops/operation.h"

namespace batchlin::ops {

struct Pivoted final : OneCall<PivotedParams, &Backend::choleskyPivoted, &PivotedParams::batch> {
  explicit Pivoted(Arguments& arguments) {
    p.batch = arguments.integer("batch", 1);
    p.n = arguments.integer("n", 1, INT32_MAX);
    p.dtype = arguments.choice("dtype", Dtype::Float64);
    p.columns = arguments.integer("maxRank", 0, INT32_MAX);
    p.tolerance = arguments.number("tolerance");
    if (!(p.tolerance >= 0 && p.tolerance <= 1))
      refuse(ErrorCode::Option, "tolerance", "from 0 to 1");
    p.upper = arguments.flag("upper");
    p.checkFinite = arguments.flag("checkFinite");
    p.route = arguments.choice("route", PivotedRoute::Grid);
    p.threads = static_cast<int>(arguments.integer("threads", 0, 1024));
    p.blocks = static_cast<int>(arguments.integer("blocks", 0, 512));
  }

  auto inputs() { return std::array{Port("a", p.a, extent(p.batch, p.n, p.n), sizeOf(p.dtype))}; }
  auto outputs() {
    return std::array{Port("factor", p.factor, extent(p.batch, p.n, p.columns), sizeOf(p.dtype)),
                      Port("permutation", p.permutation, extent(p.batch, p.n), sizeof(int32_t)),
                      Port("rank", p.rank, p.batch, sizeof(int32_t))};
  }
};

}  // namespace batchlin::ops
