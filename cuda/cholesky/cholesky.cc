#include "cuda/cholesky/cholesky.h"

#include <algorithm>

#include "cuda/cholesky/routes.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// Far past what any card's memory holds, and low enough that tile counts fit an int.
constexpr int64_t kLargestOrder = 1 << 21;

// The most of its input that a call in place copies at a time, unless one matrix is more.
constexpr int64_t kMostKeptFloats = 1 << 27;

// A watched step of small matrices, which memory traffic bounds.
constexpr int64_t kStepFloats = 1 << 30;

void requireFit(const CholeskyPlan& plan, const DeviceFacts& facts) {
  requirePlan(plan.route != CholeskyRoute::Interleaved && plan.route != CholeskyRoute::Panel,
              "its route is the CPU's");
  requirePlan(!plan.hopper || facts.hopper, "it needs wgmma, which this card or build lacks");
  requirePlan(plan.panelTiles >= 1 && plan.groupSize >= 1,
              "panelTiles and groupSize must be positive");
  requirePlan(!plan.cublasLt || plan.route == CholeskyRoute::Blocked,
              "only the blocked route uses cuBLASLt");
  requirePlan(
      plan.precision != Precision::Float8 || (plan.cublasLt && facts.computeCapability >= 89),
      "FP8 needs cuBLASLt and compute capability 8.9");
}

// A second try at a higher precision needs the input, which a first try in place would destroy.
bool mustKeepInput(const Batch& batch, const CholeskyPlan& plan) {
  return plan.precision != Precision::Full && batch.a == batch.factor;
}

int64_t groupSize(const Batch& batch, const CholeskyPlan& plan, const Watch& watch) {
  if (plan.cublasLt) return 1;
  int64_t most = plan.groupSize;
  if (mustKeepInput(batch, plan)) most = std::min(most, kMostKeptFloats / batch.elements());
  if (watch.active()) {
    most = std::min({most, kStepFloats / batch.elements(),
                     static_cast<int64_t>(kStepFlops / batch.flopsEach())});
  }
  return std::max<int64_t>(most, 1);
}

void factorGroup(const Context& context, Batch group, const CholeskyPlan& plan,
                 const Watch& watch) {
  if (plan.route == CholeskyRoute::Warp) return factorInWarps(context, group);

  const bool keepsInput = mustKeepInput(group, plan);
  const size_t bytes = keepsInput ? group.count * group.elements() * sizeof(float) : 0;
  const Workspace input(context.pool, bytes);
  if (keepsInput) {
    check(cudaMemcpyAsync(input.data(), group.a, bytes, cudaMemcpyDeviceToDevice, context.stream),
          "keeping the input");
    group.a = reinterpret_cast<const float*>(input.data());
  }
  if (plan.route == CholeskyRoute::Block && plan.resident) {
    factorResident(context, group, plan.precision);
  } else {
    factorTiled(context, group, plan, watch);
  }
}

}  // namespace

void cholesky(const Context& context, const CholeskyParams& params) {
  const CholeskyPlan& plan = params.plan;
  if (params.dtype != Dtype::Float32) {
    throw Error(ErrorCode::Dtype, "Cholesky on the GPU takes float32, but got float64");
  }
  requirePlan(params.n <= kLargestOrder, "n is too large");
  requireFit(plan, context.facts);

  const Batch batch{static_cast<const float*>(params.a),
                    static_cast<float*>(params.factor),
                    params.info,
                    params.batch,
                    static_cast<int>(params.n),
                    params.upper};
  const int64_t group = groupSize(batch, plan, params.watch);
  const auto share = [&](int64_t done) { return static_cast<double>(done) / batch.count; };
  for (int64_t first = 0; first < batch.count; first += group) {
    const int64_t end = std::min(first + group, batch.count);
    if (first > 0) checkpoint(context, params.watch, share(first));
    factorGroup(context, batch.slice(first, end - first), plan,
                params.watch.part(share(first), share(end)));
  }
}

}  // namespace batchlin::cuda
