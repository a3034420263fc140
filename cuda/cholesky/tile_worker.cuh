// The eight warps of a tile block that compute. Each keeps its strip of the tile in registers from
// the first read of the input to the last write of the factor.
#pragma once

#include "cuda/cholesky/tile_pipeline.cuh"
#include "cuda/common/strip_view.cuh"

namespace batchlin::cuda {

// One warp's strip of one tile: where it comes from and where it goes.
template <class Pipeline, bool Direct>
class StripIo {
  static constexpr int kParts = Pipeline::kParts;

 public:
  __device__ StripIo(const TileJob& job, const Task& task, int strip, Patch& scratch)
      : job_(job),
        task_(task),
        strip_(strip),
        scratch_(scratch),
        matrix_(job.batch.slice(task.matrix, 1)),
        view_(matrix_.a, matrix_.factor, matrix_.n, matrix_.upper, row(), left()),
        operands_(Pipeline::operandsOf(job, task)) {
    rowScales_ = {scales()[row() + fragmentRow(0)], scales()[row() + fragmentRow(1)]};
  }

  // Strips of the tile that lie inside the matrix.
  __device__ int strips() const { return min(kStrips, ceilDiv(matrix_.n - top(), kBlock)); }

  // The scaled input, less what cuBLASLt has summed. The mirror tile is zeroed while it comes.
  __device__ void load(Strip& c) const {
    const int last = strip_ >= strips() ? -1 : task_.onDiagonal() ? strip_ : kStrips - 1;
    float4 columnScales[kStrips];
#pragma unroll
    for (int block = 0; block < kStrips; ++block) {
      c[block] = block <= last ? view_.fetch(block) : Fragment{};
      columnScales[block] =
          *reinterpret_cast<const float4*>(scales() + left() + block * kBlock + fragmentColumn());
    }
    if (!task_.onDiagonal()) {
      const int mirrorLeft = matrix_.upper ? left() : top();
      zeroStrip<Direct>(matrix_.factor, matrix_.n, matrix_.upper ? row() : left() + strip_ * kBlock,
                        mirrorLeft, mirrorLeft + kTile);
    }
#pragma unroll
    for (int block = 0; block < kStrips; ++block) {
      if (block <= last) view_.arrange(c[block], scratch_);
      c[block].scaleRows(rowScales_);
      c[block].scaleColumns(columnScales[block]);
    }
    if (job_.update != nullptr) subtractUpdate(c);
  }

  __device__ void store(Fragment f, int block) const {
    f.scaleRows(inverseScales(rowScales_));
    view_.store(f, block, scratch_);
  }

  // Passes a solved block on to later tiles.
  __device__ void publish(const SplitBlock& parts, int block) const {
    const int slice = task_.column * kStrips + block;
    pack<kParts>(operands_ + job_.packedOffset(task_.row, kParts) + slice * sliceBytes(kParts),
                 strip_, parts);
  }

  // The rest is what factorStrip asks of a diagonal tile.
  __device__ void prepare(Fragment&, int) const {}
  __device__ void share(const SplitBlock& parts, int block) const {
    if (hasTilesBelow()) record()[block].solved.template store<kParts>(parts);
  }
  __device__ void shareLeaf(const SplitBlock& inverse, bool refine,
                            const SplitBlock& factor) const {
    if (!hasTilesBelow()) return;
    leafOf(record(), strip_).store(inverse, refine, factor);
    __syncwarp();
    if (laneId() == 0)
      orRelease(job_.flags.leaves + flagIndex(job_, task_, task_.row), 1 << strip_);
  }
  __device__ float pivotFloor() const { return 0; }
  __device__ void fail(int failure) const {
    // Rows past the edge give zero or less, which changes nothing.
    atomicMax(job_.flags.failure + task_.matrix, matrix_.n - (row() + failure));
  }
  __device__ void zeroOtherTriangle() const {
    zeroBesideDiagonal<Direct>(matrix_.factor, matrix_.n, matrix_.upper, row(), left(),
                               left() + kTile);
  }

 private:
  __device__ int top() const { return (job_.origin + task_.row) * kTile; }
  __device__ int left() const { return (job_.origin + task_.column) * kTile; }
  __device__ int row() const { return top() + strip_ * kBlock; }
  __device__ int64_t updateRow(int r) const {
    return task_.row * kTile + strip_ * kBlock + fragmentRow(r);
  }
  __device__ const float* scales() const {
    return job_.scales + int64_t{task_.matrix} * job_.tiles() * kTile;
  }
  __device__ bool hasTilesBelow() const { return task_.row + 1 < job_.rows(); }
  __device__ Cell* record() const {
    return reinterpret_cast<Cell*>(operands_ + job_.recordsOffset(task_.row, kParts)) +
           cellsBefore(strip_);
  }

