// The small route of the solves in float32, which compiles beside the other type.
#include "cuda/solve/small.cuh"

namespace batchlin::cuda {

void solveSmallFloat32(const Context& context, const SolveParams& params, bool inverting) {
  solveInSmallestOrder<float>(context, params, inverting);
}

}  // namespace batchlin::cuda
