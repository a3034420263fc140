// The small route of the solves in float64, which compiles beside the other type.
#include "cuda/solve/small.cuh"

namespace batchlin::cuda {

void solveSmallFloat64(const Context& context, const SolveParams& params, bool inverting) {
  solveInSmallestOrder<double>(context, params, inverting);
}

}  // namespace batchlin::cuda
