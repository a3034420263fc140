// Describes a dense product to Backend::stream.
#include "native/core/host_matmul.h"

#include <list>

#include "native/core/buffer.h"

namespace batchlin {

void matmulOnHost(Backend& backend, const HostMatmul& job) {
  MatmulParams params = job.params;
  const int64_t items = job.items(), membersPerItem = params.batch / items;
  std::vector<Lane> lanes{{.to = params.out,
                           .itemBytes = membersPerItem * params.m * params.n * sizeOf(params.dtype),
                           .fresh = job.fresh}};
  std::vector<std::pair<Matrices*, size_t>> laneOfInput;
  std::list<Buffer> shared;
  for (size_t at = 0; at < kMatmulInputs.size(); ++at) {
    Matrices& input = params.*kMatmulInputs[at];
    const size_t bytes = job.inputBytes[at];
    if (bytes == 0) {
      input.data = nullptr;
    } else if (input.data == params.out) {
      lanes[0].from = input.data;
      laneOfInput.emplace_back(&input, 0);
    } else if (items == 1 || input.batchStrides[0] != 0) {
      laneOfInput.emplace_back(&input, lanes.size());
      lanes.push_back({.from = input.data, .itemBytes = bytes / items});
    } else if (!backend.sharesHostMemory()) {
      void* const copy = shared.emplace_back(backend, bytes).memory();
      backend.upload(copy, input.data, bytes);
      input.data = copy;
    }
  }

  const auto run = [&](std::span<const LaneChunk> chunks, int64_t count, const Watch& watch) {
    for (const auto& [input, lane] : laneOfInput) input->data = chunks[lane].from;
    params.out = chunks[0].to;
    params.batchSizes[0] = count;
    params.batch = count * membersPerItem;
    params.watch = watch;
    backend.matmul(params);
  };
  backend.stream({items, job.chunkItems, lanes, run, job.params.watch});
}

}  // namespace batchlin
