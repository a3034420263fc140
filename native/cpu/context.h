// What the operations of the CPU back end work with, and their entry points.
#pragma once

#include "native/core/diagonal.h"
#include "native/core/experts.h"
#include "native/core/params.h"
#include "native/core/quantisation.h"
#include "native/core/strided.h"
#include "native/core/top_k.h"
#include "native/core/update.h"
#include "native/cpu/kernels/kernels.h"
#include "native/cpu/runtime/memory.h"
#include "native/cpu/runtime/pool.h"

namespace batchlin::cpu {

struct Context {
  const KernelSet& kernels;
  Memory memory;
  Pool pool;
};

void choleskyInterleaved(Context& context, const CholeskyParams& params);
void choleskyPanel(Context& context, const CholeskyParams& params);
void choleskyUpdate(Context& context, const UpdateParams& params);
void measureDiagonals(Context& context, const DiagonalParams& params);
void pickMatrices(Context& context, const PickParams& params);
void findAsymmetry(Context& context, const SymmetryParams& params);
void matmul(Context& context, const MatmulParams& params);
void linear(Context& context, const LinearParams& params);
void route(Context& context, const RouterParams& params);
void experts(Context& context, const ExpertsParams& params);
void map(Context& context, const MapParams& params);
void reduce(Context& context, const ReduceParams& params);
void topK(Context& context, const TopKParams& params);
// Without a `b`, these two give the inverse of the factored matrix.
void solve(Context& context, const SolveParams& params);
void solvePanel(Context& context, const SolveParams& params);
void invert(Context& context, const InverseParams& params);
void convertBlocks(Context& context, const QuantisationParams& params);

}  // namespace batchlin::cpu
