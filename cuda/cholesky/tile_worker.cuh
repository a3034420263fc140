// The eight warps of a tile block that compute. Each keeps its strip of the tile in registers from
// the first read of the input to the last write of the factor.
#pragma once

#include "cuda/cholesky/strip_tops.cuh"
#include "cuda/cholesky/tile_output.cuh"

namespace batchlin::cuda {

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
      if (task.onDiagonal()) DiagonalStarts::wait(kStrips);
      Output output(job_, task, strip_, rowScales, pipeline_.scratch[warp_]);
      subtractProducts(c, task, output);
      if (task.onDiagonal()) {
        factor(c, task, output);
      } else {
        solve(c, task, output);
      }
      releaseSlot();
    }
  }

 private:
  using DiagonalStarts = NamedBarrier<3>;
  using LeadersReady = NamedBarrier<4>;
  using LeadersStarted = NamedBarrier<5>;
  static constexpr int kLeaders = kStrips / 2;
  // A product of more than kShortStages moves its sums to the tops once in kChain stages.
  static constexpr int kShortStages = 16, kChain = 32, kLastStages = 4;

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
      const auto* const from = reinterpret_cast<const float4*>(
          updateOf(job_, task, strip_ * kBlock + fragmentRow(r)) + fragmentColumn());
#pragma unroll
      for (int block = 0; block < kStrips; ++block) {
        const float4 x = __ldcs(from + block * kBlock / 4);
        const float4 y = c[block].row(r);
        c[block].setRow(r, {y.x - x.x, y.y - x.y, y.z - x.z, y.w - x.w});
      }
    }
  }

  __device__ void subtractProducts(Strip& c, const Task& task, Output& output) {
    const auto awaitStage = [&] {
      const std::byte* const a = awaitSlot();
      return Stage{a, task.onDiagonal() ? a : a + Engine::kOperandBytes, task.onDiagonal()};
    };
    const int slices = slicesOf(job_, task), stages = slices / Pipeline::kSlicesPerStage;
    if (slices % Pipeline::kSlicesPerStage != 0) {
      subtractSlices<kParts>(c, awaitStage(), slices % Pipeline::kSlicesPerStage, strip_);
      releaseSlot();
    }

    const int mailStage = takesMail<Pipeline>(job_, task) ? stages - 1 : -1;
    StripTops tops;
#pragma unroll 1
    for (int stage = 0; stage < stages; ++stage, ring_.advance()) {
      const Stage operands = awaitStage();
      if (stage == mailStage) receiveSlices(mailOf(job_, task, task.column - 1), output);
      Engine::template subtract<kParts>(c, operands, strip_, pipeline_.slotFree[ring_.index], [&] {
        if (stage == mailStage && leads()) LeadersStarted::arrive(kStrips);
        // The last stages, which the next diagonal tile may be waiting for, go without the tops.
        if (kParts != kSplit || stages <= kShortStages || stage > stages - kLastStages) return;
        if (stage == stages - kLastStages) {
          tops.addTo(c);
        } else if (stage % kChain == 0) {
          tops.take(c);
        }
      });
    }
    if (mailStage < 0) output.resume();
  }

  // Each warp fetches its own strip's blocks, into the end of the current stage.
  __device__ void receiveSlices(ColumnMail& mail, Output& output) {
    constexpr int kSlices = Pipeline::kMailedSlices;
    Part parts[kSlices * kParts + (Output::kCarries ? 1 : 0)];
    receive(mail.strips[strip_], parts);
    auto* const first = reinterpret_cast<StoredPart*>(pipeline_.slots[ring_.index]) +
                        (Pipeline::kSlicesPerStage - kSlices) * kParts * kStrips;
#pragma unroll
    for (int i = 0; i < kSlices * kParts; ++i) storeShared(first[i * kStrips + strip_], parts[i]);
    if constexpr (Output::kCarries) output.resume(parts[kSlices * kParts]);
    Engine::fenceShared();
    if (leads()) {
      LeadersReady::wait(kLeaders);
    } else {
      LeadersStarted::wait(kStrips);
    }
  }

  // The upper strips need no blocks of the lower ones, and the first leaf waits for their product.
  // So they multiply first.
  __device__ bool leads() const { return strip_ < kLeaders; }

  __device__ void factor(const Strip& c, const Task& task, Output& output) {
    const Square square{reinterpret_cast<Cell*>(awaitSlot()),
                        kStrips - job_.missingStrips(task.row)};
    if (strip_ >= square.strips) return;
    // The diagonal block takes the cell after them, so one loop of stores serves all.
    Cell* const mine = square.cellsOf(strip_);
#pragma unroll
    for (int block = 0; block < kStrips; ++block) {
      if (block == 1 && strip_ == 0) break;
      if (block <= strip_) mine[block].input.store(c[block]);
    }
    factorStrip<kParts>(square, strip_, mine[strip_].input.load(), output);
  }

  // Right-looking against the diagonal tile's records. Rows are independent, so warps never meet.
  //
  // The loop stays rolled, or it would outgrow the instruction cache. So c is a queue: the next
  // block leaves at its front, and the others move up as they are updated.
  __device__ void solve(Strip& c, const Task& task, Output& output) {
    const int first = job_.missingStrips(task.column);
    const int parities = recordParities_.take(ring_.index * kStrips + first, kStrips - first)
                         << first;
    std::byte* packed = packedOf(job_, task) + (task.column * kStrips + first) * sliceBytes(kParts);
    PhaseBarrier* const pieces = pipeline_.pieceSolved[queue_.index];
    for (int piece = 0; piece < first / kPieceSlices; ++piece) pieces[piece].arriveAsWarp();
    MailPart* const mail = job_.mail && task.row == task.column + 1
                               ? mailOf(job_, task, task.column).strips[strip_]
                               : nullptr;
    const StoredPart* parts = reinterpret_cast<StoredPart*>(awaitSlot()) + partsBefore(first);

#pragma unroll 1
    for (int place = first; place < kStrips; parts += recordParts(place++)) {
      const Record record{parts, blocksBelow(place)};
      const SplitBlock rightSide = splitRightSide(c[0]);
      pipeline_.recordFull[ring_.index][place].wait(parities >> place & 1);
      const Fragment x = solveLeaf(c[0], rightSide, record);
      const SplitBlock solved = split(x);
      if (const int i = place - (kStrips - Pipeline::kMailedSlices); mail && i >= 0) {
        mail[i * kParts].send(solved.hi);
        if (kParts == kSplit) mail[i * kParts + 1].send(solved.lo);
      }
      record.subtractAndShift<Engine, kParts>(c, solved, [&] {
        pack<kParts>(packed, strip_, solved);
        packed += sliceBytes(kParts);
        output.store(x, place - first, false);
        if (Output::kCarries && place + 1 == kStrips) {
          if (mail) mail[Pipeline::kMailedSlices * kParts].send(output.carry());
          output.suspend();
        }
        if (place % kPieceSlices == kPieceSlices - 1) pieces[place / kPieceSlices].arriveAsWarp();
      });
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
