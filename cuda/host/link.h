// Everything that moves between the host and one card.
#pragma once

#include "cuda/host/channel.h"
#include "cuda/host/host_copier.h"
#include "cuda/runtime/context.h"

namespace batchlin::cuda {

class Link {
 public:
  explicit Link(const Context& context) : context_(context), up_(context), down_(context) {}

  // As Backend's methods of these names.
  void upload(void* to, const void* host, size_t bytes);
  void download(void* host, const void* from, size_t bytes);
  void stream(const StreamParams& params);

 private:
  friend class Pipeline;

  // One chunk comes up, one is worked on and one goes down; the rest cover the hand-overs.
  static constexpr int64_t kMostSlots = 5;

  struct SlotEvents {
    Event worked = makeEvent(cudaEventDisableTiming);
    Event emptied = makeEvent(cudaEventDisableTiming);
  };

  void transfer(const Lane& lane, void* device);

  const Context& context_;
  Channel up_, down_;
  HostCopier copier_;
  Event handOver_ = makeEvent(cudaEventDisableTiming);
  std::array<SlotEvents, kMostSlots> slotEvents_;
  // A pipeline has the channels, so the copies that its work asks for must do without them.
  bool busy_ = false;
};

}  // namespace batchlin::cuda
