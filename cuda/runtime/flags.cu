// Flags are pinned host memory, which has the same address on the card.
#include "cuda/runtime/flags.h"
#include "cuda/runtime/handle.h"

namespace batchlin::cuda {

std::shared_ptr<int32_t[]> allocateFlags(size_t count) {
  const auto page = std::make_shared<PinnedMemory>();
  check(cudaHostAlloc(page->receive(), count * sizeof(int32_t), cudaHostAllocMapped),
        "allocating pinned memory");
  return {page, static_cast<int32_t*>(page->get())};
}

std::function<bool()> fence(const Context& context) {
  const auto event = std::make_shared<Event>(makeEvent(cudaEventDisableTiming));
  check(cudaEventRecord(event->get(), context.stream), "marking queued work");
  return [event] {
    const cudaError_t status = cudaEventQuery(event->get());
    if (status == cudaErrorNotReady) return false;
    check(status, "running queued work");
    return true;
  };
}

}  // namespace batchlin::cuda
