#include "cuda/eigh/block.cuh"

namespace batchlin::cuda::eigen {

void solveOnChip(const Context& context, const EighJob<float>& job) {
  if (job.n <= 16) return solveInCrews<float, 16>(context, job);
  if (job.n <= 32) return solveInCrews<float, 32>(context, job);
  if (job.n <= 64) return solveInCrews<float, 64>(context, job);
  solveInCrews<float, kMostOnChip<float>>(context, job);
}

}  // namespace batchlin::cuda::eigen
