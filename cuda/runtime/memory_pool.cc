// Size classes, the cache's bound and the out-of-memory path of the pool.
#include "cuda/runtime/memory_pool.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <new>
#include <string>

#include "cuda/runtime/context.h"
#include "cuda/runtime/crossings.h"
#include "native/core/error.h"

namespace batchlin::cuda {
namespace {

constexpr size_t kFinestStep = 256;
constexpr size_t kCoarsestStep = size_t{2} << 20;  // The driver's page, so it rounds as far anyway.
constexpr size_t kClassesPerDoubling = 8;
// The cache holds at most this fraction of the card, which other back ends and programs share.
constexpr uint64_t kCacheDivisor = 4;

size_t blockSize(size_t bytes) {
  const size_t step =
      std::clamp(std::bit_floor(bytes) / kClassesPerDoubling, kFinestStep, kCoarsestStep);
  return (bytes + step - 1) & ~(step - 1);
}

std::string mebibytes(uint64_t bytes) {
  char text[40];
  std::snprintf(text, sizeof text, "%.1f MiB", static_cast<double>(bytes) / (1 << 20));
  return text;
}

// Empty if the card is full.
DeviceMemory tryMalloc(size_t size) {
  DeviceMemory block;
  const cudaError_t status = cudaMalloc(block.receive(), size);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return {};
  }
  check(status, "allocating device memory");
  return block;
}

struct Pools {
  std::mutex mutex;
  std::vector<MemoryPool*> all;
};

// Never destroyed: device threads may outlive static objects.
Pools& pools() {
  static Pools* const pools = new Pools;
  return *pools;
}

}  // namespace

MemoryPool::Reserve::~Reserve() {
  for (const Block& block : blocks_) {
    if (block.idle) pool_.release(block.memory, block.bytes);
  }
}

void* MemoryPool::Reserve::take(size_t bytes) {
  for (Block& block : blocks_) {
    if (!block.idle || blockSize(block.bytes) != blockSize(bytes)) continue;
    block.idle = false;
    return block.memory;
  }
  blocks_.reserve(blocks_.size() + 1);  // So that the new block cannot be lost.
  return blocks_.emplace_back(Block{pool_.allocateBlock(bytes), bytes}).memory;
}

bool MemoryPool::Reserve::takeBack(void* memory) noexcept {
  const auto found = std::ranges::find(blocks_, memory, &Block::memory);
  if (found == blocks_.end()) return false;
  found->idle = true;
  return true;
}

MemoryPool::MemoryPool(int ordinal, cudaStream_t stream, uint64_t capacity)
    : ordinal_(ordinal), stream_(stream), capacity_(capacity), limit_(capacity) {
  const std::lock_guard lock(pools().mutex);
  pools().all.push_back(this);
}

MemoryPool::~MemoryPool() {
  waitFor(stream_);
  const std::lock_guard lock(pools().mutex);
  std::erase(pools().all, this);
}

void* MemoryPool::allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  return reserve_ ? reserve_->take(bytes) : allocateBlock(bytes);
}

void* MemoryPool::allocateBlock(size_t bytes) {
  if (bytes > limit_ || live_ + blockSize(bytes) > limit_) reportFull(bytes);
  const size_t size = blockSize(bytes);
  void* memory = take(size);
  if (!memory) {
    trimAllPools();
    memory = take(size);
  }
  if (!memory) reportFull(size);
  const uint64_t live = live_ += size;
  if (live > peak_) peak_ = live;
  return memory;
}

void MemoryPool::limit(uint64_t bytes) {
  limit_ = bytes == 0 ? capacity_ : std::min(bytes, capacity_);
  const std::lock_guard lock(mutex_);
  trim(limit_ - std::min(limit_, live_.load()));
}

void MemoryPool::release(void* memory, size_t bytes) noexcept {
  if (!memory || (reserve_ && reserve_->takeBack(memory))) return;
  const size_t size = blockSize(bytes);
  const uint64_t limit = capacity_ / kCacheDivisor;
  const std::lock_guard lock(mutex_);
  live_ -= size;
  if (size > limit) return giveBack(memory);
  trim(limit - size);
  try {
    idle_[size].push_back({memory, releases_++});
    cached_ += size;
  } catch (const std::bad_alloc&) {
    giveBack(memory);
  }
}

void MemoryPool::trim(uint64_t bytes) noexcept {
  const auto idleSince = [](const auto& entry) {
    return entry.second.empty() ? UINT64_MAX : entry.second.front().since;
  };
  while (cached_ > bytes) {
    // All idle blocks of the stalest size go as far as needed, which keeps the scans few.
    auto& [size, blocks] = *std::ranges::min_element(idle_, {}, idleSince);
    auto kept = blocks.begin();
    for (; kept != blocks.end() && cached_ > bytes; ++kept) {
      giveBack(kept->memory);
      cached_ -= size;
    }
    blocks.erase(blocks.begin(), kept);
  }
}

void* MemoryPool::takeIdle(size_t size) {
  const auto found = idle_.find(size);
  if (found == idle_.end() || found->second.empty()) return nullptr;
  void* memory = found->second.back().memory;
  found->second.pop_back();
  cached_ -= size;
  return memory;
}

void MemoryPool::trimAllPools() {
  const std::lock_guard lock(pools().mutex);
  for (MemoryPool* pool : pools().all) {
    if (pool->ordinal_ != ordinal_) continue;
    const std::lock_guard poolLock(pool->mutex_);
    pool->trim(0);
  }
}

// Null if the card is full.
void* MemoryPool::take(size_t size) {
  const std::lock_guard lock(mutex_);
  if (void* memory = takeIdle(size)) return memory;
  trim(limit_ - live_ - size);
  DeviceMemory block = tryMalloc(size);
  void* memory = block.get();
  if (memory) blocks_.emplace(memory, std::move(block));
  return memory;
}

void MemoryPool::giveBack(void* memory) noexcept {
  // Queued work may still use the block. A failure here is sticky, so a later call reports it.
  waitFor(stream_);
  blocks_.erase(memory);
}

void MemoryPool::reportFull(size_t bytes) const {
  size_t available = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&available, &total), "asking for the free device memory");
  total = std::min<uint64_t>(total, limit_);
  available = std::min<uint64_t>(available + cached_, limit_ - std::min(limit_, live_.load()));
  throw Error(ErrorCode::OutOfMemory,
              "Out of GPU memory: " + mebibytes(bytes) + " more is needed, but " +
                  mebibytes(available) + " of " + mebibytes(total) +
                  " is free; live tensors and workspace hold " + mebibytes(live_) +
                  ". Free tensors with dispose(), make them inside device.scope(), or use a "
                  "smaller batch.");
}

}  // namespace batchlin::cuda
