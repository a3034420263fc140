// Two thread blocks of a Hopper cluster, which can reach each other's shared memory.
#pragma once

#include "cuda/common/ptx.cuh"

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define BATCHLIN_CLUSTER_OF(blocks) __cluster_dims__(blocks, 1, 1)
#else
#define BATCHLIN_CLUSTER_OF(blocks)
#endif

namespace batchlin::cuda {

// All threads of both blocks call this: once their barriers exist, and before they end.
__device__ __forceinline__ void syncPair() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Arrives at the barrier that block `rank` has in the same place.
__device__ __forceinline__ void arriveIn(int rank, PhaseBarrier& barrier) {
  asm volatile(
      "{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
      "mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(barrier.address()),
      "r"(rank)
      : "memory");
}

}  // namespace batchlin::cuda
