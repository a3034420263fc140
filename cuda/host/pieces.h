// Cuts a lane of a stream into the pieces that cross the link one at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "native/core/stream.h"

namespace batchlin::cuda {

// A staged piece is long enough that the link loses little between copies, and short enough to
// overlap with the staging. Pinned memory goes in longer ones, which take fewer calls to the
// driver.
constexpr size_t kStagedBytes = size_t{4} << 20;
constexpr size_t kDirectBytes = size_t{16} << 20;

struct ByteRange {
  size_t begin, end;

  size_t size() const { return end - begin; }
};

// A step of a staircase, which is a line of the host's cache.
constexpr size_t kStairBytes = 64;

// A run of bytes of a lane. Of a triangle it is whole rows, and only a staircase moves:
// each row's steps as far as the diagonal.
struct Piece {
  size_t offset = 0;  // From the lane's start.
  size_t bytes = 0;
  Region region = Region::Whole;

  // The rest describes a triangle.
  int64_t order = 0;
  size_t rowBytes = 0;
  int64_t firstRow = 0;  // In its matrix.

  // The bytes that move of the row whose diagonal entry is `diagonal` bytes in.
  ByteRange moved(size_t diagonal) const {
    const size_t step = diagonal / kStairBytes * kStairBytes;
    if (region == Region::Upper) return {step, rowBytes};
    return {0, std::min(step + kStairBytes, rowBytes)};
  }
};

// The piece that starts at `offset` and stops at or before `end`, which is the end of an item.
Piece pieceAt(const Lane& lane, size_t offset, size_t end, bool pinned);

}  // namespace batchlin::cuda
