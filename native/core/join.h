// The parameters of concat and stack. As in params.h, extents have been checked by the binding.
#pragma once

#include <cstdint>

#include "native/core/watch.h"

namespace batchlin {

constexpr int kMostPieces = 7;

// Lays the rows of dense pieces side by side in those of `out`, bit for bit. Sizes are in bytes.
struct JoinParams {
  int64_t rows = 1;
  int count = 1;
  const void* pieces[kMostPieces] = {};  // Each [rows][its width], and disjoint from `out`.
  int64_t widths[kMostPieces] = {};      // Even, and not 0.
  void* out = nullptr;                   // [rows][pitch]
  int64_t pitch = 0;
  int64_t left = 0;  // Where the first piece goes in each row.
  Watch watch;

  int64_t width() const {
    int64_t sum = 0;
    for (int at = 0; at < count; ++at) sum += widths[at];
    return sum;
  }
};

}  // namespace batchlin
