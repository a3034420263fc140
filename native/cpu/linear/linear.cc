// The product with quantised weights: a blocked product whose right factor is decoded as it is
// read.
#include "native/core/error.h"
#include "native/cpu/matmul/blocked_product.h"

namespace batchlin::cpu {

void linear(Context& context, const LinearParams& params) {
  if (params.plan.route != LinearRoute::Rows) {
    throw Error(ErrorCode::Option, "route: expected 'rows' on the CPU, got a GPU route");
  }
  const auto member = [&](int64_t which) {
    const int64_t first = which * params.secondFrom;
    return Product{
        .m = params.m,
        .n = params.shape.n - params.secondFrom,
        .k = params.shape.k,
        .left = {viewOf(params.x), viewOf(params.gate), params.activation},
        .right = {.values = {which ? params.second : params.weights}, .blocks = &params.shape},
        .residual = viewOf(params.residual).advanced(first * params.residual.columnStride),
        .out = static_cast<std::byte*>(params.out) + first * sizeOf(params.dtype),
        .dtype = params.dtype,
        .outRowStride = params.outPitch,
        .outColumnStride = 1};
  };
  multiplyBlocked(context, params.second ? 2 : 1, member, Watch());
}

}  // namespace batchlin::cpu
