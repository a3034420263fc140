// Finds room on the card for a stream's chunks, and runs the pipeline over them.
#include "cuda/host/link.h"

#include "cuda/host/pipeline.h"
#include "cuda/runtime/crossings.h"
#include "cuda/runtime/memory_pool.h"
#include "native/core/error.h"

namespace batchlin::cuda {
namespace {

// Chunks this large are slow enough to need only three slots.
constexpr size_t kLargeChunkBytes = size_t{32} << 20;
// Up to here the driver's own staging is as quick.
constexpr size_t kLargestPlainCopy = 256 * 1024;

void copyPlainly(const Context& context, void* to, const void* from, size_t bytes) {
  check(copyAcross(to, from, bytes, context.stream), "copying memory");
  check(waitFor(context.stream), "running queued work");
}

}  // namespace

void Link::upload(void* to, const void* host, size_t bytes) {
  if (busy_ || bytes <= kLargestPlainCopy) return copyPlainly(context_, to, host, bytes);
  transfer({.from = host, .itemBytes = bytes}, to);
}

// The array is usually new, and treating an old one so costs little.
void Link::download(void* host, const void* from, size_t bytes) {
  if (busy_ || bytes <= kLargestPlainCopy) return copyPlainly(context_, host, from, bytes);
  transfer({.to = host, .itemBytes = bytes, .fresh = true}, const_cast<void*>(from));
}

void Link::transfer(const Lane& lane, void* device) {
  const StreamParams params{1, 1, {lane}, [](auto, int64_t, const Watch&) {}, {}};
  int64_t done = 0;
  Pipeline(*this, params, 1, {{static_cast<std::byte*>(device)}}, done).run();
}

void Link::stream(const StreamParams& params) {
  int64_t chunkItems = std::clamp<int64_t>(params.chunkItems, 1, params.items);
  const bool large = chunkItems * params.lanes[0].itemBytes >= kLargeChunkBytes;
  int64_t slots = std::min(large ? 3 : kMostSlots, (params.items + chunkItems - 1) / chunkItems);
  for (int64_t done = 0;;) {
    try {
      std::vector<Workspace> memory;
      Pipeline::Slots places(slots);
      for (auto& place : places) {
        for (const Lane& lane : params.lanes) {
          const bool atOnce = Pipeline::comesAtOnce(lane, params.items);
          const size_t bytes = (atOnce ? params.items : chunkItems) * lane.itemBytes;
          place.push_back(atOnce && &place != &places[0]
                              ? places[0][place.size()]
                              : memory.emplace_back(context_.pool, bytes).data());
        }
      }
      return Pipeline(*this, params, chunkItems, std::move(places), done).run();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::OutOfMemory || chunkItems * slots == 1) throw;
      if (chunkItems > 1) {
        chunkItems /= 2;
      } else {
        --slots;
      }
    }
  }
}

}  // namespace batchlin::cuda
