// Turns a CUDA status into a batchlin::Error.
#include "cuda/runtime/context.h"

#include "cuda/runtime/crossings.h"
#include "cuda/runtime/diagnosis.h"
#include "native/core/error.h"

namespace batchlin::cuda {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Else the next launch on this thread would be blamed for this failure.
  if (isFatal(status)) throw Error(ErrorCode::DeviceLost, whyFailed(status, action));
  throw Error(status == cudaErrorMemoryAllocation ? ErrorCode::OutOfMemory : ErrorCode::Device,
              whyFailed(status, action));
}

void readBack(const Context& context, void* host, const void* from, size_t bytes) {
  check(copyAcross(host, from, bytes, context.stream), "reading a verdict");
  check(waitFor(context.stream), "running queued work");
}

}  // namespace batchlin::cuda
