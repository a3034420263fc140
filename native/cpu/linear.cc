// The product with quantised weights: a blocked product whose right factor is decoded as it is
// read.
#include "native/core/error.h"
#include "native/cpu/blocked_product.h"

namespace batchlin::cpu {

void linear(Context& context, const LinearParams& params) {
  if (params.plan.route != LinearRoute::Rows) {
    throw Error(ErrorCode::Option, "route: expected 'rows' on the CPU, got a GPU route");
  }
  const Product product{.m = params.m,
                        .n = params.shape.n,
                        .k = params.shape.k,
                        .left = {viewOf(params.x), viewOf(params.gate), params.activation},
                        .right = {.values = {params.weights}, .blocks = &params.shape},
                        .residual = viewOf(params.residual),
                        .out = params.out,
                        .dtype = params.dtype,
                        .outRowStride = params.outPitch,
                        .outColumnStride = 1};
  multiplyBlocked(
      context, 1, [&](int64_t) { return product; }, Watch());
}

}  // namespace batchlin::cpu
