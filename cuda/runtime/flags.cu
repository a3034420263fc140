// Flags are pinned host memory, which has the same address on the card.
#include <algorithm>

#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/runtime/flags.h"
#include "cuda/runtime/handle.h"

namespace batchlin::cuda {
namespace {

constexpr size_t kMovesPerLaunch = 128;  // Within the 4 KB of a kernel's arguments.

struct Moves {
  FlagMove of[kMovesPerLaunch];
};

// A thread for each move. The new word is clear already.
__global__ void moveEach(const __grid_constant__ Moves moves) {
  awaitEarlierKernels();
  const FlagMove move = moves.of[threadIdx.x];
  const int32_t value = *static_cast<volatile int32_t*>(move.from);
  if (value == 0) return;
  *move.to = value;
  *move.from = 0;
}

}  // namespace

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

void moveFlags(const Context& context, std::span<const FlagMove> moves) {
  for (size_t first = 0; first < moves.size(); first += kMovesPerLaunch) {
    const size_t count = std::min(kMovesPerLaunch, moves.size() - first);
    Moves some{};
    std::copy_n(moves.begin() + first, count, some.of);
    launch<moveEach>(context, {1, static_cast<int>(count)}, some);
  }
}

}  // namespace batchlin::cuda
