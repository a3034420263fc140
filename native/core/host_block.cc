// Mapping, pinning and finding host blocks.
#include "native/core/host_block.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <mutex>
#include <new>
#include <string>
#include <utility>

#include "native/core/error.h"
#include "native/core/reclaimer.h"

namespace batchlin {
namespace {

struct Registry {
  struct Entry {
    size_t bytes;
    std::weak_ptr<HostBlock> block;
  };
  std::mutex mutex;
  std::map<uintptr_t, Entry> byAddress;
  uint64_t bytes = 0;
};

// Never destroyed: a device's thread may drop a block while the process exits.
Registry& registry() {
  static Registry& instance = *new Registry;
  return instance;
}

size_t pageSize() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

Error outOfMemory(size_t bytes, uint64_t live, uint64_t limit) {
  return Error(ErrorCode::OutOfMemory,
               "Cannot pin " + std::to_string(bytes) + " bytes with " + std::to_string(live) +
                   " of the host's " + std::to_string(limit) +
                   " pinned already. Drop pinned arrays, or dispose() of rings.");
}

}  // namespace

std::shared_ptr<HostBlock> HostBlock::reserve(size_t requested, uint64_t limit) {
  reclaimer::start();
  const size_t page = pageSize();
  const size_t bytes = (std::max<size_t>(requested, 1) + page - 1) / page * page;
  // Declared before the lock, which its destructor takes.
  std::shared_ptr<HostBlock> block(new HostBlock(bytes));

  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  // The system would grant more than it has, and kill the process once the pages are touched.
  if (all.bytes + bytes > limit) throw outOfMemory(requested, all.bytes, limit);
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw outOfMemory(requested, all.bytes, limit);
  block->data_ = static_cast<std::byte*>(data);
  all.bytes += bytes;
  all.byAddress.emplace(reinterpret_cast<uintptr_t>(data), Registry::Entry{bytes, block});
  return block;
}

std::shared_ptr<HostBlock> HostBlock::containing(const void* address) {
  const auto position = reinterpret_cast<uintptr_t>(address);
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  const auto after = all.byAddress.upper_bound(position);
  if (after == all.byAddress.begin()) return nullptr;
  const auto& [start, entry] = *std::prev(after);
  return position - start < entry.bytes ? entry.block.lock() : nullptr;
}

uint64_t HostBlock::liveBytes() {
  const std::lock_guard lock(registry().mutex);
  return registry().bytes;
}

HostBlock::~HostBlock() {
  if (!data_) return;
  {
    Registry& all = registry();
    const std::lock_guard lock(all.mutex);
    all.byAddress.erase(reinterpret_cast<uintptr_t>(data_));
    all.bytes -= bytes_;
  }
  try {
    reclaimer::post([data = data_, bytes = bytes_, unpin = std::move(unpin_)] {
      if (unpin) unpin();
      munmap(data, bytes);
    });
  } catch (const std::bad_alloc&) {
    // Leaking the block is better than ending the process from a destructor.
  }
}

void HostBlock::commit(Backend& backend) {
#ifdef MADV_HUGEPAGE
  // Huge pages are far quicker both to fault in and to pin.
  madvise(data_, bytes_, MADV_HUGEPAGE);
#endif
  const size_t page = pageSize();
  volatile std::byte* memory = data_;
  for (size_t at = 0; at < bytes_; at += page) memory[at] = std::byte{0};
  unpin_ = backend.pin(data_, bytes_);
  if (unpin_) reclaimer::stopBeforeCudaEnds();
}

}  // namespace batchlin
