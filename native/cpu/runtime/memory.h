// Counted, cache-line-aligned host memory for tensors and workspace.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "native/core/backend.h"

namespace batchlin::cpu {

// Keeps released blocks, because faulting in fresh pages can cost more than the arithmetic
// done on them. Any thread may call it.
class Memory {
 public:
  explicit Memory(uint64_t capacity);
  ~Memory();

  void* allocate(size_t bytes);  // Throws ErrorCode::OutOfMemory.
  void release(void* memory, size_t bytes) noexcept;
  MemoryUse use() const;
  void resetPeak();
  void limit(uint64_t bytes);  // See Backend::limitMemory.

 private:
  using Clock = std::chrono::steady_clock;

  struct Block {
    void* memory;
    size_t bytes;
    Clock::time_point expiry;
  };

  void* takeCached(size_t bytes);
  void trimCache(size_t blocks, uint64_t bytes) noexcept;
  void wakeSweeper() noexcept;
  void sweep();

  const uint64_t capacity_;
  mutable std::mutex mutex_;
  uint64_t limit_;
  MemoryUse use_;
  std::vector<Block> cache_;  // Oldest first.

  // Gives back what the cache may hold only briefly. It starts on first need.
  std::thread sweeper_;
  std::condition_variable changed_;
  bool stopping_ = false;
};

// Uninitialised scratch space that is held for one scope.
template <class T>
class Workspace {
 public:
  Workspace(Memory& memory, size_t count)
      : memory_(memory), bytes_(count * sizeof(T)), data_(memory.allocate(bytes_)) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() { memory_.release(data_, bytes_); }

  T* data() const { return static_cast<T*>(data_); }

 private:
  Memory& memory_;
  size_t bytes_;
  void* data_;
};

}  // namespace batchlin::cpu
