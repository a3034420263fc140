// Describes a solve to Backend::stream.
#include "native/core/host_lanes.h"
#include "native/core/solve_job.h"

namespace batchlin {
namespace {

// `held` says that `t` is in the back end's memory already.
void streamSolve(Backend& backend, SolveJob job, bool held, int64_t chunkItems, bool fresh) {
  SolveParams& params = job.params;
  const int64_t items = params.batchRank > 0 ? params.batchSizes[0] : 1;
  const int64_t membersPerItem = params.batch / items, matrices = job.countOf(params.t);
  HostLanes lanes(backend, items, params.x, params.batch * job.solutionBytes(), fresh);
  if (!held) {
    const Region triangle = params.upper ? Region::Upper : Region::Lower;
    lanes.addInput(params.t.data, matrices * job.matrixBytes(), params.t.batchStrides[0] == 0,
                   matrices == items ? triangle : Region::Whole, params.n);
  }
  if (job.kind != SolveKind::Invert) {
    lanes.addInput(params.b.data, job.countOf(params.b) * job.solutionBytes(),
                   params.b.batchStrides[0] == 0);
  }
  void* info = job.info;
  if (job.factors()) lanes.addOutput(info, matrices * sizeof(int32_t));

  lanes.stream(chunkItems, Watch(params.watch), [&](int64_t count, const Watch& watch) {
    job.info = static_cast<int32_t*>(info);
    params.batchSizes[0] = count;
    params.batch = count * membersPerItem;
    params.watch = watch;
    runSolve(backend, job);
  });
}

}  // namespace

void solveOnHost(Backend& backend, SolveJob job, int64_t chunkItems, bool fresh) {
  SolveParams& params = job.params;
  const bool shared = params.batchRank > 0 && params.t.batchStrides[0] == 0;
  if (!job.factors() || !(shared || params.k == 0)) {
    return streamSolve(backend, job, false, chunkItems, fresh);
  }

  // Matrices that every chunk needs are factored once, before the stream.
  const int64_t matrices = job.countOf(params.t);
  Buffer factors(backend, matrices * job.matrixBytes());
  Buffer verdicts(backend, matrices * sizeof(int32_t));
  if (!backend.sharesHostMemory()) {
    backend.upload(factors.memory(), params.t.data, factors.bytes());
    params.t.data = factors.memory();
  }
  int32_t* const info = std::exchange(job.info, reinterpret_cast<int32_t*>(verdicts.memory()));
  const SolveJob rest = factorFirst(backend, job, factors.memory());
  backend.download(info, job.info, verdicts.bytes());
  if (params.k > 0) streamSolve(backend, rest, true, chunkItems, fresh);
}

}  // namespace batchlin
