// Memory that is needed next, which a kernel loads a few lines at a time between its arithmetic.
// Asked for all at once, it would stall the core for as long as if it had not been asked for.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace batchlin::cpu {

constexpr int kCacheLine = 64;

constexpr int kIntoLevel2 = 2;  // A prefetch hint that leaves level 1 to the workspace.

class Lookahead {
 public:
  // Adds a block, unless neither of its strides is 1. Those count elements of `size` bytes.
  void add(const void* first, int64_t size, int64_t rows, int64_t down, int64_t columns,
           int64_t across) {
    if (across != 1 || columns == 1) {
      std::swap(rows, columns);
      std::swap(down, across);
    }
    if (across != 1 || rows <= 0 || columns <= 0) return;
    if (down == 0) rows = 1;
    if (down == columns) columns *= std::exchange(rows, 1);
    blocks_[count_++] = {reinterpret_cast<uintptr_t>(first), down * size, columns * size, rows};
    lines_ += rows * (columns * size / kCacheLine + 1);
  }

  int64_t bytes() const { return lines_ * kCacheLine; }
  void clear() { at_ = end_ = lines_ = current_ = count_ = 0; }

  // Spreads the blocks over about this many calls of `advance`.
  void pace(int turns) { quota_ = static_cast<int>(lines_) / std::max(turns, 1) + 1; }

  [[gnu::always_inline]] void advance() {
    uintptr_t at = at_;
    for (int left = quota_; left > 0; --left, at += kCacheLine) {
      if (at >= end_) {
        if (current_ == count_) break;
        Block& block = blocks_[current_];
        at = block.start / kCacheLine * kCacheLine;
        end_ = block.start + block.bytes;
        block.start += block.pitch;
        current_ += --block.rows == 0;
      }
      __builtin_prefetch(reinterpret_cast<const void*>(at), 0, kIntoLevel2);
    }
    at_ = at;
  }

 private:
  static constexpr int kMostBlocks = 4;

  struct Block {
    uintptr_t start;
    int64_t pitch, bytes, rows;
  };

  Block blocks_[kMostBlocks];
  int count_ = 0, current_ = 0, quota_ = 0;
  int64_t lines_ = 0;
  uintptr_t at_ = 0, end_ = 0;
};

}  // namespace batchlin::cpu
