// The shared memory through which the roles of a tile block work together.
//
// The loader posts tasks and fills a ring of slots. Each task takes a slot or two for its input,
// one for every stage of its product, then one more: a diagonal tile is factored in it, and any
// other receives there the records that it is solved against.
#pragma once

#include <algorithm>

#include "cuda/cholesky/tile_input.cuh"
#include "cuda/cholesky/tile_mail.cuh"
#include "cuda/common/strip_writer.cuh"

namespace batchlin::cuda {

struct Task {
  int matrix;       // Negative once the work has run out.
  int row, column;  // In tiles, from the job's origin.
  // Where the job's operands have the row's packed tiles and the column's records. The loader
  // works these out, as it has time to spare.
  int packedKib, recordsKib;

  __device__ bool onDiagonal() const { return row == column; }
};

// Parities of barriers that only some laps use.
class Parities {
 public:
  // Those of `count` barriers from `first`, a bit each.
  __device__ int take(int first, int count = 1) {
    const int mask = (1 << count) - 1;
    bits_ ^= mask << first;
    return (~bits_ >> first) & mask;
  }

 private:
  int bits_ = 0;
};

constexpr int kQueuedTasks = 3;
// A solved tile is announced piece by piece, so that products start on the first while the last
// is still being solved.
constexpr int kPieceSlices = 2;
constexpr int kPieces = kStrips / kPieceSlices;
constexpr int kZeroingWarps = 2;

template <class EngineType, int PartCount, Layout Of>
struct TilePipeline {
  using Engine = EngineType;
  static constexpr int kParts = PartCount;
  static constexpr Layout kLayout = Of;
  static constexpr int kSlots = Engine::kSlots;
  static constexpr int kInputRows = Engine::kOperandBytes / 256;
  // The smallest cards have no room for a SectorWriter's windows.
  using Writer =
      std::conditional_t<std::is_same_v<Engine, PortableEngine>, BlockWriter<Of>, StripWriter<Of>>;
  using Input = InputSlot<kInputRows>;
  static constexpr int kSlotBytes =
      std::max({2 * Engine::kOperandBytes, kRecordsBytes, Square::bytes(kStrips),
                ceilDiv(int{sizeof(Input)}, 128) * 128});
  static constexpr int kSlicesPerStage = Engine::kOperandBytes / sliceBytes(kParts);
  static constexpr int kMailedSlices = std::min(kMostMailedSlices, kSlicesPerStage);

  alignas(128) std::byte slots[kSlots][kSlotBytes];
  typename Writer::Scratch scratch[kStrips];
  PhaseBarrier slotFull[kSlots], slotFree[kSlots];
  PhaseBarrier inputFull[kSlots];
  PhaseBarrier recordFull[kSlots][kStrips];
  PhaseBarrier taskPosted[kQueuedTasks], taskFree[kQueuedTasks];
  PhaseBarrier pieceSolved[kQueuedTasks][kPieces];
  Task tasks[kQueuedTasks];

  __device__ void init() {
    for (int slot = 0; slot < kSlots; ++slot) {
      slotFull[slot].init(Engine::kCopyArrivals);
      slotFree[slot].init(kStrips * kWarpSize);
      inputFull[slot].init(kWarpSize);
      for (PhaseBarrier& record : recordFull[slot]) record.init(kWarpSize);
    }
    for (int task = 0; task < kQueuedTasks; ++task) {
      taskPosted[task].init(1);
      taskFree[task].init(kStrips + 1 + kZeroingWarps);  // All but the loader.
      for (PhaseBarrier& piece : pieceSolved[task]) piece.init(kStrips);
    }
    Engine::fenceShared();
  }

  __device__ Task awaitTask(const RingCursor<kQueuedTasks>& queue) {
    taskPosted[queue.index].wait(queue.parity);
    const Task task = laneId() == 0 ? tasks[queue.index] : Task{};
    const auto ofFirst = [](int own) { return __shfl_sync(kAllLanes, own, 0); };
    return {ofFirst(task.matrix), ofFirst(task.row), ofFirst(task.column), ofFirst(task.packedKib),
            ofFirst(task.recordsKib)};
  }
};

constexpr int64_t kKib = 1024;

__device__ __forceinline__ std::byte* packedOf(const TileJob& job, const Task& task) {
  return job.operands + task.packedKib * kKib;
}

__device__ __forceinline__ StoredPart* recordsOf(const TileJob& job, const Task& task) {
  return reinterpret_cast<StoredPart*>(job.operands + task.recordsKib * kKib);
}

// A row of the task's tile of TileJob::update.
__device__ __forceinline__ const float* updateOf(const TileJob& job, const Task& task, int row) {
  return job.update + (int64_t{task.row * kTile + row} * job.columns + task.column) * kTile;
}

// The job must have mail, for which it has few matrices.
__device__ __forceinline__ ColumnMail& mailOf(const TileJob& job, const Task& task, int column) {
  return reinterpret_cast<ColumnMail*>(
      job.mail)[task.matrix * (job.tiles() - 1) + job.origin + column];
}

// Of a task's product.
__device__ __forceinline__ int slicesOf(const TileJob& job, const Task& task) {
  return task.column > 0 ? task.column * kStrips - job.missingStrips(0) : 0;
}

// Whether the last of them come by mail. Those of a short stage never do.
template <class Pipeline>
__device__ __forceinline__ bool takesMail(const TileJob& job, const Task& task) {
  return job.mail && task.onDiagonal() && slicesOf(job, task) >= Pipeline::kSlicesPerStage;
}

__device__ __forceinline__ TileBounds boundsOf(const TileJob& job, const Task& task) {
  return {job.start(task.row), min(job.start(task.row + 1), job.batch.n), job.start(task.column),
          min(job.start(task.column + 1), job.batch.n)};
}

// The index of a tile row's or column's flag.
__device__ __forceinline__ int64_t flagIndex(const TileJob& job, const Task& task, int tile) {
  return int64_t{task.matrix} * job.tiles() + job.origin + tile;
}

}  // namespace batchlin::cuda
