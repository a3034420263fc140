// The asynchronous copy by which operands of products reach shared memory.
#pragma once

#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

// As copyAsyncPart<16>, but the word may stay in L1 for other blocks of the multiprocessor.
__device__ __forceinline__ void copyWord(void* to, const void* from, int bytes, bool keptInL1) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %3, 0;"
      "@p cp.async.ca.shared.global [%0], [%1], 16, %2;"
      "@!p cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2; }" ::"r"(sharedAddress(to)),
      "l"(from), "r"(bytes), "r"(int{keptInL1})
      : "memory");
}

}  // namespace batchlin::cuda
