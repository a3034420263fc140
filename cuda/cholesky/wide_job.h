// What a kernel of float64 tiles, or of float32 tiles in ordinary arithmetic, is given, and the
// launches around it.
#pragma once

#include <algorithm>

#include "cuda/cholesky/tile_order.h"
#include "cuda/cholesky/wide_ends.h"
#include "cuda/triangular/tickets.h"

namespace batchlin::cuda {

template <class T>
struct WideJob {
  BatchOf<T> batch;
  int tiles;
  int orderWidth;       // Of TileOrder.
  bool blockPerMatrix;  // A ticket is a whole matrix, not a tile.
  Tickets tickets;
  int* progress;  // [matrix][tile row]
  WideVerdicts verdicts;

  __host__ __device__ TileOrder order() const {
    return {tiles, tiles, orderWidth, !blockPerMatrix};
  }
};

// Calls launch(job, the number of its tasks), once or for watched work several times.
template <class T, class Launch>
void runWideJob(const Context& context, const BatchOf<T>& batch, int tileOrder,
                const CholeskyPlan& plan, const Watch& watch, Launch launch) {
  const int tiles = ceilDiv(batch.n, tileOrder);
  const TaskBoard board(context, batch.count * (tiles + 2));
  int* const flags = board.flags();
  const Workspace marks(context.pool, batch.count * batch.n * sizeof(bool));
  WideJob<T> job{batch,
                 tiles,
                 static_cast<int>(std::min<int64_t>(plan.panelTiles, tiles)),
                 plan.route == CholeskyRoute::Block,
                 {},
                 flags + 2 * batch.count,
                 {flags, flags + batch.count, reinterpret_cast<bool*>(marks.data())}};

  prepareWide(context, batch, job.verdicts);
  const int64_t tasks = batch.count * (job.blockPerMatrix ? 1 : job.order().size());
  board.run(tasks, batch.count * batch.flopsEach(), sizeof(*batch.a), watch,
            [&](const Tickets& tickets) {
              job.tickets = tickets;
              launch(job, tasks);
            });
  finishWide(context, batch, job.verdicts);
}

}  // namespace batchlin::cuda
