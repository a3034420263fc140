// The launchers behind the Cholesky routes. Each refuses a shape that it cannot take. In a reduced
// precision the input must be apart from the factor.
#pragma once

#include "cuda/cholesky/batch.h"
#include "cuda/runtime/context.h"
#include "native/core/params.h"

namespace batchlin::cuda {

// warp: n <= 64, in registers.
void factorInWarps(const Context& context, const Batch& batch);
void factorInWarps(const Context& context, const BatchOf<double>& batch);

// block, for a matrix that fits in shared memory.
void factorResident(const Context& context, const Batch& batch, Precision precision);
void factorResident(const Context& context, const BatchOf<double>& batch);

// block for larger matrices, mcta and blocked: tile by tile, with a workspace for all of `batch`.
void factorTiled(const Context& context, const Batch& batch, const CholeskyPlan& plan,
                 const Watch& watch);

// The rest of block, mcta and blocked in float64; and the first two without tensor cores.
void factorWideTiles(const Context& context, const Batch& batch, const CholeskyPlan& plan,
                     const Watch& watch);
void factorWideTiles(const Context& context, const BatchOf<double>& batch, const CholeskyPlan& plan,
                     const Watch& watch);

}  // namespace batchlin::cuda
