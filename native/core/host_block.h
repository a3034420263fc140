// Page-aligned host memory that a card can reach directly: what pinned arrays and host rings hold.
//
// Any thread may drop the last reference, at no cost and with no device open.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "native/core/backend.h"

namespace batchlin {

class HostBlock {
 public:
  // Reserves addresses only, which is quick. Throws ErrorCode::OutOfMemory if the blocks of the
  // process would come to more than `limit` bytes.
  static std::shared_ptr<HostBlock> reserve(size_t bytes, uint64_t limit);
  // The block that holds this address, or null.
  static std::shared_ptr<HostBlock> containing(const void* address);
  // The bytes of all live blocks of the process.
  static uint64_t liveBytes();

  HostBlock(const HostBlock&) = delete;
  HostBlock& operator=(const HostBlock&) = delete;
  ~HostBlock();

  // Faults every page in, as zeros, and pins it. Slow: call it once, on the back end's thread.
  void commit(Backend& backend);

  std::byte* data() const { return data_; }
  size_t bytes() const { return bytes_; }

 private:
  explicit HostBlock(size_t bytes) : bytes_(bytes) {}

  const size_t bytes_;  // A whole number of pages.
  std::byte* data_ = nullptr;
  std::function<void()> unpin_;
};

}  // namespace batchlin
