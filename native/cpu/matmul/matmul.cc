// The dense product's two routes.
#include <string>

#include "native/core/error.h"
#include "native/cpu/matmul/blocked_product.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/runtime/tally.h"

namespace batchlin::cpu {
namespace {

constexpr double kCyclesPerRun = 1e5;

template <class T>
void matmulInterleaved(Context& context, const Kernels<T>& kernels, const MatmulParams& params) {
  const int64_t m = params.m, n = params.n, k = params.k, longest = std::max({m, n, k});
  if (longest > kLargestInterleavedProduct) {
    throw Error(ErrorCode::Option, "route 'interleaved': expected m, n and k of at most " +
                                       std::to_string(kLargestInterleavedProduct) + ", got " +
                                       std::to_string(longest));
  }
  const double cyclesEach = 20 + (m * k + n * k + m * n) / 2.0 + m * n * k / 8.0;
  const int64_t perRun = ceilDiv(kCyclesPerRun / cyclesEach, kMostLanes) * kMostLanes;
  const int64_t runs = ceilDiv(params.batch, perRun);
  Tally tally(params.watch, runs);
  const int width = context.pool.widthFor(runs, params.batch * cyclesEach);
  const int64_t perThread = kInterleavedScratch * kernels.lanes;
  const Workspace<T> scratch(context.memory, width * perThread);
  context.pool.forEach(runs, width, [&](int64_t run, int slot) {
    const FloatMode mode(Subnormals::Keep);
    const int64_t first = run * perRun;
    kernels.multiplyInterleaved(params, first, std::min(perRun, params.batch - first),
                                scratch.data() + slot * perThread);
    tally.add(1);
  });
}

void matmulPanel(Context& context, const MatmulParams& params) {
  const auto member = [&](int64_t index) {
    const Members members(params, index);
    const size_t offset = index * params.m * params.n * sizeOf(params.dtype);
    const Product product{.m = params.m,
                          .n = params.n,
                          .k = params.k,
                          .left = members.left(),
                          .right = members.right(),
                          .residual = members.residual(),
                          .out = static_cast<std::byte*>(params.out) + offset,
                          .dtype = params.dtype,
                          .outRowStride = params.n,
                          .outColumnStride = 1,
                          .alpha = params.alpha,
                          .beta = params.beta,
                          .symmetric = params.symmetric};
    return thinSideLeft(product);
  };
  multiplyBlocked(context, params.batch, member, params.watch);
}

}  // namespace

void matmul(Context& context, const MatmulParams& params) {
  switch (params.plan.route) {
    case MatmulRoute::Interleaved:
      if (params.dtype == Dtype::Float64) {
        return matmulInterleaved(context, context.kernels.float64, params);
      }
      return matmulInterleaved(context, context.kernels.float32, params);
    case MatmulRoute::Panel:
      return matmulPanel(context, params);
    default:
      throw Error(ErrorCode::Option,
                  "route: expected 'interleaved' or 'panel' on the CPU, got a GPU route");
  }
}

}  // namespace batchlin::cpu
