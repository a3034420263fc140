#include "cuda/cholesky/cholesky.h"

#include <algorithm>

#include "cuda/cholesky/narrow_factor.h"
#include "cuda/cholesky/routes.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// The most of its input that a call copies at a time, unless one matrix is more.
constexpr int64_t kMostKeptFloats = 1 << 27;

// A watched step of small matrices, which memory traffic bounds.
constexpr int64_t kStepFloats = 1 << 30;

void requireFit(const CholeskyPlan& plan, const DeviceFacts& facts) {
  requirePlan(plan.route != CholeskyRoute::Interleaved && plan.route != CholeskyRoute::Panel,
              "its route is the CPU's");
  requirePlan(!plan.hopper || facts.hopper, "it needs wgmma, which this card or build lacks");
  requirePlan(plan.panelTiles >= 1 && plan.groupSize >= 1,
              "panelTiles and groupSize must be positive");
  requirePlan(plan.tensorCores ||
                  (plan.precision == Precision::Full && plan.route != CholeskyRoute::Blocked),
              "the blocked route and the reduced precisions need tensor cores");
  requirePlan(!plan.cublasLt || plan.route == CholeskyRoute::Blocked,
              "only the blocked route uses cuBLASLt");
  requirePlan(
      plan.precision != Precision::Float8 || (plan.cublasLt && facts.computeCapability >= 89),
      "FP8 needs cuBLASLt and compute capability 8.9");
}

// A second try at a higher precision needs the input, which a first try in place would destroy.
// float64 is always copied, to narrow it.
template <class T>
bool copiesInput(const BatchOf<T>& batch, const CholeskyPlan& plan) {
  return plan.precision != Precision::Full && (sizeof(T) == 8 || batch.a == batch.factor);
}

template <class T>
int64_t groupSize(const Context& context, const BatchOf<T>& batch, const CholeskyPlan& plan,
                  const Watch& watch) {
  if (plan.cublasLt) return 1;
  int64_t most = plan.groupSize;
  if (copiesInput(batch, plan)) most = std::min(most, kMostKeptFloats / batch.elements());
  if (inSteps(context, watch)) {
    most = std::min({most, kStepFloats / batch.elements(),
                     static_cast<int64_t>(stepFlops(context, sizeof(T)) / batch.flopsEach())});
  }
  return std::max<int64_t>(most, 1);
}

void factorGroup(const Context& context, Batch group, const CholeskyPlan& plan,
                 const Watch& watch) {
  requirePlan(plan.precision != Precision::Float32, "only float64 can be narrowed to float32");
  if (plan.route == CholeskyRoute::Warp) return factorInWarps(context, group);
  if (!plan.tensorCores) return factorWideTiles(context, group, plan, watch);

  const bool keepsInput = copiesInput(group, plan);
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

void factorGroup(const Context& context, const BatchOf<double>& group, const CholeskyPlan& plan,
                 const Watch& watch) {
  if (plan.route == CholeskyRoute::Warp) return factorInWarps(context, group);
  if (plan.precision == Precision::Full) {
    const bool resident = plan.route == CholeskyRoute::Block && plan.resident && plan.tensorCores;
    return resident ? factorResident(context, group) : factorWideTiles(context, group, plan, watch);
  }

  const NarrowFactor<double> narrow(context, group, plan, watch);
  narrow.widen();
  forRuns(
      group.count, [&](int64_t matrix) { return !narrow.succeeded(matrix); },
      [&](int64_t first, int64_t count) {
        factorWideTiles(context, group.slice(first, count), atFullPrecision(plan),
                        watch.part(1, 1));
      });
}

}  // namespace

template <class T>
void factorBatch(const Context& context, const BatchOf<T>& batch, const CholeskyPlan& plan,
                 const Watch& watch) {
  requireFit(plan, context.facts);
  forGroups(context, watch, batch.count, groupSize(context, batch, plan, watch),
            [&](int64_t first, int64_t count, const Watch& part) {
              factorGroup(context, batch.slice(first, count), plan, part);
            });
}

template void factorBatch(const Context&, const BatchOf<float>&, const CholeskyPlan&, const Watch&);
template void factorBatch(const Context&, const BatchOf<double>&, const CholeskyPlan&,
                          const Watch&);

void cholesky(const Context& context, const CholeskyParams& params) {
  withFloatType(params.dtype, [&]<class T>() {
    const BatchOf<T> batch{static_cast<const T*>(params.a),
                           static_cast<T*>(params.factor),
                           params.info,
                           params.batch,
                           orderOf(params.n),
                           params.upper};
    factorBatch(context, batch, params.plan, params.watch);
  });
}

}  // namespace batchlin::cuda
