// The eight warps of a tile block that compute. Each keeps its strip of the tile in registers from
// the first read of the input to the last write of the factor.
#pragma once

#include "cuda/cholesky/strip_tops.cuh"
#include "cuda/cholesky/tile_pipeline.cuh"

namespace batchlin::cuda {

// Where one warp's strip of one tile goes.
template <class Pipeline>
class StripOutput {
  using Writer = typename Pipeline::Writer;
  static constexpr int kParts = Pipeline::kParts;

 public:
  __device__ StripOutput(const TileJob& job, const Task& task, int strip, float2 rowScales,
                         typename Writer::Scratch& scratch)
      : job_(job),
        task_(task),
        strip_(strip),
        scratch_(scratch),
        writer_(job.batch.slice(task.matrix, 1).factor, job.batch.n, row(), job.start(task.column)),
        inverseScales_(inverseScales(rowScales)) {
    if (job.origin + task.column > 0) writer_.resume(carry());
  }

  __device__ void store(Fragment f, int block, bool last) {
    f.scaleRows(inverseScales_);
    writer_.store(f, block, last, scratch_);
  }

  // Leaves the rest of the strip to the next tile of its row.
  __device__ void suspend() const { writer_.suspend(carry()); }

  // The rest is what factorStrip asks of a diagonal tile.
  __device__ void shareThrough(Cell* record) { record_ = record; }
  __device__ void prepare(Fragment&, int) const {}
  __device__ void share(const SplitBlock& parts, int block) const {
    if (record_) record_[block].solved.template store<kParts>(parts);
  }
  __device__ void shareLeaf(const SplitBlock& inverse, bool refine,
                            const SplitBlock& factor) const {
    if (!record_) return;
    leafOf(record_, strip_).store(inverse, refine, factor);
    __syncwarp();
    if (laneId() == 0) {
      orRelease(job_.flags.leaves + flagIndex(job_, task_, task_.row), 1 << strip_);
    }
  }
  __device__ float pivotFloor() const { return job_.pivotFloor; }
  __device__ void fail(int failure) const {
    const int rowsLost = job_.batch.n - (row() + failure);
    if (rowsLost > 0 && atomicMax(job_.flags.failure + task_.matrix, rowsLost) == 0) {
      job_.flags.failed[1 + atomicAdd(job_.flags.failed, 1)] = task_.matrix;
    }
  }

 private:
  __device__ int row() const { return job_.start(task_.row) + strip_ * kBlock; }
  __device__ StripCarry* carry() const {
    return reinterpret_cast<StripCarry*>(job_.carries) +
           (flagIndex(job_, task_, task_.row) * kStrips + strip_);
  }

  const TileJob& job_;
  Task task_;
  int strip_;
  typename Writer::Scratch& scratch_;
  Writer writer_;
  float2 inverseScales_;
  Cell* record_ = nullptr;  // In global memory, if tiles below need it.
};

template <class Pipeline>
class TileWorker {
  using Engine = typename Pipeline::Engine;
  using Output = StripOutput<Pipeline>;
  static constexpr int kParts = Pipeline::kParts;

 public:
  __device__ TileWorker(const TileJob& job, Pipeline& pipeline, int warp)
      : job_(job), pipeline_(pipeline), warp_(warp) {}

  __device__ void run() {
    for (;; queue_.advance()) {
      const Task task = pipeline_.awaitTask(queue_);
      if (task.matrix < 0) return;
      pipeline_.taskFree[queue_.index].arriveAsWarp();

      // A short tile goes to the last warps, so they meet in the same groups as in any other.
      strip_ = (warp_ - job_.missingStrips(task.row)) & (kStrips - 1);
      Strip c{};
      const float2 rowScales = takeInput(c, task);
      if (job_.update != nullptr) subtractUpdate(c, task);
      // No warp may reach factorStrip's barriers while another is still in an earlier tile's.
      if (task.onDiagonal()) NamedBarrier<3>::wait(kStrips);
      subtractProducts(c, task);

      Output output(job_, task, strip_, rowScales, pipeline_.scratch[warp_]);
      auto* const cells = reinterpret_cast<Cell*>(awaitSlot());
      if (task.onDiagonal()) {
        factor(c, task, cells, output);
      } else {
        solve(c, task, cells, output);
      }
      releaseSlot();
    }
  }

 private:
  static constexpr int kChain = 16, kLastStages = 4;

  __device__ std::byte* awaitSlot() {
    pipeline_.slotFull[ring_.index].wait(ring_.parity);
    return pipeline_.slots[ring_.index];
  }

  // Without the fence the copy engine could refill the slot ahead of a read that is still queued.
  __device__ void releaseSlot() {
    Engine::fenceShared();
    pipeline_.slotFree[ring_.index].arrive();
    ring_.advance();
  }

  // Returns the row scales.
  __device__ float2 takeInput(Strip& c, const Task& task) {
    const int mine = strip_ * kBlock / Pipeline::kInputRows;
    skipInput(mine);
    const float2 rowScales = awaitInput().template take<Pipeline::kLayout>(
        c, job_.batch.slice(task.matrix, 1), strip_ * kBlock,
        task.onDiagonal() ? strip_ + 1 : kStrips - job_.missingStrips(task.column));
    releaseSlot();
    skipInput(kTile / Pipeline::kInputRows - 1 - mine);
    return rowScales;
  }

  __device__ const typename Pipeline::Input& awaitInput() {
    pipeline_.inputFull[ring_.index].wait(inputParities_.take(ring_.index));
    return *reinterpret_cast<const typename Pipeline::Input*>(awaitSlot());
  }

