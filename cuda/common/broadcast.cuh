// Where a member of a batch finds an operand that may be broadcast.
#pragma once

#include <cstdint>

namespace batchlin::cuda {

// In elements. `p` has batchRank and batchSizes, and `operand` has batchStrides.
template <class Params, class Operand>
__device__ __forceinline__ int64_t offsetOf(const Params& p, const Operand& operand,
                                            int64_t member) {
  int64_t offset = 0;
#pragma unroll 1
  for (int axis = p.batchRank - 1; axis > 0; --axis) {
    offset += member % p.batchSizes[axis] * operand.batchStrides[axis];
    member /= p.batchSizes[axis];
  }
  return offset + member * operand.batchStrides[0];
}

}  // namespace batchlin::cuda
