// Lays out the workspace of the tiled routes and queues their kernels.
#include <algorithm>

#include "cuda/cholesky/panels.h"
#include "cuda/cholesky/pivot_floor.h"
#include "cuda/cholesky/routes.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/memory_pool.h"
#include "native/core/error.h"

namespace batchlin::cuda {
namespace {

int64_t flagCount(const Batch& batch) {
  const int tiles = ceilDiv(batch.n, kTile);
  return tiles + batch.count * (2 * tiles + 2) + 1;
}

// Whether the matrices are so few that blocks stand idle while diagonal tiles are factored.
bool waitsForDiagonal(const Batch& batch, const CholeskyPlan& plan, const DeviceFacts& facts) {
  return plan.route != CholeskyRoute::Block && 3 * batch.count <= facts.multiprocessors;
}

// One pass over the batch, with flagCount() flags of its own.
TileJob makeJob(const Batch& batch, const CholeskyPlan& plan, Precision precision,
                const float* scales, std::byte* carries, int* flags) {
  const int tiles = ceilDiv(batch.n, kTile);
  int* const progress = flags + tiles;
  int* const leaves = progress + batch.count * tiles;
  int* const failure = leaves + batch.count * tiles;
  return {.batch = batch,
          .chosen = nullptr,
          .parts = precision == Precision::Full ? kSplit : kHalf,
          .pivotFloor = pivotFloor(precision),
          .origin = 0,
          .columns = tiles,
          .orderWidth = static_cast<int>(std::min<int64_t>(plan.panelTiles, tiles)),
          .blockPerMatrix = plan.route == CholeskyRoute::Block,
          .firstTask = 0,
          .tasksEnd = INT32_MAX,
          .scales = scales,
          .carries = carries,
          .operands = nullptr,
          .mail = nullptr,
          .flags = {flags, progress, leaves, failure, failure + batch.count},
          .update = nullptr};
}

// A task waits only for earlier ones, so work in steps can end a launch at any ticket.
void runWhole(const Context& context, TileJob job, bool hopper, const Watch& watch) {
  const int64_t sets = job.blockPerMatrix ? job.blocks(context.facts) : job.batch.count;
  const Workspace operands(context.pool, sets * job.operandBytes());
  job.operands = operands.data();

  const int64_t tasks = job.batch.count * job.order().size();
  const double wanted = job.batch.count * job.batch.flopsEach() / stepFlops(context, sizeof(float));
  const bool divisible = inSteps(context, watch) && !job.blockPerMatrix;
  const int steps = divisible ? static_cast<int>(std::clamp<double>(wanted, 1, job.tiles())) : 1;
  for (int step = 0; step < steps; ++step, ++job.flags.ticket) {
    if (step > 0) checkpoint(context, watch, static_cast<double>(step) / steps);
    job.firstTask = static_cast<int>(tasks * step / steps);
    job.tasksEnd = static_cast<int>(tasks * (step + 1) / steps);
    runTiles(context, job, hopper);
  }
}

}  // namespace

void factorTiled(const Context& context, const Batch& batch, const CholeskyPlan& plan,
                 const Watch& watch) {
  const int tiles = ceilDiv(batch.n, kTile);
  const int64_t rows = batch.count * tiles * kTile;
  // Tickets are ints, and every block draws one past the last.
  if (batch.count * tiles * tiles > INT32_MAX / 2) {
    throw Error(ErrorCode::Option, "the plan's group of " + std::to_string(batch.count) +
                                       " matrices has too many tiles for one launch");
  }

  const int64_t allFlags = (plan.precision == Precision::Float16 ? 2 : 1) * flagCount(batch);
  const Workspace small(context.pool, (rows + allFlags) * sizeof(int));
  auto* const scales = reinterpret_cast<float*>(small.data());
  int* const flags = reinterpret_cast<int*>(scales + rows);
  const Workspace carries(context.pool,
                          batch.layout() == Layout::Shifted ? rows / kBlock * kCarryBytes : 0);
  const int64_t mailBytes =
      waitsForDiagonal(batch, plan, context.facts) ? batch.count * (tiles - 1) * kMailBytes : 0;
  const Workspace mail(context.pool, mailBytes);
  prepareTiles(context, batch, {scales, flags, allFlags, mail.data(), mailBytes});

  TileJob job = makeJob(batch, plan, plan.precision, scales, carries.data(), flags);
  if (mailBytes > 0) job.mail = mail.data();
  const PanelPlan panels{job.orderWidth, plan.hopper, watch};
  if (!plan.cublasLt) {
    runWhole(context, job, plan.hopper, watch);
  } else if (plan.precision == Precision::Full) {
    factorBySplitPanels(context, job, panels);
  } else if (plan.precision == Precision::Float16) {
    factorByFloat16Panels(context, job, panels);
  } else if (!factorByFloat8Panels(context, job, panels)) {
    CholeskyPlan higher = plan;
    higher.precision = Precision::Float16;
    return factorTiled(context, batch, higher, watch);
  }

  // The second pass finds its matrices on the device, so the host need not wait for the first.
  if (plan.precision == Precision::Float16) {
    const int* const failed = job.flags.failed;
    job = makeJob(batch, plan, Precision::Full, scales, carries.data(), flags + flagCount(batch));
    job.chosen = failed;
    if (plan.cublasLt) job.orderWidth = 1;
    runWhole(context, job, plan.hopper, {});
  }
  finishTiles(context, batch, job.flags.failure);
}

}  // namespace batchlin::cuda
