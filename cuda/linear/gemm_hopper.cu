// gemm_kernel.cuh with wgmma and bulk copies.
#include "cuda/linear/gemm_kernel.cuh"

namespace batchlin::cuda {

void multiplyStagesOnHopper(const Context& context, const LinearParams& p, const GemmJob& job) {
  if (job.tokens == 16) return launchTiles<HopperEngine, 16>(context, p, job);
  if (job.tokens == 64) return launchTiles<HopperEngine, 64>(context, p, job);
  launchTiles<HopperEngine, 128>(context, p, job);
}

}  // namespace batchlin::cuda
