// Parameters of the conversions between float32 and GGUF's blocks. Both arrays are in host memory,
// and disjoint.
#pragma once

#include <cstdint>

#include "native/core/block_formats.h"
#include "native/core/watch.h"

namespace batchlin {

struct QuantisationParams {
  // Fills `bytes`, as Q4_K or Q8_0; otherwise `values` is filled. A value that the format cannot
  // hold is an ErrorCode::Dtype, before any write.
  bool quantise = false;
  BlockFormat format = BlockFormat::Q4_K;
  int64_t rows = 1, k = 0;   // Each at least 1, and k a multiple of the format's block.
  float* values = nullptr;   // [rows][k]
  uint8_t* bytes = nullptr;  // Row after row of blocks.
  Watch watch;
};

}  // namespace batchlin
