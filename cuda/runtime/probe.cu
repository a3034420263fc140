#include "cuda/runtime/probe.h"

namespace batchlin::cuda {
namespace {

__global__ void probe() {}

}  // namespace

cudaError_t runProbe() {
  cudaLaunchConfig_t config{};
  config.gridDim = config.blockDim = dim3(1);
  // The default stream would wait for the work of other threads.
  cudaError_t status = cudaStreamCreateWithFlags(&config.stream, cudaStreamNonBlocking);
  if (status != cudaSuccess) return status;
  status = cudaLaunchKernelEx(&config, probe);
  if (status == cudaSuccess) status = cudaStreamSynchronize(config.stream);
  cudaStreamDestroy(config.stream);
  return status;
}

}  // namespace batchlin::cuda
