// An address in shared memory that a chain of dependent steps uses.
#pragma once

#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

// The same address, through a shuffle. The compiler then keeps it in a register, where it would
// otherwise read a slow special register for it again and again, in the chain of a solve too.
template <class T>
__device__ __forceinline__ T* heldInRegister(T* shared) {
  return static_cast<T*>(
      __cvta_shared_to_generic(__shfl_sync(kAllLanes, sharedAddress(shared), 0)));
}

}  // namespace batchlin::cuda
