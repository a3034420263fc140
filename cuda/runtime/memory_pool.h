// Device memory for one stream, cached by size.
//
// A released block may be handed out again at once, while queued work still uses it: whatever its
// next owner queues runs later on the same stream. Work on any other stream must be joined to that
// one before its memory is released.
#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "cuda/runtime/handle.h"
#include "native/core/facts.h"

namespace batchlin::cuda {

class MemoryPool {
 public:
  // The workspace of a graph. Its blocks count as live, and go back to the pool when it ends.
  class Reserve {
   public:
    explicit Reserve(MemoryPool& pool) : pool_(pool) {}
    Reserve(const Reserve&) = delete;
    Reserve& operator=(const Reserve&) = delete;
    ~Reserve();

   private:
    friend class MemoryPool;
    struct Block {
      void* memory = nullptr;
      size_t bytes = 0;
      bool idle = false;
    };

    void* take(size_t bytes);
    bool takeBack(void* memory) noexcept;

    MemoryPool& pool_;
    std::vector<Block> blocks_;
  };

  // `capacity` is the size of the card's memory.
  MemoryPool(int ordinal, cudaStream_t stream, uint64_t capacity);
  // Frees every block, released or not.
  ~MemoryPool();

  // Uninitialised and aligned to 256 bytes; null for 0 bytes. Throws ErrorCode::OutOfMemory, but
  // only once every pool of the process on this card has emptied its cache.
  void* allocate(size_t bytes);
  // `bytes` is what allocate was given.
  void release(void* memory, size_t bytes) noexcept;

  // Until this is called with null, allocations come from `reserve`, which grows as needed. What is
  // released meanwhile serves only later allocations from it.
  void divert(Reserve* reserve) { reserve_ = reserve; }

  // Counts whole blocks, rounding included. Any thread may call this.
  MemoryUse use() const { return {live_.load(), peak_.load(), cached_.load()}; }
  void resetPeak() { peak_ = live_.load(); }

  // See Backend::limitMemory.
  void limit(uint64_t bytes);

 private:
  struct IdleBlock {
    void* memory;
    uint64_t since;
  };

  void* allocateBlock(size_t bytes);
  // Returns cached blocks to the driver, stalest size first, until at most `bytes` are left.
  void trim(uint64_t bytes) noexcept;
  void trimAllPools();
  void* take(size_t size);
  void* takeIdle(size_t size);
  void giveBack(void* memory) noexcept;
  [[noreturn]] void reportFull(size_t bytes) const;

  const int ordinal_;
  const cudaStream_t stream_;
  const uint64_t capacity_;
  uint64_t limit_;
  Reserve* reserve_ = nullptr;
  std::mutex mutex_;  // Guards the blocks from another pool that is short of memory.
  std::unordered_map<void*, DeviceMemory> blocks_;           // Live and idle.
  std::unordered_map<size_t, std::vector<IdleBlock>> idle_;  // By size, each oldest first.
  uint64_t releases_ = 0;
  std::atomic<uint64_t> live_ = 0;
  std::atomic<uint64_t> peak_ = 0;
  std::atomic<uint64_t> cached_ = 0;
};

// Scratch memory of an operation. It may go out of scope as soon as its last use is queued.
class Workspace {
 public:
  Workspace(MemoryPool& pool, size_t bytes)
      : pool_(&pool), bytes_(bytes), data_(static_cast<std::byte*>(pool.allocate(bytes))) {}
  Workspace(Workspace&& other) noexcept
      : pool_(other.pool_), bytes_(other.bytes_), data_(std::exchange(other.data_, nullptr)) {}
  Workspace& operator=(Workspace other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(bytes_, other.bytes_);
    std::swap(data_, other.data_);
    return *this;
  }
  ~Workspace() { pool_->release(data_, bytes_); }

  std::byte* data() const { return data_; }

 private:
  MemoryPool* pool_;
  size_t bytes_;
  std::byte* data_;
};

}  // namespace batchlin::cuda
