// Lays out the workspace of the tiled routes and queues their kernels.
#include <algorithm>

#include "cuda/cholesky/panels.h"
#include "cuda/cholesky/routes.h"
#include "cuda/runtime/memory_pool.h"
#include "native/core/error.h"

namespace batchlin::cuda {

void factorTiled(const Context& context, const Batch& batch, const CholeskyPlan& plan) {
  const int tiles = ceilDiv(batch.n, kTile);
  const int width = static_cast<int>(std::min<int64_t>(plan.panelTiles, tiles));
  const bool byPanels = plan.route == CholeskyRoute::Blocked && plan.cublasLt;
  const int64_t tileRows = batch.count * tiles;
  // Tickets are ints, and every block draws one past the last.
  if (tileRows * tiles > INT32_MAX / 2) {
    throw Error(ErrorCode::Option, "the plan's group of " + std::to_string(batch.count) +
                                       " matrices has too many tiles for one launch");
  }

  const int64_t flagCount = tiles + 2 * tileRows + batch.count;
  const Workspace small(context.pool, (tileRows * kTile + flagCount) * sizeof(int));
  auto* const scales = reinterpret_cast<float*>(small.data());
  int* const tickets = reinterpret_cast<int*>(scales + tileRows * kTile);
  int* const progress = tickets + tiles;
  const TileFlags flags{tickets, progress, progress + tileRows, progress + 2 * tileRows};
  TileJob job{batch,  0,       tiles, width, plan.route == CholeskyRoute::Block,
              scales, nullptr, flags, nullptr};

  prepareTiles(context, batch, scales, tickets, flagCount);
  if (byPanels) {
    factorByPanels(context, job, width, plan.hopper);
  } else {
    const int64_t sets = job.blockPerMatrix ? job.blocks(context.facts) : batch.count;
    const Workspace operands(context.pool, sets * job.operandBytes(kSplit));
    job.operands = operands.data();
    runTiles(context, job, plan.hopper);
  }
  finishTiles(context, batch, flags.failure);
}

}  // namespace batchlin::cuda
