// Allocation, accounting and the cache of released blocks.
#include "native/cpu/runtime/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "native/core/error.h"

namespace batchlin::cpu {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kMostCachedBlocks = 64;
// The cache may hold this much for good. More is kept only while a loop is likely to want it again.
constexpr uint64_t kLastingBytes = uint64_t{128} << 20;
constexpr std::chrono::seconds kBriefly{3};
constexpr uint64_t kShareOfCapacity = 4;

void* allocateAligned(size_t bytes) {
  const bool huge = bytes >= 2 * kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, std::max<size_t>(bytes, 1)) != 0) {
    return nullptr;
  }
#ifdef MADV_HUGEPAGE
  // Every row of a large matrix lies on another small page, which overwhelms the TLB.
  if (huge) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return memory;
}

Error outOfMemory(size_t bytes, uint64_t live, uint64_t limit) {
  return Error(ErrorCode::OutOfMemory,
               "cpu: out of memory: cannot allocate " + std::to_string(bytes) + " bytes with " +
                   std::to_string(live) + " of " + std::to_string(limit) +
                   " in use. Free tensors with dispose() or device.scope(), or split the batch");
}

}  // namespace

// The reserve lets `release` add a block without allocating.
Memory::Memory(uint64_t capacity) : capacity_(capacity), limit_(capacity) {
  cache_.reserve(kMostCachedBlocks);
}

Memory::~Memory() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (sweeper_.joinable()) sweeper_.join();
  trimCache(0, 0);
}

void* Memory::allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  // The system would grant more than it has, and kill the process once the pages are touched.
  if (use_.live > limit_ || bytes > limit_ - use_.live) throw outOfMemory(bytes, use_.live, limit_);
  void* memory = takeCached(bytes);
  if (!memory) {
    trimCache(kMostCachedBlocks, limit_ - use_.live - bytes);
    memory = allocateAligned(bytes);
  }
  if (!memory) {
    trimCache(0, 0);
    memory = allocateAligned(bytes);
  }
  if (!memory) throw outOfMemory(bytes, use_.live, limit_);
  use_.live += bytes;
  use_.peak = std::max(use_.peak, use_.live);
  return memory;
}

void Memory::release(void* memory, size_t bytes) noexcept {
  if (!memory) return;
  const std::lock_guard lock(mutex_);
  use_.live -= bytes;
  const uint64_t most =
      std::max(kLastingBytes, std::min<uint64_t>(capacity_ / kShareOfCapacity, use_.peak));
  if (bytes > most) return std::free(memory);
  trimCache(kMostCachedBlocks - 1, most - bytes);
  cache_.push_back({memory, bytes, Clock::now() + kBriefly});
  const bool wasSmall = use_.cached <= kLastingBytes;
  use_.cached += bytes;
  if (wasSmall && use_.cached > kLastingBytes) wakeSweeper();
}

MemoryUse Memory::use() const {
  const std::lock_guard lock(mutex_);
  return use_;
}

void Memory::resetPeak() {
  const std::lock_guard lock(mutex_);
  use_.peak = use_.live;
}

void Memory::limit(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  limit_ = bytes == 0 ? capacity_ : std::min(bytes, capacity_);
  trimCache(kMostCachedBlocks, limit_ - std::min(limit_, use_.live));
}

void* Memory::takeCached(size_t bytes) {
  for (auto block = cache_.end(); block != cache_.begin();) {
    if ((--block)->bytes != bytes) continue;
    void* memory = block->memory;
    cache_.erase(block);
    use_.cached -= bytes;
    return memory;
  }
  return nullptr;
}

void Memory::trimCache(size_t blocks, uint64_t bytes) noexcept {
  while (cache_.size() > blocks || use_.cached > bytes) {
    std::free(cache_.front().memory);
    use_.cached -= cache_.front().bytes;
    cache_.erase(cache_.begin());
  }
}

void Memory::wakeSweeper() noexcept {
  try {
    if (!sweeper_.joinable()) sweeper_ = std::thread([this] { sweep(); });
    changed_.notify_one();
  } catch (const std::exception&) {
    trimCache(kMostCachedBlocks, kLastingBytes);
  }
}

void Memory::sweep() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (use_.cached <= kLastingBytes) {
      changed_.wait(lock);
    } else if (const Clock::time_point expiry = cache_.front().expiry; Clock::now() < expiry) {
      changed_.wait_until(lock, expiry);
    } else {
      trimCache(cache_.size() - 1, use_.cached);
    }
  }
}

}  // namespace batchlin::cpu
