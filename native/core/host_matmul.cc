// Describes a dense product to Backend::stream.
#include "native/core/host_matmul.h"

#include "native/core/host_lanes.h"

namespace batchlin {

void matmulOnHost(Backend& backend, const HostMatmul& job) {
  MatmulParams params = job.params;
  const int64_t items = job.items(), membersPerItem = params.batch / items;
  HostLanes lanes(backend, items, params.out,
                  params.batch * params.m * params.n * sizeOf(params.dtype), job.fresh);
  for (size_t at = 0; at < kMatmulInputs.size(); ++at) {
    Matrices& input = params.*kMatmulInputs[at];
    if (job.inputBytes[at] == 0) {
      input.data = nullptr;
    } else {
      lanes.addInput(input.data, job.inputBytes[at], input.batchStrides[0] == 0);
    }
  }
  lanes.stream(job.chunkItems, job.params.watch, [&](int64_t count, const Watch& watch) {
    params.batchSizes[0] = count;
    params.batch = count * membersPerItem;
    params.watch = watch;
    backend.matmul(params);
  });
}

}  // namespace batchlin
