// What the warps of stream_kernel.cu share, and the four of them that serve the others.
#pragma once

#include "cuda/cholesky/squares.cuh"
#include "cuda/cholesky/stream_slab.cuh"
#include "cuda/cholesky/stream_tops.cuh"
#include "cuda/cholesky/wide_job.h"
#include "cuda/triangular/window.cuh"

namespace batchlin::cuda {

struct StreamTask {
  int64_t matrix;  // Negative after the last.
  TileIndex at;
  bool readsFactor;

  __device__ bool onDiagonal() const { return at.row == at.column; }
  // A row's flag counts its finished slabs.
  __device__ int slabsBefore() const { return at.column * kSlabsOfTile; }
};

template <bool Upper>
class StreamPipeline {
 public:
  static constexpr int kStages = 4, kQueued = 2;
  using Job = WideJob<double>;
  using Queue = RingCursor<kQueued>;

  // In a solve, `left` is the input, and `right` starts below the diagonal block.
  struct Stage {
    StreamSlab<Upper> left, right;
    WideBlock diagonal;
  };

  Stage stages[kStages];
  union {
    StreamTops::Memory tops;
    Square squares[squaresFor(kTile)];
  };
  PhaseBarrier full[kStages], free[kStages];
  PhaseBarrier stored[kQueued][kSlabsOfTile];  // Every worker has written its part of that slab.

  // A barrier of the block must follow.
  __device__ void init() {
    const int own = threadIdx.x;
    if (own < kStages) full[own].init(kStreamFetchers), free[own].init(kStrips * kWarpSize);
    if (own < kQueued) posted_[own].init(1), done_[own].init(kStrips + 4);
    if (own < kQueued * kSlabsOfTile) stored[own / kSlabsOfTile][own % kSlabsOfTile].init(kStrips);
  }

  __device__ static Tiling<double, kTile> factorOf(const Job& job, const StreamTask& task) {
    const int n = job.batch.n;
    return {job.batch.slice(task.matrix, 1).factor, Upper ? 1 : n, Upper ? n : 1, n, n};
  }

  __device__ static Window<double> sourceOf(const Job& job, const StreamTask& task) {
    Tiling<double, kTile> source = factorOf(job, task);
    if (!task.readsFactor) source.data = const_cast<double*>(job.batch.slice(task.matrix, 1).a);
    return source.tile(task.at.row, task.at.column);
  }

  // Of the diagonal tile in the task's column.
  __device__ static WideBlock* leavesOf(const Job& job, const StreamTask& task) {
    return reinterpret_cast<WideBlock*>(job.leaves + (task.matrix * job.tiles + task.at.column) *
                                                         kLeafBytesOfTile);
  }

  // Every warp calls this, and so use(task, its place in the queue) for each of the block's tasks.
  template <class Use>
  __device__ void forTasks(Use use) {
    forTasks([](Queue) {}, use);
  }

  // The two warps from `thread` 0 to 63. The first also draws the tasks.
  __device__ void fetch(const Job& job, unsigned thread) {
    TileOrder order = job.order();
    RingCursor<kStages> ring;
    const auto post = [&](Queue queue) {
      if (thread >= kWarpSize) return;
      done_[queue.index].wait(queue.parity ^ 1);
      if (thread == 0) {
        tasks_[queue.index] = draw(job, order);
        posted_[queue.index].arrive();
      }
      __syncwarp();
    };
    forTasks(post, [&](const StreamTask& task, Queue queue) {
      fetchSlabs(job, task, thread, ring);
      // A task drawn now would wait for the whole factorisation, perhaps beside idle blocks.
      if (task.onDiagonal()) stored[queue.index][kSlabsOfTile - 3].wait(queue.parity);
    });
    awaitCopies();
  }

  // A release waits for memory, which the workers are spared.
  __device__ void publish(const Job& job) {
    forTasks([&](const StreamTask& task, Queue queue) {
      int* const flag = job.progress + task.matrix * job.tiles + task.at.row;
#pragma unroll 1
      for (int slab = 0; slab < kSlabsOfTile; ++slab) {
        stored[queue.index][slab].wait(queue.parity);
        if (laneId() == 0) storeRelease(flag, task.slabsBefore() + slab + 1);
      }
    });
  }

