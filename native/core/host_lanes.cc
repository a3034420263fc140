#include "native/core/host_lanes.h"

namespace batchlin {

HostLanes::HostLanes(Backend& backend, int64_t items, void*& out, size_t bytes, bool fresh)
    : backend_(backend), items_(items) {
  addOutput(out, bytes, fresh);
}

void HostLanes::addInput(const void*& data, size_t bytes, bool shared, Region region,
                         int64_t order) {
  if (data == lanes_[0].to) {
    lanes_[0].from = data;
    laneOfInput_.emplace_back(&data, 0);
  } else if (items_ == 1 || !shared) {
    laneOfInput_.emplace_back(&data, lanes_.size());
    lanes_.push_back({.from = data, .itemBytes = bytes / items_, .region = region, .order = order});
  } else if (!backend_.sharesHostMemory()) {
    void* const copy = shared_.emplace_back(backend_, bytes).memory();
    backend_.upload(copy, data, bytes);
    data = copy;
  }
}

void HostLanes::addOutput(void*& data, size_t bytes, bool fresh) {
  laneOfOutput_.emplace_back(&data, lanes_.size());
  lanes_.push_back({.to = data, .itemBytes = bytes / items_, .fresh = fresh});
}

void HostLanes::stream(int64_t chunkItems, const Watch& watch,
                       const std::function<void(int64_t, const Watch&)>& run) {
  const auto runChunk = [&](std::span<const LaneChunk> chunks, int64_t count, const Watch& part) {
    for (const auto& [data, lane] : laneOfInput_) *data = chunks[lane].from;
    for (const auto& [data, lane] : laneOfOutput_) *data = chunks[lane].to;
    run(count, part);
  };
  backend_.stream({items_, chunkItems, lanes_, runChunk, watch});
}

}  // namespace batchlin
