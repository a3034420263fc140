// The CPU works in host arrays directly. For a GPU each is either a lane of a stream, or copied
// whole: inputs before the work, and outputs after it.
#include "native/ops/perform.h"

#include <algorithm>
#include <vector>

namespace batchlin {
namespace {

// One operand, as far as the share goes.
struct Part {
  const Port* port;
  std::byte* memory;  // Where the caller has it.
  size_t bytes;
  bool onHost, isLane;
  std::byte* working;  // Where the operation has it, unless it is a lane.
};

using Parts = std::vector<Part>;

Parts partsOf(const Stage& stage, const Share& share, int64_t items, Bound bound) {
  Parts parts(bound.ports.size());
  for (size_t at = 0; at < parts.size(); ++at) {
    const Port& port = bound.ports[at];
    const Operand& operand = bound.operands[at];
    Part& part = parts[at] = {&port, nullptr, operand.bytes, false, false, nullptr};
    if (part.bytes > 0) {
      part.memory = static_cast<std::byte*>(operand.address());
      part.onHost = !operand.buffer && port.reach != Reach::Host;
      part.isLane = stage.streams && part.onHost && !port.isShared;
    }
    if (!port.isShared && share.count < items) {
      part.memory += part.bytes / items * share.first;
      part.bytes = part.bytes / items * share.count;
    }
    part.working = part.memory;
  }
  return parts;
}

// Streams `steps` steps of `stepItems` items each, from item `first` of the share on.
void stream(Stage& stage, Operation& operation, const Share& share, Parts& inputs, Parts& outputs,
            int64_t first, int64_t steps, int64_t stepItems) {
  std::vector<Lane> lanes;
  std::vector<std::pair<const Port*, size_t>> reads, writes;  // Each with its lane.
  const auto startOf = [&](const Part& part) {
    return part.memory + part.bytes / share.count * first;
  };
  const auto addLane = [&](const Part& part) -> Lane& {
    const Port& port = *part.port;
    const size_t itemBytes = part.bytes / share.count * stepItems;
    const bool oneMatrix = itemBytes == port.order * port.order * port.alignment;
    return lanes.emplace_back(Lane{.itemBytes = itemBytes,
                                   .region = oneMatrix ? port.region : Region::Whole,
                                   .order = port.order});
  };

  size_t laneOfOutput[kMostPorts] = {};
  for (const Part& output : outputs) {
    if (!output.isLane) continue;
    const size_t at = &output - outputs.data();
    writes.emplace_back(output.port, laneOfOutput[at] = lanes.size());
    Lane& lane = addLane(output);
    lane.to = startOf(output);
    lane.fresh = share.fresh >> at & 1;
  }
  for (const Part& input : inputs) {
    if (!input.isLane) continue;
    const int alias = input.port->alias;
    const bool inPlace = alias >= 0 && outputs[alias].isLane &&
                         (input.port->joinsAlias || input.memory == outputs[alias].memory);
    reads.emplace_back(input.port, inPlace ? laneOfOutput[alias] : lanes.size());
    (inPlace ? lanes[laneOfOutput[alias]] : addLane(input)).from = startOf(input);
  }

  if (lanes.empty()) refuse(ErrorCode::Option, "an operand of a stream", "a typed array");

  const auto run = [&](std::span<const LaneChunk> chunks, int64_t count, const Watch& watch) {
    for (const auto& [port, lane] : reads) port->pointAt(chunks[lane].from);
    for (const auto& [port, lane] : writes) port->pointAt(chunks[lane].to);
    operation.setItems(count * stepItems);
    operation.run(stage.backend, watch);
  };
  const double all = share.count;
  const Watch watch = stage.watch.part(first / all, (first + steps * stepItems) / all);
  const int64_t chunkSteps = std::max<int64_t>(share.chunkItems / stepItems, 1);
  stage.backend.stream({steps, chunkSteps, std::move(lanes), run, watch});
}

}  // namespace

void perform(Stage& stage, Operation& operation, const Share& share, Bound reads, Bound writes) {
  Backend& backend = stage.backend;
  const bool direct = backend.sharesHostMemory();
  Parts inputs = partsOf(stage, share, operation.items(), reads);
  Parts outputs = partsOf(stage, share, operation.items(), writes);
  // Every share computes a shared output, and the first delivers it.
  const auto delivers = [&](const Part& part) { return !part.port->isShared || share.first == 0; };

  for (Part& output : outputs) {
    if (output.onHost && !output.isLane && !(direct && delivers(output))) {
      output.working = stage.hold(output.bytes);
    }
    output.port->pointAt(output.working);
  }
  for (Part& input : inputs) {
    if (input.onHost && !input.isLane && !direct) {
      const Port& port = *input.port;
      input.working = port.joinsAlias ? outputs[port.alias].working : stage.hold(input.bytes);
      backend.upload(input.working, input.memory, input.bytes);
    }
    input.port->pointAt(input.working);
  }

  operation.setItems(share.count);
  operation.prepare(stage);
  if (!stage.streams) {
    operation.run(backend, stage.watch);
  } else if (share.grain == 1) {
    stream(stage, operation, share, inputs, outputs, 0, share.count, 1);
  } else {
    const int64_t steps = std::max<int64_t>(share.count / share.grain - 1, 0);
    const int64_t last = steps * share.grain;
    // The CPU takes a whole stream at once, and its workspace would be that of all the items.
    const int64_t atOnce = direct ? 1 : steps;
    for (int64_t first = 0; first < last; first += atOnce * share.grain) {
      stream(stage, operation, share, inputs, outputs, first, atOnce, share.grain);
    }
    stream(stage, operation, share, inputs, outputs, last, 1, share.count - last);
  }

  for (const Part& output : outputs) {
    if (output.working != output.memory && delivers(output)) {
      backend.download(output.memory, output.working, output.bytes);
    }
    output.port->pointAt(output.memory);
  }
  if (stage.streams && !direct) {
    operation.setItems(share.count);
    operation.mendOnHost();
  }
}

}  // namespace batchlin
