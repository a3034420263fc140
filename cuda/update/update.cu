// Cuts a rank-k change into groups of matrices, and passes over them.
#include "cuda/update/update.h"

#include <algorithm>
#include <bit>

#include "cuda/common/launch.cuh"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"
#include "cuda/update/kernels.cuh"

namespace batchlin::cuda {
namespace {

constexpr int64_t kMostWorkspaceBytes = 128 << 20;
// A watched step, in elements times vectors.
constexpr int64_t kStepElements = int64_t{1} << 32;

// Of the pass that starts at vector `first`.
int vectorsFrom(const UpdateParams& params, int64_t first) {
  return static_cast<int>(std::clamp<int64_t>(params.k - first, 1, kMostVectors));
}

// For each matrix. A lone band hands nothing on.
template <class T>
int64_t workspaceBytes(const UpdateParams& params) {
  return params.n <= kWarpSize ? 0 : vectorsFrom(params, 0) * params.n * sizeof(Rotation<T>);
}

template <class T>
void runWarps(const Context& context, const UpdateParams& params, int64_t first, int64_t end) {
  const int side = static_cast<int>(std::bit_ceil(static_cast<unsigned>(params.n)));
  const LaunchShape shape{ceilDiv(end - first, kUpdateThreads / side), kUpdateThreads};
  launch<updateInWarps<T>>(context, shape, params, first, end, side);
}

template <class T>
void runBands(const Context& context, const UpdateParams& params, int64_t first, int64_t end,
              const Watch& watch) {
  const int64_t count = end - first, n = params.n;
  const int bands = static_cast<int>(ceilDiv(n, kWarpSize));
  const Workspace workspace(context.pool, count * workspaceBytes<T>(params));
  UpdatePass<T> pass{.firstMember = first, .members = count};
  pass.rotations = reinterpret_cast<Rotation<T>*>(workspace.data());

  do {
    if (pass.firstVector > 0) checkpoint(context, watch, 1.0 * pass.firstVector / params.k);
    pass.vectors = vectorsFrom(params, pass.firstVector);
    pass.slots = std::min(pass.vectors + 1, bands);
    const TaskBoard board(context, count * pass.vectors);
    pass.folded = board.flags();
    board.run(count * bands, 0, sizeof(T), Watch{}, [&](const Tickets& tickets) {
      const int threads = (pass.vectors + kMovers) * kWarpSize;
      launch<updateBands<T>>(context, {count * bands, threads, pass.sharedBytes()}, params, pass,
                             tickets);
    });
    pass.firstVector += pass.vectors;
  } while (pass.firstVector < params.k);

  const int shares = static_cast<int>(ceilDiv(n, kUpdateThreads));
  launch<fillFailed<T>>(context, {count * shares, kUpdateThreads},
                        static_cast<T*>(params.out) + first * n * n, params.info + first, n * n,
                        shares);
}

template <class T>
void update(const Context& context, const UpdateParams& params) {
  int64_t group = params.batch;
  if (const int64_t bytes = workspaceBytes<T>(params); bytes > 0) {
    group = std::min(group, kMostWorkspaceBytes / bytes);
  }
  if (inSteps(context, params.watch)) {
    const int64_t elements = kStepElements * stepScale(context.facts, sizeof(T));
    group = std::min(group, elements / (params.n * params.n) / std::max<int64_t>(params.k, 1));
  }
  forGroups(context, params.watch, params.batch, std::max<int64_t>(group, 1),
            [&](int64_t first, int64_t count, const Watch& part) {
              if (params.route == CholeskyRoute::Warp) {
                runWarps<T>(context, params, first, first + count);
              } else {
                runBands<T>(context, params, first, first + count, part);
              }
            });
}

}  // namespace

void choleskyUpdate(const Context& context, const UpdateParams& params) {
  const bool inWarps = params.route == CholeskyRoute::Warp;
  requirePlan(inWarps || params.route == CholeskyRoute::Blocked, "an update has no such route");
  const int n = orderOf(params.n);
  requirePlan(n <= kWarpSize || !inWarps, "n is too large for one warp");
  withFloatType(params.dtype, [&]<class T>() { update<T>(context, params); });
}

}  // namespace batchlin::cuda
