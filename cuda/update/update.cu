// Cuts a rank-k change into groups of matrices, passes over them, and a launch for each panel.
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

// Far past what any card's memory holds, and low enough that rows fit an int.
constexpr int64_t kLargestOrder = 1 << 21;
constexpr int kMostVectors = 8;
constexpr int64_t kMostWorkspaceBytes = 128 << 20;
// A watched step, in elements times vectors.
constexpr int64_t kStepElements = int64_t{1} << 32;

// Gives `use` the number of vectors that a pass takes at once, when so many are left.
template <class Use>
void withVectors(int64_t left, Use use) {
  if (left <= 1) return use.template operator()<1>();
  if (left <= kMostVectors / 2) return use.template operator()<kMostVectors / 2>();
  use.template operator()<kMostVectors>();
}

int64_t vectorsHeld(const UpdateParams& params) { return params.k <= 1 ? 1 : kMostVectors; }

// For each matrix. A lone panel hands nothing on.
template <class T>
int64_t workspaceBytes(const UpdateParams& params) {
  if (params.n <= kUpdatePanel) return 0;
  return vectorsHeld(params) * (2 * kUpdatePanel * sizeof(Rotation<T>) + params.n * sizeof(T));
}

template <class T>
void runWarps(const Context& context, const UpdateParams& params, int64_t first, int64_t end) {
  const int side = static_cast<int>(std::bit_ceil(static_cast<unsigned>(params.n)));
  const LaunchShape shape{ceilDiv(end - first, kUpdateThreads / side), kUpdateThreads};
  withVectors(params.k, [&]<int K>() {
    launch<updateInWarps<T, K>>(context, shape, params, first, end, side);
  });
}

template <class T>
void runPanels(const Context& context, const UpdateParams& params, int64_t first, int64_t end,
               const Watch& watch) {
  const int64_t count = end - first, n = params.n;
  const int panels = static_cast<int>(ceilDiv(n, kUpdatePanel));
  const int threads = std::min<int>(ceilDiv(n, kWarpSize) * kWarpSize, kUpdateThreads);
  const Workspace workspace(context.pool, count * workspaceBytes<T>(params));
  PanelStep<T> step{.firstMember = first};
  if (panels > 1) {
    step.rotations = reinterpret_cast<Rotation<T>*>(workspace.data());
    step.vectors =
        reinterpret_cast<T*>(step.rotations + count * 2 * kUpdatePanel * vectorsHeld(params));
  }

  do {
    if (step.firstVector > 0) checkpoint(context, watch, 1.0 * step.firstVector / params.k);
    withVectors(params.k - step.firstVector, [&]<int K>() {
      for (step.panel = 0; step.panel < panels; ++step.panel) {
        step.bands = step.panel == 0 ? 1 : panels - step.panel;
        launch<updatePanel<T, K>>(context, {count * step.bands, threads}, params, step);
      }
      step.firstVector += K;
    });
  } while (step.firstVector < params.k);

  launch<fillFailed<T>>(context, {count * panels, kUpdateThreads},
                        static_cast<T*>(params.out) + first * n * n, params.info + first, n * n,
                        panels);
}

template <class T>
void update(const Context& context, const UpdateParams& params) {
  int64_t group = params.batch;
  if (const int64_t bytes = workspaceBytes<T>(params); bytes > 0) {
    group = std::min(group, kMostWorkspaceBytes / bytes);
  }
  if (params.watch.active()) {
    group = std::min(group, kStepElements / (params.n * params.n) / std::max<int64_t>(params.k, 1));
  }
  group = std::max<int64_t>(group, 1);

  const auto share = [&](int64_t done) { return static_cast<double>(done) / params.batch; };
  for (int64_t first = 0; first < params.batch; first += group) {
    const int64_t end = std::min(first + group, params.batch);
    if (first > 0) checkpoint(context, params.watch, share(first));
    if (params.route == CholeskyRoute::Warp) {
      runWarps<T>(context, params, first, end);
    } else {
      runPanels<T>(context, params, first, end, params.watch.part(share(first), share(end)));
    }
  }
}

}  // namespace

void choleskyUpdate(const Context& context, const UpdateParams& params) {
  const bool inWarps = params.route == CholeskyRoute::Warp;
  requirePlan(inWarps || params.route == CholeskyRoute::Blocked, "an update has no such route");
  requirePlan(params.n <= (inWarps ? kWarpSize : kLargestOrder), "n is too large");
  (params.dtype == Dtype::Float32 ? update<float> : update<double>)(context, params);
}

}  // namespace batchlin::cuda
