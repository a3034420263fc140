// What a kernel's launcher may use of its device.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "native/core/error.h"
#include "native/core/facts.h"
#include "native/core/params.h"

namespace batchlin::cuda {

class MemoryPool;
class CublasLt;

// Throws batchlin::Error, naming `action`, unless `status` is success.
void check(cudaError_t status, const char* action);

constexpr int kCounters = 2048;

struct Context {
  const DeviceFacts& facts;
  cudaStream_t stream;
  MemoryPool& pool;
  CublasLt& cublasLt;
  // kCounters words that are zero between kernels: a kernel that counts in them resets them.
  unsigned* counters;
  bool allowsEarlyStarts = true;  // See cuda/common/launch.cuh.
};

// Waits for the work queued so far, and copies a few of its results to the host.
void readBack(const Context& context, void* host, const void* from, size_t bytes);

}  // namespace batchlin::cuda
