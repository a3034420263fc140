// Cholesky with diagonal pivoting, and its routes.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/pivoted.h"

namespace batchlin::cuda {

void choleskyPivoted(const Context& context, const PivotedParams& params);

void pivotedWarp(const Context& context, const PivotedParams& params);
void pivotedBlock(const Context& context, const PivotedParams& params);
void pivotedGrid(const Context& context, const PivotedParams& params);

}  // namespace batchlin::cuda
