// The CUDA calls in which host and device meet. They go through here so that they are counted.
#pragma once

#include <cuda_runtime.h>

#include "native/core/crossings.h"

namespace batchlin::cuda {

inline cudaError_t waitFor(cudaStream_t stream) {
  ++crossings.waits;
  return cudaStreamSynchronize(stream);
}

inline cudaError_t waitFor(cudaEvent_t event) {
  ++crossings.waits;
  return cudaEventSynchronize(event);
}

inline cudaError_t copyAcross(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  ++crossings.copies;
  return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
}

inline cudaError_t copyAcross(const cudaMemcpy3DParms& copy, cudaStream_t stream) {
  ++crossings.copies;
  return cudaMemcpy3DAsync(&copy, stream);
}

}  // namespace batchlin::cuda
