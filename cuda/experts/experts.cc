// Lays out the workspace of the experts and queues their steps.
//
// Each choice is a row. The products are linear's, with weights that each tile of rows looks up on
// the device: gate and up into one array, then down with the gate applied as that is read. On the
// gemv route, quantised down also sums each token's choices.
#include "cuda/experts/experts.h"

#include <algorithm>

#include "cuda/experts/steps.h"
#include "cuda/linear/row_steps.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// Keeps row numbers within an int, padding included.
constexpr int64_t kMostChoices = 1 << 24;

Matrices floatRows(const float* data, int64_t pitch) { return {data, Dtype::Float32, pitch, 1}; }

bool shareLaunch(const ExpertsParams& p) {
  return p.plan.fused && p.gate.quantised && p.up.quantised && p.gate.format == p.up.format &&
         p.gate.stride == p.up.stride;
}

class Products {
 public:
  Products(const Context& context, const ExpertsParams& params, int64_t rows,
           const Routing& routing)
      : context_(context), p_(params), rows_(rows), routing_(routing) {}

  // Into [row][pitch], with up's results from column `upFrom` on.
  void gateAndUp(float* hidden, int64_t pitch, int64_t upFrom) const {
    const bool once = !p_.up.data || shareLaunch(p_);
    LinearParams gate =
        describe(p_.gate, once ? upFrom + p_.width : p_.width, p_.inputs, p_.x, hidden, pitch);
    if (once) gate.second = p_.up.data, gate.secondFrom = upFrom;
    run(p_.gate, gate, routing_);
    if (!once)
      run(p_.up, describe(p_.up, p_.width, p_.inputs, p_.x, hidden + upFrom, pitch), routing_);
  }

  void down(const Matrices& gate, const Matrices& up, float* results, int64_t pitch) const {
    LinearParams product = describe(p_.down, p_.outputs, p_.width, up, results, pitch);
    product.gate = gate;
    run(p_.down, product, ownRows());
  }

  // The same and the sum of each token's choices, in one launch.
  void downAndSum(const Matrices& gate, const Matrices& up) const {
    LinearParams product = describe(p_.down, p_.outputs, p_.width, up, p_.out, p_.outputs);
    product.gate = gate;
    product.residual = p_.residual;
    product.dtype = p_.dtype;
    multiplySingly(context_, product, ownRows(), {p_.topK, p_.weights, p_.expertScale, p_.fault});
  }

 private:
  Routing ownRows() const {
    Routing routing = routing_;
    routing.sources = nullptr, routing.share = 1, routing.stride = p_.down.stride;
    return routing;
  }

  LinearParams describe(const ExpertStack& stack, int64_t n, int64_t k, const Matrices& x,
                        void* out, int64_t pitch) const {
    LinearParams product;
    product.shape = {stack.format, n, k};
    product.weights = stack.data;
    product.m = rows_;
    product.x = x;
    product.out = out;
    product.outPitch = pitch;
    product.activation = p_.activation;
    product.plan = {.route = p_.plan.route, .hopper = p_.plan.hopper, .tokens = p_.plan.tokens};
    return product;
  }

  void run(const ExpertStack& stack, const LinearParams& product, Routing routing) const {
    routing.stride = stack.stride;
    if (stack.quantised) return multiplyQuantised(context_, product, routing);
    multiplyDense(context_, product, stack.dtype, routing);
  }

  const Context& context_;
  const ExpertsParams& p_;
  int64_t rows_;
  Routing routing_;
};

void runGroup(const Context& context, const ExpertsParams& p) {
  const bool grouped = p.plan.route == LinearRoute::TensorCore;
  const int64_t choices = p.tokens * p.topK;
  Grouping g{};
  g.tileRows = grouped ? static_cast<int>(p.plan.tokens) : 1;
  g.tiles = (choices + std::min<int64_t>(choices, p.experts) * (g.tileRows - 1)) / g.tileRows;
  const int64_t rows = g.tiles * g.tileRows;
  const Workspace tables(context.pool,
                         grouped ? (2 * g.tiles + rows + choices) * sizeof(int32_t) : 0);
  Routing routing{.experts = p.ids, .count = p.experts, .share = p.topK};
  if (grouped) {
    routing.experts = g.experts = reinterpret_cast<int32_t*>(tables.data());
    routing.sizes = g.sizes = g.experts + g.tiles;
    routing.sources = g.sources = g.sizes + g.tiles;
    g.rows = g.sources + rows;
    groupChoices(context, p, g);
  }

  const int64_t padded = ceilDiv(p.width, kBlock) * kBlock, upFrom = p.up.data ? padded : p.width;
  const bool summed = p.plan.route == LinearRoute::Gemv && p.down.quantised;
  const int64_t hiddenPitch = 2 * padded, pitch = summed ? 0 : ceilDiv(p.outputs, 4) * 4;
  const Workspace memory(context.pool, rows * (hiddenPitch + pitch) * sizeof(float));
  auto* const hidden = reinterpret_cast<float*>(memory.data());
  float* const results = hidden + rows * hiddenPitch;
  const Products products(context, p, rows, routing);
  products.gateAndUp(hidden, hiddenPitch, upFrom);
  const Matrices gate = floatRows(hidden, hiddenPitch);
  const Matrices up = floatRows(hidden + upFrom, hiddenPitch);
  if (summed) return products.downAndSum(gate, up);
  products.down(gate, up, results, pitch);
  combineChoices(context, p, results, pitch, g.rows);
}

}  // namespace

void experts(const Context& context, const ExpertsParams& params) {
  const ExpertsPlan& plan = params.plan;
  requirePlan(plan.route != LinearRoute::Rows, "its route is the CPU's");
  requirePlan(
      plan.groupSize >= 1 && plan.tokens % kBlock == 0 && plan.tokens >= 1 && plan.tokens <= kTile,
      "groupSize must be positive, and tokens 16, 64 or 128");
  requirePlan(params.experts <= kMostExperts && params.topK <= kMostChosen,
              "it has too many experts or choices");
  const double flops = 2.0 * params.topK * params.width * (2 * params.inputs + params.outputs);
  const int64_t step =
      std::min({plan.groupSize, kMostChoices / params.topK, stepRows(context, flops)});
  for (int64_t first = 0; first < params.tokens; first += step) {
    ExpertsParams group = params;
    group.tokens = std::min(step, params.tokens - first);
    skipRows(group.x, first), skipRows(group.residual, first);
    group.ids += first * params.topK;
    group.weights += first * params.topK;
    group.out = static_cast<std::byte*>(params.out) + first * params.outputs * sizeOf(params.dtype);
    runGroup(context, group);
  }
}

}  // namespace batchlin::cuda
