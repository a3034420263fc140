// Tries whether the current card can run this binary's kernels.
#pragma once

#include <cuda_runtime.h>

namespace batchlin::cuda {

// Runs a kernel that does nothing, and waits for it.
cudaError_t runProbe();

}  // namespace batchlin::cuda
