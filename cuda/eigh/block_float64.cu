#include "cuda/eigh/block.cuh"

namespace batchlin::cuda::eigen {

void solveOnChip(const Context& context, const EighJob<double>& job) {
  if (job.n <= 16) return solveInCrews<double, 16>(context, job);
  if (job.n <= 32) return solveInCrews<double, 32>(context, job);
  if (job.n <= 64) return solveInCrews<double, 64>(context, job);
  solveInCrews<double, kMostOnChip<double>>(context, job);
}

}  // namespace batchlin::cuda::eigen
