// The warps that serve a tile block's workers: the loader, the announcer and the zeroers.
#pragma once

#include "cuda/cholesky/other_triangle.cuh"
#include "cuda/cholesky/tile_pipeline.cuh"

namespace batchlin::cuda {

// Takes tasks, waits for what each depends on, and copies it into the ring.
template <class Pipeline>
class TileLoader {
  using Engine = typename Pipeline::Engine;

 public:
  __device__ TileLoader(const TileJob& job, Pipeline& pipeline)
      : job_(job),
        pipeline_(pipeline),
        order_(job.order()),
        count_(job.chosen ? job.chosen[0] : static_cast<int>(job.batch.count)) {}

  __device__ void run() {
    for (RingCursor<kQueuedTasks> queue;; queue.advance()) {
      pipeline_.taskFree[queue.index].wait(queue.parity ^ 1);
      const Task task = job_.blockPerMatrix ? nextOfMatrix() : nextOfBatch();
      if (laneId() == 0) {
        pipeline_.tasks[queue.index] = task;
        pipeline_.taskPosted[queue.index].arrive();
      }
      if (task.matrix < 0) break;

      loadInput(task);
      loadStages(task);
      Engine::commit(claimSlot(), 0);
      if (!task.onDiagonal()) {
        loadRecords(task);
      } else if (!job_.blockPerMatrix) {
        // A task taken now would queue behind a slow factorisation while other blocks idle.
        pipeline_.slotFree[ring_.index].wait(ring_.parity);
      }
      ring_.advance();
    }
    awaitCopies();
  }

 private:
  __device__ int takeTicket() const {
    return __shfl_sync(kAllLanes, laneId() == 0 ? atomicAdd(job_.flags.ticket, 1) : 0, 0);
  }

  __device__ Task taskAt(int matrix, int index) {
    const TileIndex tile = order_.at(index);
    if (job_.chosen) matrix = job_.chosen[1 + matrix];
    const int64_t set = (job_.blockPerMatrix ? blockIdx.x : matrix) * job_.operandBytes();
    return {matrix, tile.row, tile.column,
            static_cast<int>((set + job_.packedOffset(tile.row)) / kKib),
            static_cast<int>((set + job_.recordsOffset(tile.column)) / kKib)};
  }

  // The matrices advance side by side.
  __device__ Task nextOfBatch() {
    const int ticket = job_.firstTask + takeTicket();
    if (ticket >= min(job_.tasksEnd, count_ * order_.size())) return {-1};
    return taskAt(ticket % count_, ticket / count_);
  }

  __device__ Task nextOfMatrix() {
    if (tilesLeft_ == 0) {
      matrix_ = takeTicket();
      if (matrix_ >= count_) return {-1};
      order_ = job_.order();
      tilesLeft_ = order_.size();
    }
    return taskAt(matrix_, order_.size() - tilesLeft_--);
  }

  __device__ PhaseBarrier& claimSlot() {
    pipeline_.slotFree[ring_.index].wait(ring_.parity ^ 1);
    return pipeline_.slotFull[ring_.index];
  }

  __device__ void loadInput(const Task& task) {
    const Batch one = job_.batch.slice(task.matrix, 1);
    const float* const scales = job_.scales + int64_t{task.matrix} * job_.tiles() * kTile;
#pragma unroll 1
    for (int first = 0; first < kTile; first += Pipeline::kInputRows) {
      Engine::commit(claimSlot(), 0);
      auto& input = *reinterpret_cast<typename Pipeline::Input*>(pipeline_.slots[ring_.index]);
      input.template fill<Pipeline::kLayout>(one, scales, boundsOf(job_, task), first);
      pipeline_.inputFull[ring_.index].arriveAfterCopies();
      ring_.advance();
    }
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
    constexpr int kSliceBytes = sliceBytes(Pipeline::kParts);
    const std::byte* const a = packedOf(job_, task);
    const std::byte* const b = a - (job_.packedOffset(task.row) - job_.packedOffset(task.column));
    const int* const progress =
        job_.flags.progress + flagIndex(job_, task, laneId() % 2 == 0 ? task.row : task.column);
    int packed = 0;
    const int last = task.column * kStrips;
    const int mailed = takesMail<Pipeline>(job_, task) ? Pipeline::kMailedSlices : 0;
    for (int slice = job_.missingStrips(0), end; slice < last; slice = end) {
      // Stages end on multiples of their length, so a short tile's first is short too.
      end = (slice | (Pipeline::kSlicesPerStage - 1)) + 1;
      const int copied = min(end, last - mailed);
      const int needed = job_.origin * kStrips + copied;
      if (copied > slice && packed < needed) packed = awaitFlags(progress, needed);
      PhaseBarrier& full = claimSlot();
      std::byte* const slot = pipeline_.slots[ring_.index];
      const int bytes = (copied - slice) * kSliceBytes;
      if (bytes > 0) Engine::copy(slot, a + slice * kSliceBytes, bytes, full);
      if (!task.onDiagonal()) {
        Engine::copy(slot + Engine::kOperandBytes, b + slice * kSliceBytes, bytes, full);
      }
      Engine::commit(full, task.onDiagonal() ? bytes : 2 * bytes);
      ring_.advance();
    }
  }

