// Turns a solve's job into calls of a back end, with the workspace that lies between them.
#include "native/core/solve_job.h"

#include <algorithm>

#include "native/core/buffer.h"

namespace batchlin {
namespace {

// Steps [first, first + count) of the first batch axis, along which `t` must vary.
SolveJob sliceOf(const SolveJob& job, int64_t first, int64_t count) {
  SolveJob slice = job;
  SolveParams& params = slice.params;
  const int64_t steps = params.batchSizes[0], members = params.batch / steps;
  for (Broadcast* operand : {&params.t, &params.b}) {
    operand->data = static_cast<const std::byte*>(operand->data) +
                    first * operand->batchStrides[0] * sizeOf(params.dtype);
  }
  params.x = static_cast<std::byte*>(params.x) + first * members * job.solutionBytes();
  if (job.info) slice.info += first * (job.countOf(job.params.t) / steps);
  params.batchSizes[0] = count;
  params.batch = count * members;
  params.watch = params.watch.part(1.0 * first / steps, 1.0 * (first + count) / steps);
  return slice;
}

void dropFirstAxis(SolveParams& params) {
  for (int64_t* axes : {params.batchSizes, params.t.batchStrides, params.b.batchStrides}) {
    std::shift_left(axes, axes + params.batchRank, 1);
  }
  --params.batchRank;
}

void invert(Backend& backend, const SolveParams& params, const void* factor) {
  backend.invert({factor, params.x, params.batch, params.n, params.dtype, params.upper,
                  params.route, params.watch});
}

void solveAtOnce(Backend& backend, const SolveJob& job) {
  const SolveParams& params = job.params;
  backend.solveSpd({.a = params.t.data,
                    .b = params.b.data,
                    .x = params.x,
                    .info = job.info,
                    .batch = params.batch,
                    .n = params.n,
                    .k = params.k,
                    .dtype = params.dtype,
                    .upper = params.upper,
                    .sharedB = job.countOf(params.b) < params.batch,
                    .method = job.kind == SolveKind::Fused ? SpdMethod::Fused : SpdMethod::Refined,
                    .plan = job.plan,
                    .watch = params.watch});
}

}  // namespace

int64_t SolveJob::countOf(const Broadcast& operand) const {
  int64_t count = 1;
  for (int axis = 0; axis < params.batchRank; ++axis) {
    if (operand.batchStrides[axis] != 0) count *= params.batchSizes[axis];
  }
  return count;
}

void inGroups(Backend& backend, const SolveJob& job,
              const std::function<void(const SolveJob&, void*)>& run) {
  const int64_t count = job.countOf(job.params.t);
  if (count <= job.groupSize || job.params.t.batchStrides[0] == 0) {
    Buffer workspace(backend, count * job.matrixBytes());
    return run(job, workspace.memory());
  }
  const int64_t steps = job.params.batchSizes[0], fitting = job.groupSize / (count / steps);
  const int64_t most = std::max<int64_t>(fitting, 1);
  for (int64_t first = 0; first < steps; first += most) {
    SolveJob slice = sliceOf(job, first, std::min(most, steps - first));
    slice.params.watch.reach(0);
    if (fitting == 0) dropFirstAxis(slice.params);
    inGroups(backend, slice, run);
  }
}

SolveJob factorFirst(Backend& backend, const SolveJob& job, void* factors) {
  const SolveParams& params = job.params;
  const int64_t count = job.countOf(params.t);
  const double factoring = count * (params.n / 3.0);
  const double share = factoring / (factoring + 2.0 * params.batch * params.k);
  const CholeskyParams first{.a = params.t.data,
                             .factor = factors,
                             .info = job.info,
                             .batch = count,
                             .n = params.n,
                             .dtype = params.dtype,
                             .upper = params.upper,
                             .plan = job.plan,
                             .watch = params.watch.part(0, share)};
  factorWithJitter(backend, first, job.jitter, nullptr);
  if (job.condition.least > 0) {
    estimateCondition(backend, {.a = first.a,
                                .factor = factors,
                                .info = job.info,
                                .batch = count,
                                .n = params.n,
                                .dtype = params.dtype,
                                .definite = true,
                                .upper = params.upper,
                                .check = job.condition,
                                .watch = params.watch.part(share, share)});
  }
  SolveJob rest;
  rest.params = params;
  rest.params.t.data = factors;
  rest.params.followsFactoring = true;
  rest.params.watch = params.watch.part(share, 1);
  return rest;
}

void runSolve(Backend& backend, const SolveJob& job) {
  const SolveParams& params = job.params;
  switch (job.kind) {
    case SolveKind::Solve:
      if (params.k > 0) backend.solve(params);
      return;
    case SolveKind::Invert:
      if (params.x != params.t.data) return invert(backend, params, params.t.data);
      return inGroups(backend, job, [&](const SolveJob& group, void* copy) {
        backend.copy(copy, group.params.t.data, group.params.batch * job.matrixBytes());
        invert(backend, group.params, copy);
      });
    case SolveKind::Apart:
      // A matrix with no factor comes back as NaN, which makes its solutions NaN.
      return inGroups(backend, job, [&](const SolveJob& group, void* factors) {
        runSolve(backend, factorFirst(backend, group, factors));
      });
    case SolveKind::Fused:
    case SolveKind::Refined:
      return solveAtOnce(backend, job);
  }
}

}  // namespace batchlin
