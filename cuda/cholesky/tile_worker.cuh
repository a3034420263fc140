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
      if (task.onDiagonal()) NamedBarrier<3>::wait(kStrips);
      Output output(job_, task, strip_, rowScales, pipeline_.scratch[warp_]);
      const Slices slices(job_, task);
      subtractProducts(c, task, slices.staged);
      if (slices.mailed > 0) {
        subtractMail(c, mailOf(job_, task, task.column - 1), slices.mailed, output);
      } else {
        output.resume();
      }

      if (task.onDiagonal()) {
        factor(c, task, output);
      } else {
        solve(c, task, output);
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

  __device__ void subtractProducts(Strip& c, const Task& task, int slices) {
    constexpr int kStage = Pipeline::kSlicesPerStage;
    const auto awaitStage = [&] {
      const std::byte* const a = awaitSlot();
      return Stage{a, task.onDiagonal() ? a : a + Engine::kOperandBytes, task.onDiagonal()};
    };
    const auto subtractShortStage = [&](int count) {
      if (count == 0) return;
      subtractSlices<kParts>(c, awaitStage(), count, strip_);
      releaseSlot();
    };
    const int head = min(-job_.missingStrips(0) & (kStage - 1), slices);
    subtractShortStage(head);

    const int stages = (slices - head) / kStage;
    StripTops tops;
#pragma unroll 1
    for (int stage = 0; stage < stages; ++stage, ring_.advance()) {
      Engine::template subtract<kParts>(c, awaitStage(), strip_, pipeline_.slotFree[ring_.index], [&] {
        // The last stages, which the next diagonal tile may be waiting for, go without the tops.
        if (kParts != kSplit || stages <= kChain || stage > stages - kLastStages) return;
        if (stage == stages - kLastStages) {
          tops.addTo(c);
        } else if (stage % kChain == 0) {
          tops.take(c);
        }
      });
    }
    subtractShortStage((slices - head) % kStage);
  }

  // Each warp fetches its own strip's blocks, and they meet in a slot.
  __device__ void subtractMail(Strip& c, ColumnMail& mail, int slices, Output& output) {
    constexpr int kCarry = Output::kCarries ? 1 : 0;
    std::byte* slice = awaitSlot();
    const MailPart* from = mail.strips[strip_] + (kMailedSlices - slices) * (kParts + kCarry);
#pragma unroll 1
    for (; slices > 0; --slices, slice += sliceBytes(kParts), from += kParts + kCarry) {
      Part parts[kParts + kCarry];
      receive(from, parts);
      pack<kParts>(slice, strip_, {parts[0], parts[kParts - 1]});
      output.resume(parts[kParts + kCarry - 1]);
      NamedBarrier<3>::wait(kStrips);
      subtractSlices<kParts>(c, {slice, slice, true}, 1, strip_);
    }
    releaseSlot();
  }

  __device__ void factor(const Strip& c, const Task& task, Output& output) {
    const Square square{reinterpret_cast<Cell*>(awaitSlot()), kStrips - job_.missingStrips(task.row)};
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
    const int parities = recordParities_.take(ring_.index * kStrips + first, kStrips - first) << first;
    std::byte* packed = packedOf(job_, task) + (task.column * kStrips + first) * sliceBytes(kParts);
    PhaseBarrier* const pieces = pipeline_.pieceSolved[queue_.index];
    for (int piece = 0; piece < first / kPieceSlices; ++piece) pieces[piece].arriveAsWarp();
    MailPart* const mail = job_.mail && task.row == task.column + 1 ? mailOf(job_, task, task.column).strips[strip_] : nullptr;
    const RecordBlock* record = reinterpret_cast<RecordBlock*>(awaitSlot()) + recordsBefore(first);

#pragma unroll 1
    for (int place = first; place < kStrips; record += recordBlocks(place++)) {
      const SplitBlock rightSide = splitRightSide(c[0]);
      pipeline_.recordFull[ring_.index][place].wait(parities >> place & 1);
      const Fragment x = solveLeaf(c[0], rightSide, RecordedLeaf{record});
      const SplitBlock parts = split(x);
      constexpr int kMailParts = kParts + (Output::kCarries ? 1 : 0);
      const bool mails = mail && place >= ColumnMail::kFirstRecord;
      MailPart* const to = mail + (place - ColumnMail::kFirstRecord) * kMailParts;
      if (mails) {
        to[0].send(parts.hi);
        if (kParts == kSplit) to[1].send(parts.lo);
      }
      pack<kParts>(packed, strip_, parts);
      packed += sliceBytes(kParts);
      output.store(x, place - first, false);
      if (Output::kCarries && mails) to[kParts].send(output.carry());
      if (place + 1 == kStrips) output.suspend();
      if (place % kPieceSlices == kPieceSlices - 1) pieces[place / kPieceSlices].arriveAsWarp();

      const int below = kStrips - 1 - place;
#pragma unroll
      for (int i = 1; i < kStrips; ++i) {
        // Tested only now and then, so that products overlap. The surplus repeats the last block.
        if ((i == 1 || i == 2 || i == 5) && i > below) break;
        c[i - 1] = c[i];
        subtractProduct<kParts>(c[i - 1], parts, record[kLeafBlocks - 1 + min(i, below)].load<kParts>());
      }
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
