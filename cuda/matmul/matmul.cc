#include "cuda/matmul/matmul.h"

#include <algorithm>

#include "cuda/matmul/routes.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// A launch makes at most this many elements, unless one member is more, so that its grid fits.
constexpr int64_t kMostOutputs = int64_t{1} << 30;

void requireFit(const MatmulParams& params, const DeviceFacts& facts) {
  const MatmulPlan& plan = params.plan;
  requirePlan(plan.route >= MatmulRoute::Tiny, "its route is the CPU's");
  requirePlan(!plan.hopper || facts.hopper, "it needs wgmma, which this card or build lacks");
  const Dtype type = params.a.dtype;
  requirePlan(plan.route < MatmulRoute::Tiled ||
                  (type == params.b.dtype && !params.gate.data &&
                   (type == Dtype::Float64) == (params.dtype == Dtype::Float64)),
              "its route takes operands of one type, without a gate");
  requirePlan(plan.groupSize >= 1, "groupSize must be positive");
  requirePlan(plan.precision != Precision::Float8, "matmul has no FP8");
  requirePlan(!plan.cublasLt || (plan.precision == Precision::Float16 && !params.gate.data),
              "cuBLASLt takes only FP16 products without a gate");
}

int64_t groupSize(const MatmulParams& params) {
  const MatmulPlan& plan = params.plan;
  int64_t most = kMostOutputs / (params.m * params.n);
  most = std::min(most, plan.cublasLt ? 1 : plan.groupSize);
  if (params.watch.active()) {
    const double flops = 2.0 * params.m * params.n * (params.k + 1);
    most = std::min(most, static_cast<int64_t>(kStepFlops / flops));
  }
  return std::max<int64_t>(most, 1);
}

void multiplyTiled(const Context& context, const MatmulParams& p, Members members) {
  const OutStrides out = OutStrides::dense(p);
  if (p.a.dtype == Dtype::Float16 &&
      (!p.plan.tensorCores || std::min(p.plan.tileRows, p.plan.tileColumns) == 8) &&
      multiplyByStretches(context, p, members))
    return;
  if (p.a.dtype == Dtype::Float16) multiplyTiledFloat16(context, p, members, out);
  if (p.a.dtype == Dtype::Float32) multiplyTiledFloat32(context, p, members, out);
  if (p.a.dtype == Dtype::Float64) multiplyTiledFloat64(context, p, members, out);
}

void multiplyBulk(const Context& context, const MatmulParams& p, Members members) {
  requirePlan(p.plan.hopper, "the bulk route needs Hopper");
  requirePlan(p.a.dtype != Dtype::Float32, "the bulk route takes float16 and float64");
  if (p.a.dtype == Dtype::Float16) multiplyBulkFloat16(context, p, members);
  if (p.a.dtype == Dtype::Float64) multiplyBulkFloat64(context, p, members, OutStrides::dense(p));
}

void runRoute(const Context& context, const MatmulParams& params, Members members) {
  const MatmulRoute route = params.plan.route;
  if (route == MatmulRoute::Tiny) multiplyTiny(context, params, members);
  if (route == MatmulRoute::Thin) multiplyThin(context, params, members);
  if (route == MatmulRoute::Plain) multiplyPlainly(context, params, members);
  if (route == MatmulRoute::Tiled) multiplyTiled(context, params, members);
  if (route == MatmulRoute::Shallow) multiplyShallowly(context, params, members);
  if (route == MatmulRoute::Bulk) multiplyBulk(context, params, members);
  if (route == MatmulRoute::TensorCore) multiplyOnTensorCores(context, params, members);
}

}  // namespace

void matmul(const Context& context, const MatmulParams& params) {
  requireFit(params, context.facts);
  forGroups(context, params.watch, params.batch, groupSize(params),
            [&](int64_t first, int64_t count, const Watch&) {
              runRoute(context, params, {first, count});
            });
}

}  // namespace batchlin::cuda