  __device__ void subtractUpdate(Strip& c) const {
    const float* const first = job_.update + task_.column * kTile + fragmentColumn();
#pragma unroll
    for (int block = 0; block < kStrips; ++block) {
      Fragment update;
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        update.setRow(r, __ldcs(reinterpret_cast<const float4*>(
                             first + updateRow(r) * job_.columns * kTile + block * kBlock)));
      }
      c[block] -= update;
    }
  }

  const TileJob& job_;
  Task task_;
  int strip_;
  Patch& scratch_;
  Batch matrix_;
  StripView<Direct> view_;
  std::byte* operands_;
  float2 rowScales_;
};

template <class Pipeline, bool Direct>
class TileWorker {
  using Engine = typename Pipeline::Engine;
  using Io = StripIo<Pipeline, Direct>;
  static constexpr int kParts = Pipeline::kParts;

 public:
  __device__ TileWorker(const TileJob& job, Pipeline& pipeline, int strip)
      : job_(job), pipeline_(pipeline), strip_(strip) {}

  __device__ void run() {
    for (;; queue_.advance()) {
      const Task task = pipeline_.awaitTask(queue_);
      if (task.matrix < 0) return;
      pipeline_.taskFree[queue_.index].arriveAsWarp();

      const Io io(job_, task, strip_, pipeline_.scratch[strip_]);
      Strip c;
      io.load(c);
      // No warp may reach factorStrip's barriers while another is still in an earlier tile's.
      if (task.onDiagonal()) NamedBarrier<3>::wait(kStrips);
      subtractProducts(c, task, io.strips());

      auto* const cells = reinterpret_cast<Cell*>(awaitSlot());
      if (task.onDiagonal()) {
        factor(c, cells, io);
      } else {
        solve(c, cells, io);
      }
      releaseSlot();
    }
  }

 private:
  __device__ std::byte* awaitSlot() {
    pipeline_.slotFull[ring_.index].wait(ring_.parity);
    return pipeline_.slots[ring_.index];
  }

  __device__ void releaseSlot() {
    pipeline_.slotFree[ring_.index].arriveAsWarp();
    ring_.advance();
  }

  __device__ void subtractProducts(Strip& c, const Task& task, int strips) {
    const bool inside = strip_ / Engine::kStripsTogether * Engine::kStripsTogether < strips;
    for (int left = task.column * Pipeline::kStagesPerTile; left > 0; --left) {
      const std::byte* const a = awaitSlot();
      const Stage stage{a, task.onDiagonal() ? a : a + Engine::kOperandBytes, task.onDiagonal()};
      if (inside) {
        Engine::template subtract<kParts>(c, stage, strip_, [&] { releaseSlot(); });
      } else {
        releaseSlot();
      }
    }
  }

  __device__ void factor(const Strip& c, Cell* cells, const Io& io) {
    if (strip_ >= io.strips()) return;
    Fragment diagonal = c[kStrips - 1];
#pragma unroll
    for (int block = 0; block < kStrips - 1; ++block) {
      if (block < strip_) cells[cellsBefore(strip_) + block].input.store(c[block]);
      if (block == strip_) diagonal = c[block];
    }
    factorStrip<kParts>(cells, pipeline_.scratch[strip_], strip_, io.strips(), diagonal, io);
    io.zeroOtherTriangle();
    Engine::fenceShared();
  }

  // Left-looking against the diagonal tile's records. Rows are independent, so warps never meet.
  __device__ void solve(Strip& c, Cell* cells, const Io& io) {
    const int parity = recordParities_.take(ring_.index);
    const bool inside = strip_ < io.strips();
    SplitBlock solved[kStrips];
#pragma unroll
    for (int block = 0; block < kStrips; ++block) {
      Fragment x;
      if (inside) {
        Cell* const record = cells + cellsBefore(block);
        pipeline_.recordFull[ring_.index][block].wait(parity);
        ProductSum<kParts> update;
#pragma unroll
        for (int k = 0; k < block; ++k) update.add(solved[k], record[k].solved.load<kParts>());
        if (block > 0) update.subtractFrom(c[block]);
        x = solveLeaf(c[block], splitRightSide(c[block]), leafOf(record, block));
        solved[block] = split(x);
        io.publish(solved[block], block);
      }
      constexpr int kPieceBlocks = kStrips / kPieces;
      if ((block + 1) % kPieceBlocks == 0) {
        pipeline_.pieceSolved[queue_.index][block / kPieceBlocks].arriveAsWarp();
      }
      if (inside) io.store(x, block);
    }
  }

  const TileJob& job_;
  Pipeline& pipeline_;
  int strip_;
  RingCursor<kQueuedTasks> queue_;
  RingCursor<Pipeline::kSlots> ring_;
  Parities recordParities_;
};

}  // namespace batchlin::cuda
