// One direction of the link: a stream of its own, and a ring of the copies under way on it.
#pragma once

#include <array>

#include "cuda/host/pieces.h"
#include "cuda/runtime/handle.h"

namespace batchlin::cuda {

// Whether the copy engines can reach all of this host memory directly.
bool isPinned(const void* host, size_t bytes);

class Channel {
 public:
  struct Copy {
    Piece piece;
    std::byte* unstageTo = nullptr;  // Where a staged download belongs.
  };

  explicit Channel(const Context& context);

  cudaStream_t stream() const { return stream_.get(); }
  bool full() const { return started_ - retired_ == kDepth; }
  bool empty() const { return started_ == retired_; }

  // Pinned memory of kStagedBytes, for the copy that starts next or for the oldest.
  std::byte* nextStaging() { return staging(started_); }
  std::byte* oldestStaging() { return staging(retired_); }

  // Pointers address the piece's first byte.
  void start(const Copy& copy, std::byte* to, const std::byte* from);
  // The oldest copy, if it has ended. It keeps its place until retire().
  const Copy* ended() const;
  void retire() { ++retired_; }

  // Waits for every copy, and forgets them.
  void drain() noexcept;

 private:
  static constexpr int kDepth = 6;

  struct Entry {
    Copy copy;
    Event done = makeEvent(cudaEventDisableTiming);
    PinnedMemory staging;  // Made on first need.
  };

  std::byte* staging(uint64_t index);

  Stream stream_ = makeStream();
  Context context_;  // With that stream.
  std::array<Entry, kDepth> entries_;
  uint64_t started_ = 0, retired_ = 0;
};

}  // namespace batchlin::cuda
