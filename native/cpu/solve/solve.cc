// The two routes of the solves and of the inverse.
#include <string>

#include "native/core/error.h"
#include "native/cpu/context.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/runtime/tally.h"

namespace batchlin::cpu {
namespace {

constexpr double kCyclesPerRun = 1e5;

template <class T>
void solveInterleaved(Context& context, const Kernels<T>& kernels, const SolveParams& params) {
  const int64_t n = params.n, k = params.k;
  if (std::max(n, k) > kLargestInterleavedSolve) {
    throw Error(ErrorCode::Option, "route 'interleaved': expected n and k of at most " +
                                       std::to_string(kLargestInterleavedSolve) + ", got " +
                                       std::to_string(std::max(n, k)));
  }
  const double cyclesEach = 10 + (n * n * (4.0 + k) + 40 * n * k) / kernels.lanes;
  const int64_t perRun = ceilDiv(kCyclesPerRun / cyclesEach + 1, kMostLanes) * kMostLanes;
  const int64_t runs = ceilDiv(params.batch, perRun);
  Tally tally(params.watch, runs);
  const int width = context.pool.widthFor(runs, params.batch * cyclesEach);
  const int64_t perThread = (n * n + n * k + kMostLanes) * kernels.lanes;
  const Workspace<T> scratch(context.memory, width * perThread);
  context.pool.forEach(runs, width, [&](int64_t run, int slot) {
    const FloatMode mode(Subnormals::Keep);
    const int64_t first = run * perRun;
    kernels.solveInterleaved(params, first, std::min(perRun, params.batch - first),
                             scratch.data() + slot * perThread);
    tally.add(1);
  });
}

}  // namespace

void solve(Context& context, const SolveParams& params) {
  switch (params.route) {
    case SolveRoute::Interleaved:
      if (params.dtype == Dtype::Float64) {
        return solveInterleaved(context, context.kernels.float64, params);
      }
      return solveInterleaved(context, context.kernels.float32, params);
    case SolveRoute::Panel:
      return solvePanel(context, params);
    default:
      throw Error(ErrorCode::Option,
                  "route: expected 'interleaved' or 'panel' on the CPU, got a GPU route");
  }
}

void invert(Context& context, const InverseParams& params) {
  solve(context, {.batchRank = 1,
                  .batchSizes = {params.batch},
                  .batch = params.batch,
                  .n = params.n,
                  .k = params.n,
                  .t = {params.factor, {params.n * params.n}},
                  .b = {},
                  .x = params.inverse,
                  .dtype = params.dtype,
                  .upper = params.upper,
                  .route = params.route,
                  .watch = params.watch});
}

}  // namespace batchlin::cpu
