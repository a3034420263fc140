#include "cuda/runtime/crash.h"

#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {
namespace {

__global__ void trap() {
  awaitEarlierKernels();
  __trap();
}

}  // namespace

void queueCrash(const Context& context) { launch<trap>(context, {1, 1}); }

}  // namespace batchlin::cuda
