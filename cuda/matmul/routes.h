// The launchers behind the routes of matmul. Each refuses a shape that it cannot take.
#pragma once

#include <algorithm>

#include "cuda/runtime/context.h"
#include "native/core/product.h"

namespace batchlin::cuda {

// The members [first, first + count) of a batch.
struct Members {
  int64_t first, count;
};

// Elements from one row of a result to the next, and from one member to the next.
struct OutStrides {
  int64_t row, member;

  __host__ __device__ static OutStrides dense(const MatmulParams& p) { return {p.n, p.m * p.n}; }
};

// Whether all members have the same matrix, or none.
inline bool isShared(const Matrices& operand) {
  return !operand.data ||
         std::ranges::all_of(operand.batchStrides, [](int64_t s) { return s == 0; });
}

void multiplyTiny(const Context& context, const MatmulParams& params, Members members);
void multiplyThin(const Context& context, const MatmulParams& params, Members members);
void multiplyTiledFloat16(const Context& context, const MatmulParams& params, Members members,
                          OutStrides out);
void multiplyTiledFloat32(const Context& context, const MatmulParams& params, Members members,
                          OutStrides out);
void multiplyTiledFloat64(const Context& context, const MatmulParams& params, Members members,
                          OutStrides out);
void multiplyPickedFloat16(const Context& context, const MatmulParams& params, Members members,
                           OutStrides out);
void multiplyPickedFloat32(const Context& context, const MatmulParams& params, Members members,
                           OutStrides out);
void multiplyShallowly(const Context& context, const MatmulParams& params, Members members);
void multiplyWhole(const Context& context, const MatmulParams& params, Members members);
void multiplySmall(const Context& context, const MatmulParams& params, Members members);
void multiplyBulkFloat16(const Context& context, const MatmulParams& params, Members members);
void multiplyBulkFloat64(const Context& context, const MatmulParams& params, Members members,
                         OutStrides out);
void multiplyOnTensorCores(const Context& context, const MatmulParams& params, Members members);

// With `wanted`, a flag for each tile of kTile x kTile of each member, only those that are set.
void multiplyPlainly(const Context& context, const MatmulParams& params, Members members,
                     const int* wanted = nullptr);

}  // namespace batchlin::cuda
