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

  __device__ void share(const Square& square) const {
    const int place = strip_ + kStrips - square.strips;
    const Leaf leaf = square.leafOf(strip_);
    RecordBlock* const record = recordsOf(job_, task_) + recordsBefore(place);
    const bool mails = job_.mail && place >= ColumnMail::kFirstRecord;
    MailPart* const mail = mails ? mailOf(job_, task_, task_.row).record(place) : nullptr;
    const auto put = [&](int i, const SplitBlock& block) {
      if (mails) mail[2 * i].send(block.hi), mail[2 * i + 1].send(block.lo);
      record[i].store<kSplit>(block);
    };
    put(0, leaf.inverse());
    put(1, leaf.needsRefinement() ? leaf.splitFactor() : SplitBlock{});
#pragma unroll 1
    for (int below = strip_ + 1; below < square.strips; ++below) {
      put(kLeafBlocks - 1 + below - strip_, square.cellsOf(below)[strip_].solved.load<kParts>());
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
