// Lays out the workspace of the tensor-core route and queues its steps.
#include <algorithm>

#include "cuda/linear/gemm_job.h"
#include "cuda/runtime/cublas_lt.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// Whether the product can take x where it lies. cuBLASLt wants whole tiles, packed and aligned.
bool takesAsItIs(const LinearParams& p, const Routing& routing) {
  if (routing.experts || !isNarrow(p)) return false;
  if (!p.plan.cublasLt) return p.plan.hopper;
  return p.m % kTile == 0 && p.shape.k % kSlab == 0 && p.x.rowStride == p.shape.k &&
         reinterpret_cast<uintptr_t>(p.x.data) % 256 == 0;
}

}  // namespace

void multiplyByGemm(const Context& context, const LinearParams& p, const Routing& routing) {
  const LinearPlan& plan = p.plan;
  requirePlan(plan.cublasLt || plan.tokens == 16 || plan.tokens == 64 ||
                  (plan.tokens == 128 && plan.hopper),
              "tokens must be 16, 64, or with wgmma 128");
  requirePlan(plan.splits >= 1, "splits must be positive");
  const int slabs = slabsOf(p.shape);
  GemmJob job{};
  job.routing = routing;
  job.tokens = plan.cublasLt ? kTile : static_cast<int>(plan.tokens);
  job.tokenTiles = ceilDiv(p.m, job.tokens);
  job.splits = plan.cublasLt ? 1 : static_cast<int>(std::min<int64_t>(plan.splits, slabs));
  job.pitch = ceilDiv(p.shape.n, kTile) * kTile;
  const int64_t rows = job.tokenTiles * job.tokens;
  const bool inParts = plan.cublasLt || job.splits > 1;
  const size_t xBytes = job.tokenTiles * slabs * stageBytes(job.tokens);
  const bool narrows = !takesAsItIs(p, routing);
  const Workspace x(context.pool, narrows ? xBytes + rows * sizeof(float) : 0);
  const Workspace parts(context.pool, inParts ? job.splits * rows * job.pitch * sizeof(float) : 0);
  job.parts = reinterpret_cast<float*>(parts.data());
  job.counters = context.counters;

  if (narrows) {
    job.x = x.data();
    job.unscales = reinterpret_cast<float*>(x.data() + xBytes);
    narrowActivations(context, p, job);
  }
  if (plan.hopper && !plan.cublasLt) return multiplyRowsOnHopper(context, p, job);
  if (plan.cublasLt) {
    const Promoted promoted = promotedOf(p.shape);
    const auto* const weights = static_cast<const std::byte*>(p.weights);
    job.rowUnscales = reinterpret_cast<const float*>(weights + promoted.scalesAt);
    context.cublasLt.multiply(
        context, {Operand::Float16, rows, promoted.rows, promoted.pitch, narrows ? job.x : p.x.data,
                  promoted.pitch, weights + promoted.valuesAt, promoted.pitch, job.parts, job.pitch,
                  false, 1, ceilDiv(plan.tokens, kTile) * kTile});
  } else {
    multiplyStagesPortably(context, p, job);
  }
  if (inParts) sumParts(context, p, job);
}

}  // namespace batchlin::cuda
