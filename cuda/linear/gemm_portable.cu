// gemm_kernel.cuh for any card.
#include "cuda/linear/gemm_kernel.cuh"

namespace batchlin::cuda {

void multiplyStagesPortably(const Context& context, const LinearParams& p, const GemmJob& job) {
  if (job.tokens == 16) return launchTiles<PortableEngine, 16>(context, p, job);
  launchTiles<PortableEngine, 64>(context, p, job);
}

}  // namespace batchlin::cuda
