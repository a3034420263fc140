// Where one warp's strip of one tile goes: into the factor, and from a diagonal tile into records.
#pragma once

#include "cuda/cholesky/tile_pipeline.cuh"

namespace batchlin::cuda {

template <class Pipeline>
class StripOutput {
  using Writer = typename Pipeline::Writer;
  static constexpr int kParts = Pipeline::kParts;

 public:
  static constexpr bool kCarries = Writer::kCarries;

  __device__ StripOutput(const TileJob& job, const Task& task, int strip, float2 rowScales,
                         typename Writer::Scratch& scratch)
      : job_(job),
        task_(task),
        strip_(strip),
        scratch_(scratch),
        writer_(job.batch.slice(task.matrix, 1).factor, job.batch.n, row(), job.start(task.column)),
        inverseScales_(inverseScales(rowScales)) {}

  __device__ void store(Fragment f, int block, bool last) {
    f.scaleRows(inverseScales_);
    writer_.store(f, block, last, scratch_);
  }

  // The next tile of the row goes on with the strip, from a carry in the workspace or in the mail.
  __device__ Part carry() const {
    if constexpr (kCarries) return bitCast<Part>(writer_.carry());
    return {};
  }
  __device__ void resume(const Part& carry) {
    if constexpr (kCarries) writer_.resume(bitCast<float4>(carry));
  }
  __device__ void suspend() const {
    if (kCarries) *savedCarry() = carry();
  }
  __device__ void resume() {
    if (kCarries && job_.origin + task_.column > 0) resume(__ldcg(savedCarry()));
  }

  // The rest is what factorStrip asks of a diagonal tile.
  static constexpr int kUnroll = 2;

  __device__ void prepare(Fragment&, int) const {}
  __device__ bool shares() const { return task_.row + 1 < job_.rows(); }

  // The leaf's parts pass through the patch of its inverse, which the tile needs no longer.
  __device__ void share(const Square& square) const {
    const int place = strip_ + kStrips - square.strips, below = blocksBelow(place);
    const Leaf leaf = square.leafOf(strip_);
    StoredPart* const record = recordsOf(job_, task_) + partsBefore(place);
    const bool mails = job_.mail && place >= kFirstMailedRecord;
    MailPart* const mail = mails ? mailOf(job_, task_, task_.row).record(place) : nullptr;
    const auto put = [&](int i, const Part& words) {
      if (mails) mail[i].send(words);
      ownWords(record[i]) = words;
    };
    const auto putOwn = [&](int i, const SplitBlock& block) {
      StoredBlock& stored = reinterpret_cast<Cell&>(leaf.patches.inverse).solved;
      __syncwarp();
      storeShared<kSplit>(stored, block);
      __syncwarp();
      put(i, ownWords(stored.hi)), put(i + 1, ownWords(stored.lo));
    };
    putOwn(0, leaf.inverse());
    if (leaf.needsRefinement()) {
      putOwn(2, leaf.splitFactor());
    } else {
      put(2, {}), put(3, {});
    }
#pragma unroll 2
    for (int i = 0; i < below; ++i) {
      StoredBlock& block = square.cellsOf(strip_ + 1 + i)[strip_].solved;
      const Part hi = ownWords(block.hi), lo = kParts == kSplit ? ownWords(block.lo) : Part{};
      put(kLeafParts + i, hi), put(kLeafParts + below + i, lo);
    }
    __syncwarp();
    if (laneId() == 0) orRelease(job_.flags.leaves + flagIndex(job_, task_, task_.row), 1 << place);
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
  __device__ Part* savedCarry() const {
    return reinterpret_cast<Part*>(job_.carries) +
           ((flagIndex(job_, task_, task_.row) * kStrips + strip_) * kWarpSize + laneId());
  }

  const TileJob& job_;
  Task task_;
  int strip_;
  typename Writer::Scratch& scratch_;
  Writer writer_;
  float2 inverseScales_;
};

}  // namespace batchlin::cuda