  // Asks L2 for a diagonal tile's input, and zeroes the mirror image of any other tile.
  __device__ void prepare(const Job& job) {
    const int n = job.batch.n;
    forTasks([&](const StreamTask& task, Queue) {
      const Window<double> source = sourceOf(job, task);
      if (task.onDiagonal()) {
        const int at = laneId() % 8 * 16;
#pragma unroll 4
        for (int line = laneId() / 8; line < source.rows; line += 4) {
          if (at >= source.rows || (Upper ? at + 15 < line : at > line)) continue;
          asm volatile("prefetch.global.L2 [%0];" ::"l"(source.data + int64_t{line} * n + at));
        }
        return;
      }
      const int lines = Upper ? source.rows : kTile, length = Upper ? kTile : source.rows;
      double* mirror = factorOf(job, task).tile(task.at.column, task.at.row).data;
#pragma unroll 2
      for (int line = 0; line < lines; ++line, mirror += n) {
#pragma unroll
        for (int at = laneId(), i = 0; i < kTile / kWarpSize; ++i, at += kWarpSize) {
          if (at < length) __stcs(mirror + at, 0.0);
        }
      }
    });
  }

 private:
  template <class Before, class Use>
  __device__ void forTasks(Before before, Use use) {
#pragma unroll 1
    for (Queue queue;; queue.advance()) {
      before(queue);
      posted_[queue.index].wait(queue.parity);
      const StreamTask& task = tasks_[queue.index];
      if (__any_sync(kAllLanes, task.matrix < 0)) return;
      use(task, queue);
      done_[queue.index].arriveAsWarp();
    }
  }

  __device__ static StreamTask draw(const Job& job, TileOrder& order) {
    const int64_t ticket = job.tickets.first + atomicAdd(job.tickets.drawn, 1);
    if (ticket >= job.tickets.end) return {-1};
    const int64_t index = ticket / job.batch.count, matrix = ticket - index * job.batch.count;
    return {matrix, job.placed(order.at(static_cast<int>(index))), job.readsFactor(matrix)};
  }

  // A tile below the diagonal takes the slabs left of it in both rows, and then its input with the
  // diagonal tile's. A diagonal tile's two operands are one.
  __device__ void fetchSlabs(const Job& job, const StreamTask& task, unsigned thread,
                             RingCursor<kStages>& ring) {
    const TileIndex at = task.at;
    const int before = task.slabsBefore(), n = job.batch.n;
    const int slabs = before + (task.onDiagonal() ? 0 : kSlabsOfTile);
    const int64_t across = (Upper ? n : 1) * kSlabColumns, down = (Upper ? 1 : n) * kSlabColumns;
    const Window<double> left = factorOf(job, task).tile(at.row, 0);
    const Window<double> right = factorOf(job, task).tile(at.column, 0);
    const double* const input = sourceOf(job, task).data;
    const WideBlock* const leaves = leavesOf(job, task);
    const bool aligned = job.batch.aligned();
    const bool watchesRow = thread % 2 == 1;
    const int* const flag =
        job.progress + task.matrix * job.tiles + (watchesRow ? at.row : at.column);
#pragma unroll 1
    for (int slab = job.first * kSlabsOfTile, ready = 0; slab < slabs; ++slab, ring.advance()) {
      Stage& stage = stages[ring.index];
      const int solved = slab - before;
      free[ring.index].wait(ring.parity ^ 1);
      if (solved >= 0) stage.left.fetch(input + solved * across, n, left.rows, aligned, thread);
      // A copy that was still on its way could leave L1 the start of the next slab, as it was.
      if (ready <= slab && !aligned) awaitCopies();
      while (ready <= slab) {
        const int seen = loadAcquire(flag);
        // Lanes must leave the wait together.
        ready = __reduce_min_sync(kAllLanes, watchesRow && seen >= before ? INT32_MAX : seen);
        if (ready <= slab && before - slab > 2 * kSlabsOfTile) __nanosleep(kPause);
        __syncwarp();
      }
      if (solved >= 0) fetchBlock(stage.diagonal, leaves[solved], thread);
      const int skipped = max(solved + 1, 0);
      if (skipped < kSlabsOfTile) {
        stage.right.fetch(right.data + slab * across + skipped * down, n,
                          right.rows - skipped * kSlabColumns, aligned, thread);
      }
      if (solved < 0 && at.row != at.column) {
        stage.left.fetch(left.data + slab * across, n, left.rows, aligned, thread);
      }
      full[ring.index].arriveAfterCopies();
    }
  }

  __device__ static void fetchBlock(WideBlock& to, const WideBlock& from, unsigned thread) {
    constexpr unsigned kWords = sizeof(WideBlock) / sizeof(uint4);
#pragma unroll
    for (unsigned first = 0; first < kWords; first += kStreamFetchers) {
      if (first + thread >= kWords) break;
      copyAsync16(reinterpret_cast<uint4*>(&to) + first + thread,
                  reinterpret_cast<const uint4*>(&from) + first + thread);
    }
  }

  static_assert(sizeof(WideBlock) * kSlabsOfTile == kLeafBytesOfTile);
  static constexpr unsigned kPause = 500;  // For blocks that are far from their turn.

  PhaseBarrier posted_[kQueued], done_[kQueued];
  StreamTask tasks_[kQueued];
};

}  // namespace batchlin::cuda