  // Record by record, so that the solve follows one step behind the diagonal tile.
  __device__ void loadRecords(const Task& task) {
    const StoredPart* const records = recordsOf(job_, task);
    const int* const leaves = job_.flags.leaves + flagIndex(job_, task, task.column);
    const bool byMail = job_.mail && task.row <= task.column + kMailedRows;
    const int end = byMail ? kFirstMailedRecord : kStrips;
    const int first = job_.missingStrips(task.column);
    ColumnMail* const mail = byMail ? &mailOf(job_, task, task.column) : nullptr;
    for (int place = first; place < end;) {
      const unsigned finished = __reduce_and_sync(kAllLanes, loadAcquire(leaves));
      if ((finished >> place & 1) == 0) continue;
      __syncwarp();
      Engine::fenceGlobal();
#pragma unroll 1
      for (; place < end && finished >> place & 1; ++place) {
        const int bytes = recordParts(place) * kPartBytes;
        PhaseBarrier& full = pipeline_.recordFull[ring_.index][place];
        Engine::copy(recordInSlot(place), records + partsBefore(place), bytes, full);
        Engine::commit(full, bytes);
        // All lanes arrive, as they must for a record that they write themselves.
        if (laneId() >= Engine::kCopyArrivals) full.arrive();
      }
    }
    if (byMail) receiveRecords<kFirstMailedRecord>(*mail, first);
  }

  template <int Place>
  __device__ void receiveRecords(ColumnMail& mail, int first) {
    if (Place >= first) {
      Part parts[recordParts(Place)];
      receive(mail.record(Place), parts);
#pragma unroll
      for (int i = 0; i < recordParts(Place); ++i) ownWords(recordInSlot(Place)[i]) = parts[i];
      Engine::fenceShared();
      pipeline_.recordFull[ring_.index][Place].arrive();
    }
    if constexpr (Place + 1 < kStrips) receiveRecords<Place + 1>(mail, first);
  }

  __device__ StoredPart* recordInSlot(int place) const {
    return reinterpret_cast<StoredPart*>(pipeline_.slots[ring_.index]) + partsBefore(place);
  }

  const TileJob& job_;
  Pipeline& pipeline_;
  TileOrder order_;
  int count_;  // Of matrices.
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
      int* const progress = job.flags.progress + flagIndex(job, task, task.row);
      // A block that works alone is busy until the last piece.
      const int step = job.blockPerMatrix ? kStrips : Pipeline::kSlicesPerStage;
      const bool mails = job.mail && task.row == task.column + 1;
#pragma unroll 1
      for (int slices = kPieceSlices; slices <= kStrips; slices += kPieceSlices) {
        pipeline.pieceSolved[queue.index][slices / kPieceSlices - 1].wait(parity);
        const bool awaited =
            (slices & (step - 1)) == 0 || (mails && slices == kStrips - Pipeline::kMailedSlices);
        if (awaited && laneId() == 0) {
          storeRelease(progress, (job.origin + task.column) * kStrips + slices);
        }
      }
    }
    pipeline.taskFree[queue.index].arriveAsWarp();
  }
}

// Asks L2 for some rows of the task's update, which the workers read without the loader.
__device__ __forceinline__ void prefetchUpdate(const TileJob& job, const Task& task, int first,
                                               int rows) {
  constexpr int kLineFloats = 32, kLines = kTile / kLineFloats;
#pragma unroll 1
  for (int row = first + laneId() / kLines; row < first + rows; row += kWarpSize / kLines) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(updateOf(job, task, row) +
                                                  laneId() % kLines * kLineFloats));
  }
}

// Zeroes each task's mirror tile. Nothing in this kernel reads it.
template <class Pipeline>
__device__ void zeroMirrors(const TileJob& job, Pipeline& pipeline, int zeroer) {
  constexpr int kShare = kTile / kZeroingWarps;
  for (RingCursor<kQueuedTasks> queue;; queue.advance()) {
    const Task task = pipeline.awaitTask(queue);
    if (task.matrix < 0) return;
    pipeline.taskFree[queue.index].arriveAsWarp();
    if (job.update) prefetchUpdate(job, task, zeroer * kShare, kShare);
    const Batch one = job.batch.slice(task.matrix, 1);
    const TileBounds tile = boundsOf(job, task);
    const TileBounds mirror =
        one.upper ? tile : TileBounds{tile.left, tile.right, tile.top, tile.bottom};
    const int top = mirror.top + zeroer * kShare;
    zeroOtherTriangle<Pipeline::kLayout == Layout::Aligned>(
        one, top, min(top + kShare, mirror.bottom), mirror.left, mirror.right);
  }
}

}  // namespace batchlin::cuda
