// Describes log-determinants and rank-k changes to Backend::stream.
#include "native/core/host_factors.h"

#include <algorithm>

#include "native/core/host_lanes.h"

namespace batchlin {

void logDetOnHost(Backend& backend, DiagonalParams params, int64_t chunkItems, const Watch& watch) {
  if (params.n == 0) return std::fill(params.results, params.results + params.batch, 0.0);
  void* results = params.results;
  HostLanes lanes(backend, params.batch, results, params.batch * sizeof(double), false);
  lanes.addInput(params.a, params.batch * params.n * sizeOf(params.dtype), false);
  lanes.stream(chunkItems, watch, [&](int64_t count, const Watch&) {
    params.results = static_cast<double*>(results);
    params.batch = count;
    backend.measureDiagonals(params);
  });
}

void updateOnHost(Backend& backend, const HostUpdate& job) {
  UpdateParams params = job.params;
  const int64_t items = params.batchRank > 0 ? params.batchSizes[0] : 1;
  const int64_t membersPerItem = params.batch / items;
  const size_t matrixBytes = params.n * params.n * sizeOf(params.dtype);
  const Region triangle = params.upper ? Region::Upper : Region::Lower;
  HostLanes lanes(backend, items, params.out, params.batch * matrixBytes, job.fresh);
  lanes.addInput(params.factor.data, job.factorBytes, params.factor.batchStrides[0] == 0,
                 job.factorBytes == items * matrixBytes ? triangle : Region::Whole, params.n);
  if (params.k > 0) lanes.addInput(params.x.data, job.xBytes, params.x.batchStrides[0] == 0);
  void* info = params.info;
  lanes.addOutput(info, params.batch * sizeof(int32_t));

  lanes.stream(job.chunkItems, job.params.watch, [&](int64_t count, const Watch& watch) {
    params.info = static_cast<int32_t*>(info);
    params.batchSizes[0] = count;
    params.batch = count * membersPerItem;
    params.watch = watch;
    backend.choleskyUpdate(params);
  });
}

}  // namespace batchlin
