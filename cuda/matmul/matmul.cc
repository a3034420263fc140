#include "cuda/matmul/matmul.h"

#include <algorithm>
#include <utility>

#include "cuda/matmul/routes.h"
#include "cuda/matmul/stack.h"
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

// The rows of a result that make one step.
double stepRows(const Context& context, const MatmulParams& p) {
  return stepFlops(context, sizeOf(p.dtype)) / (2.0 * p.n * (p.k + 1));
}

int64_t groupSize(const Context& context, const MatmulParams& params) {
  const MatmulPlan& plan = params.plan;
  int64_t most = kMostOutputs / (params.m * params.n);
  most = std::min(most, plan.cublasLt ? 1 : plan.groupSize);
  if (inSteps(context, params.watch)) {
    most = std::min(most, static_cast<int64_t>(stepRows(context, params) / params.m));
  }
  return std::max<int64_t>(most, 1);
}

// The rows of a band, in which a member that is too much for one step is made; or 0. Cuts at whole
// tiles change no bit, unless a member of a batch is aligned otherwise than the batch.
int64_t bandRows(const Context& context, const MatmulParams& p) {
  constexpr int64_t kTileRows = 128;
  const bool wanted = context.facts.timeLimit || (p.watch.active() && p.batch == 1);
  if (!wanted || p.symmetric || p.plan.cublasLt || p.plan.route == MatmulRoute::Thin) return 0;
  const int64_t rows = std::max<int64_t>(stepRows(context, p) / kTileRows, 1) * kTileRows;
  return p.m >= 2 * rows ? rows : 0;
}

// The product that makes some rows of one member.
MatmulParams bandOf(const MatmulParams& all, int64_t member, int64_t top, int64_t rows) {
  MatmulParams p = all;
  for (Matrices* input : {&p.a, &p.gate, &p.b, &p.residual}) {
    int64_t skipped = input == &p.b ? 0 : top * input->rowStride;
    for (int64_t axis = p.batchRank - 1, rest = member; axis >= 0; rest /= p.batchSizes[axis--]) {
      skipped += rest % p.batchSizes[axis] * std::exchange(input->batchStrides[axis], 0);
    }
    const auto* const data = static_cast<const std::byte*>(input->data);
    if (data) input->data = data + skipped * static_cast<int64_t>(sizeOf(input->dtype));
  }
  p.out = static_cast<std::byte*>(p.out) + (member * p.m + top) * p.n * sizeOf(p.dtype);
  p.batchRank = 0, p.batch = 1, p.m = rows;
  return p;
}

void multiplyTiled(const Context& context, const MatmulParams& p, Members members) {
  const OutStrides out = OutStrides::dense(p);
  if (p.a.dtype == Dtype::Float16) {
    (p.plan.hopper ? multiplyPickedFloat16 : multiplyTiledFloat16)(context, p, members, out);
  }
  if (p.a.dtype == Dtype::Float32) {
    (p.plan.hopper ? multiplyPickedFloat32 : multiplyTiledFloat32)(context, p, members, out);
  }
  if (p.a.dtype == Dtype::Float64) multiplyTiledFloat64(context, p, members, out);
}

void multiplyBulk(const Context& context, const MatmulParams& p, Members members) {
  requirePlan(p.plan.hopper, "the bulk route needs Hopper");
  requirePlan(p.a.dtype != Dtype::Float32, "the bulk route takes float16 and float64");
  if (p.a.dtype == Dtype::Float16) multiplyBulkFloat16(context, p, members);
  if (p.a.dtype == Dtype::Float64) multiplyBulkFloat64(context, p, members, OutStrides::dense(p));
}

void runRoute(const Context& context, const MatmulParams& params, Members members) {
  if (isStacked(params, members)) {
    return multiplyStacked(context, params, members, [&](const MatmulParams& one) {
      runRoute(context, one, {0, 1});
    });
  }
  const MatmulRoute route = params.plan.route;
  if (route == MatmulRoute::Tiny) multiplyTiny(context, params, members);
  if (route == MatmulRoute::Thin) multiplyThin(context, params, members);
  if (route == MatmulRoute::Plain) multiplyPlainly(context, params, members);
  if (route == MatmulRoute::Tiled) multiplyTiled(context, params, members);
  if (route == MatmulRoute::Shallow) multiplyShallowly(context, params, members);
  if (route == MatmulRoute::Small) multiplySmall(context, params, members);
  if (route == MatmulRoute::Whole) multiplyWhole(context, params, members);
  if (route == MatmulRoute::Bulk) multiplyBulk(context, params, members);
  if (route == MatmulRoute::TensorCore) multiplyOnTensorCores(context, params, members);
}

}  // namespace

void matmul(const Context& context, const MatmulParams& params) {
  requireFit(params, context.facts);
  if (const int64_t rows = bandRows(context, params)) {
    // The last band of a member takes what is left over.
    const int64_t bands = params.m / rows;
    const auto run = [&](int64_t at, int64_t, const Watch& part) {
      const int64_t top = at % bands * rows;
      const int64_t height = at % bands == bands - 1 ? params.m - top : rows;
      MatmulParams band = bandOf(params, at / bands, top, height);
      band.watch = part;
      runRoute(context, band, {0, 1});
    };
    return forGroups(context, params.watch, params.batch * bands, 1, run);
  }
  forGroups(context, params.watch, params.batch, groupSize(context, params),
            [&](int64_t first, int64_t count, const Watch& part) {
              MatmulParams group = params;
              group.watch = part;
              runRoute(context, group, {first, count});
            });
}

}  // namespace batchlin::cuda
