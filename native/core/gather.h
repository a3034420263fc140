// The parameters of take and takeAlong. As in params.h, extents have been checked by the binding.
#pragma once

#include "native/core/strided.h"

namespace batchlin {

// Each element of the dense `out` is that of x at its own offset plus `step` times its index.
struct GatherParams {
  Axes axes;
  Strided x;        // Its strides are 0 along the axes that the indices span in its stead.
  Strided indices;  // int32, from -length to length - 1. A negative one counts from the end.
  int64_t length = 1, step = 1;
  void* out = nullptr;       // Of x's type, and disjoint from both inputs.
  int32_t* fault = nullptr;  // Set by an index out of range, which is then taken as 0.
  Watch watch;

  // Whether each index brings a whole run of consecutive elements: the last axis.
  bool takesRuns() const {
    return x.strides[axes.rank - 1] == 1 && indices.strides[axes.rank - 1] == 0;
  }
};

// The position that an index names, which is inside the axis whatever the index.
BATCHLIN_SHARED inline int64_t positionOf(int32_t index, int64_t length, int32_t* fault) {
  const int64_t position = index < 0 ? index + length : index;
  if (static_cast<uint64_t>(position) < static_cast<uint64_t>(length)) return position;
#ifdef __CUDA_ARCH__
  *fault = 1;
#else
  __atomic_store_n(fault, 1, __ATOMIC_RELAXED);
#endif
  return 0;
}

}  // namespace batchlin
