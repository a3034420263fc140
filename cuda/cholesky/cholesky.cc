#include "cuda/cholesky/cholesky.h"

#include <algorithm>

#include "cuda/cholesky/routes.h"
#include "native/core/error.h"

namespace batchlin::cuda {
namespace {

// Far past what any card's memory holds, and low enough that tile counts fit an int.
constexpr int64_t kLargestOrder = 1 << 21;

void require(bool holds, const char* what) {
  if (!holds) throw Error(ErrorCode::Option, std::string("the plan does not fit: ") + what);
}

}  // namespace

void cholesky(const Context& context, const CholeskyParams& params) {
  const CholeskyPlan& plan = params.plan;
  if (params.dtype != Dtype::Float32) {
    throw Error(ErrorCode::Dtype, "Cholesky on the GPU takes float32, but got float64");
  }
  require(params.n <= kLargestOrder, "n is too large");
  require(plan.route != CholeskyRoute::Interleaved && plan.route != CholeskyRoute::Panel,
          "its route is the CPU's");
  require(!plan.hopper || context.facts.hopper, "it needs wgmma, which this card or build lacks");
  require(plan.panelTiles >= 1 && plan.groupSize >= 1, "panelTiles and groupSize must be positive");

  const Batch batch{static_cast<const float*>(params.a),
                    static_cast<float*>(params.factor),
                    params.info,
                    params.batch,
                    static_cast<int>(params.n),
                    params.upper};
  if (plan.route == CholeskyRoute::Warp) return factorInWarps(context, batch);
  if (plan.route == CholeskyRoute::Block && plan.resident) return factorResident(context, batch);

  // cuBLASLt takes one matrix at a time.
  const int64_t group = plan.route == CholeskyRoute::Blocked && plan.cublasLt ? 1 : plan.groupSize;
  for (int64_t first = 0; first < batch.count; first += group) {
    factorTiled(context, batch.slice(first, std::min(group, batch.count - first)), plan);
  }
}

}  // namespace batchlin::cuda
