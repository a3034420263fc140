// topK: an item is a row.
#pragma once

#include "native/ops/operation.h"

namespace batchlin::ops {

struct TopK final : OneCall<TopKParams, &Backend::topK, &TopKParams::rows> {
  explicit TopK(Arguments& arguments) {
    p.rows = arguments.integer("rows", 1);
    p.width = arguments.integer("width", 1, int64_t{1} << 31);
    p.k = arguments.integer("k", 1, p.width);
    p.type = arguments.choice("dtype", Element::Int32);
    p.largest = arguments.flag("largest");
  }

  auto inputs() { return std::array{Port("x", p.x, extent(p.rows, p.width), sizeOf(p.type))}; }
  auto outputs() {
    return std::array{Port("values", p.values, extent(p.rows, p.k), sizeOf(p.type)),
                      Port("indices", p.indices, extent(p.rows, p.k), sizeof(int32_t))};
  }
};

}  // namespace batchlin::ops
