// The launchers behind the routes of matmul. Each refuses a shape that it cannot take.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/product.h"

namespace batchlin::cuda {

// The members [first, first + count) of a batch.
struct Members {
  int64_t first, count;
};

void multiplyTiny(const Context& context, const MatmulParams& params, Members members);
void multiplyThin(const Context& context, const MatmulParams& params, Members members);
void multiplyOnTensorCores(const Context& context, const MatmulParams& params, Members members);

// With `wanted`, a flag for each tile of kTile x kTile of each member, only those that are set.
void multiplyPlainly(const Context& context, const MatmulParams& params, Members members,
                     const int* wanted = nullptr);

}  // namespace batchlin::cuda
