// The two warps of a tile block that talk to other blocks: the loader and the announcer.
#pragma once

#include "cuda/cholesky/tile_pipeline.cuh"

namespace batchlin::cuda {

// Takes tasks, waits for what each depends on, and copies it into the ring.
template <class Pipeline>
class TileLoader {
  using Engine = typename Pipeline::Engine;

 public:
  __device__ TileLoader(const TileJob& job, Pipeline& pipeline)
      : job_(job), pipeline_(pipeline), order_(job.order()) {}

  __device__ void run() {
    for (RingCursor<kQueuedTasks> queue;; queue.advance()) {
      pipeline_.taskFree[queue.index].wait(queue.parity ^ 1);
      const Task task = job_.blockPerMatrix ? nextOfMatrix() : nextOfBatch();
      if (laneId() == 0) {
        pipeline_.tasks[queue.index] = task;
        pipeline_.taskPosted[queue.index].arrive();
      }
      if (task.matrix < 0) break;

      prefetchInput(task);
      loadStages(task);
      Engine::commit(claimSlot(0));
      if (!task.onDiagonal()) {
        loadRecords(task);
      } else if (!job_.blockPerMatrix) {
        // A task taken now would queue behind a slow factorisation while other blocks idle.
        pipeline_.slotFree[ring_.index].wait(ring_.parity);
      }
      ring_.advance();
    }
    Engine::drain();
  }

 private:
  __device__ int takeTicket() const {
    return __shfl_sync(kAllLanes, laneId() == 0 ? atomicAdd(job_.flags.ticket, 1) : 0, 0);
  }

  __device__ Task taskAt(int matrix, int index) {
    const TileIndex tile = order_.at(index);
    return {matrix, tile.row, tile.column};
  }

  // The matrices advance side by side.
  __device__ Task nextOfBatch() {
    const int count = static_cast<int>(job_.batch.count);
    const int ticket = takeTicket();
    return ticket / count < order_.size() ? taskAt(ticket % count, ticket / count) : Task{-1, 0, 0};
  }

  __device__ Task nextOfMatrix() {
    if (tilesLeft_ == 0) {
      matrix_ = takeTicket();
      if (matrix_ >= job_.batch.count) return {-1, 0, 0};
      order_ = job_.order();
      tilesLeft_ = order_.size();
    }
    return taskAt(matrix_, order_.size() - tilesLeft_--);
  }

  // The workers are still on the task before, so this hides the trip to memory.
  __device__ void prefetchInput(const Task& task) const {
    constexpr int kLineFloats = 32;
    const Batch one = job_.batch.slice(task.matrix, 1);
    const int top = (job_.origin + (one.upper ? task.column : task.row)) * kTile;
    const int left = (job_.origin + (one.upper ? task.row : task.column)) * kTile;
    const int column = left + laneId() % 4 * kLineFloats;
    if (column >= one.n) return;

#pragma unroll 1
    for (int row = top + laneId() / 4; row < min(top + kTile, one.n); row += kWarpSize / 4) {
      const bool read = one.upper ? column + kLineFloats > row : column <= row;
      if (read) prefetchToL2(one.a + int64_t{row} * one.n + column);
    }
  }

  __device__ PhaseBarrier& claimSlot(int bytes) {
    pipeline_.slotFree[ring_.index].wait(ring_.parity ^ 1);
    Engine::expect(pipeline_.slotFull[ring_.index], bytes);
    return pipeline_.slotFull[ring_.index];
  }

  // Spins until the least of the lanes' flags reaches `needed`, and returns it.
  __device__ static int awaitFlags(const int* flag, int needed) {
    int seen;
    do {
      seen = __reduce_min_sync(kAllLanes, loadAcquire(flag));
    } while (seen < needed);
    __syncwarp();
    Engine::fenceGlobal();
    return seen;
  }

  __device__ void loadStages(const Task& task) {
    constexpr int kBytes = Engine::kOperandBytes;
    const std::byte* const operands = Pipeline::operandsOf(job_, task);
    const std::byte* a = operands + job_.packedOffset(task.row, Pipeline::kParts);
    const std::byte* b = operands + job_.packedOffset(task.column, Pipeline::kParts);
    const int* const progress =
        job_.flags.progress + flagIndex(job_, task, laneId() % 2 == 0 ? task.row : task.column);
    int packed = 0;
    for (int stage = 1; stage <= task.column * Pipeline::kStagesPerTile; ++stage) {
      const int needed = job_.origin * kTile + stage * (kTile / Pipeline::kStagesPerTile);
      if (packed < needed) packed = awaitFlags(progress, needed);
      PhaseBarrier& full = claimSlot(task.onDiagonal() ? kBytes : 2 * kBytes);
      std::byte* const slot = pipeline_.slots[ring_.index];
      Engine::copy(slot, a, kBytes, full);
      if (!task.onDiagonal()) Engine::copy(slot + kBytes, b, kBytes, full);
      Engine::commit(full);
      ring_.advance();
      a += kBytes;
      b += kBytes;
    }
  }

  // Record by record, so that the solve follows one step behind the diagonal tile.
  __device__ void loadRecords(const Task& task) {
    const std::byte* const records =
        Pipeline::operandsOf(job_, task) + job_.recordsOffset(task.column, Pipeline::kParts);
    const int* const leaves = job_.flags.leaves + flagIndex(job_, task, task.column);
    for (int strip = 0; strip < kStrips;) {
      const unsigned finished = __reduce_and_sync(kAllLanes, loadAcquire(leaves));
      if ((finished >> strip & 1) == 0) continue;
      __syncwarp();
      Engine::fenceGlobal();
      for (; finished >> strip & 1; ++strip) {
        const int at = cellsBefore(strip) * sizeof(Cell);
        const int bytes = (strip + kLeafCells) * sizeof(Cell);
        PhaseBarrier& full = pipeline_.recordFull[ring_.index][strip];
        Engine::expect(full, bytes);
        Engine::copy(pipeline_.slots[ring_.index] + at, records + at, bytes, full);
        Engine::commit(full);
      }
    }
  }

  const TileJob& job_;
  Pipeline& pipeline_;
  TileOrder order_;
  RingCursor<Pipeline::kSlots> ring_;
  int matrix_ = 0, tilesLeft_ = 0;  // With blockPerMatrix.
};

// Tells other blocks of each piece that the workers have packed. A release waits for the writes
// before it, which would stall the workers if they made it themselves.
template <class Pipeline>
__device__ void announceTiles(const TileJob& job, Pipeline& pipeline) {
  Parities parities;
  for (RingCursor<kQueuedTasks> queue;; queue.advance()) {
    const Task task = pipeline.awaitTask(queue);
    if (task.matrix < 0) return;
    if (!task.onDiagonal()) {
      const int parity = parities.take(queue.index);
      for (int piece = 0; piece < kPieces; ++piece) {
        pipeline.pieceSolved[queue.index][piece].wait(parity);
        if (laneId() == 0) {
          storeRelease(job.flags.progress + flagIndex(job, task, task.row),
                       (job.origin + task.column) * kTile + (piece + 1) * (kTile / kPieces));
        }
      }
    }
    pipeline.taskFree[queue.index].arriveAsWarp();
  }
}

}  // namespace batchlin::cuda