  __device__ void skipInput(int slots) {
    for (; Pipeline::kInputRows < kTile && slots > 0; --slots) {
      awaitInput();
      releaseSlot();
    }
  }

  __device__ void subtractUpdate(Strip& c, const Task& task) const {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int64_t row = task.row * kTile + strip_ * kBlock + fragmentRow(r);
      const auto* const from = reinterpret_cast<const float4*>(
          job_.update + (row * job_.columns + task.column) * kTile + fragmentColumn());
#pragma unroll
      for (int block = 0; block < kStrips; ++block) {
        const float4 x = __ldcs(from + block * kBlock / 4);
        const float4 y = c[block].row(r);
        c[block].setRow(r, {y.x - x.x, y.y - x.y, y.z - x.z, y.w - x.w});
      }
    }
  }

  __device__ void subtractProducts(Strip& c, const Task& task) {
    const auto awaitStage = [&] {
      const std::byte* const a = awaitSlot();
      return Stage{a, task.onDiagonal() ? a : a + Engine::kOperandBytes, task.onDiagonal()};
    };
    if (task.column == 0) return;
    const int slices = task.column * kStrips - job_.missingStrips(0);
    if (slices % Pipeline::kSlicesPerStage != 0) {
      subtractSlices<kParts>(c, awaitStage(), slices % Pipeline::kSlicesPerStage, strip_);
      releaseSlot();
    }
    const auto subtractStages = [&](int count) {
#pragma unroll 1
      for (; count > 0; --count, ring_.advance()) {
        Engine::template subtract<kParts>(c, awaitStage(), strip_, pipeline_.slotFree[ring_.index]);
      }
    };
    // The last stages, which the next diagonal tile may be waiting for, go without the tops.
    int left = slices / Pipeline::kSlicesPerStage;
    if (kParts == kSplit && left > kChain) {
      StripTops tops;
#pragma unroll 1
      while (left > kLastStages) {
        const int count = min(left - kLastStages, kChain);
        tops.take(c);
        subtractStages(count);
        left -= count;
      }
      tops.addTo(c);
    }
    subtractStages(left);
  }

  __device__ void factor(const Strip& c, const Task& task, Cell* cells, Output& output) {
    const int strips = kStrips - job_.missingStrips(task.row);
    if (strip_ >= strips) return;
    if (task.row + 1 < job_.rows()) {
      std::byte* const records = Pipeline::operandsOf(job_, task) + job_.recordsOffset(task.row);
      output.shareThrough(reinterpret_cast<Cell*>(records) + cellsBefore(strip_));
    }
    // The diagonal block takes the cell after them, so one loop of stores serves all.
    Cell* const mine = cells + cellsBefore(strip_);
#pragma unroll
    for (int block = 0; block < kStrips; ++block) {
      if (block <= strip_) mine[block].input.store(c[block]);
    }
    factorStrip<kParts>(cells, pipeline_.scratch[warp_], strip_, strips, mine[strip_].input.load(),
                        output);
  }

  // Left-looking against the diagonal tile's records. Rows are independent, so warps never meet.
  //
  // The loop stays rolled, or it would outgrow the instruction cache. So c is a queue: the next
  // block leaves at its front, and joins the back once it is solved, as the bits of its split form.
  __device__ void solve(Strip& c, const Task& task, Cell* cells, Output& output) {
    constexpr int kPieceSlices = kStrips / kPieces;
    const int missing = job_.missingStrips(task.column);
    const int parities = recordParities_.take(ring_.index * kStrips, kStrips - missing);
    std::byte* packed = Pipeline::operandsOf(job_, task) + job_.packedOffset(task.row) +
                        (task.column * kStrips + missing) * sliceBytes(kParts);
    PhaseBarrier* const pieces = pipeline_.pieceSolved[queue_.index];
    for (int piece = 0; piece < missing / kPieceSlices; ++piece) pieces[piece].arriveAsWarp();

#pragma unroll 1
    for (int block = 0; block < kStrips - missing; ++block) {
      Cell* const record = cells + cellsBefore(block);
      pipeline_.recordFull[ring_.index][block].wait(parities >> block & 1);
      ProductSum<kParts> update;
#pragma unroll
      for (int back = 1; back < kStrips; ++back) {
        if (back > block) break;
        update.add(bitCast<SplitBlock>(c[kStrips - back]),
                   record[block - back].solved.load<kParts>());
      }
      Fragment rest = c[0];
      update.subtractFrom(rest);
#pragma unroll
      for (int i = 1; i < kStrips; ++i) c[i - 1] = c[i];
      const Fragment x = solveLeaf(rest, splitRightSide(rest), leafOf(record, block));
      const SplitBlock parts = split(x);
      c[kStrips - 1] = bitCast<Fragment>(parts);
      pack<kParts>(packed, strip_, parts);
      packed += sliceBytes(kParts);
      output.store(x, block, false);
      const int slices = missing + block + 1;
      if (slices == kStrips) output.suspend();
      if (slices % kPieceSlices == 0) pieces[slices / kPieceSlices - 1].arriveAsWarp();
    }
  }

  const TileJob& job_;
  Pipeline& pipeline_;
  int warp_;
  int strip_ = 0;
  RingCursor<kQueuedTasks> queue_;
  RingCursor<Pipeline::kSlots> ring_;
  Parities inputParities_, recordParities_;
};

}  // namespace batchlin::cuda
