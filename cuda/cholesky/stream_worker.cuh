// The eight warps of stream_kernel.cu that compute. Each keeps the sums of a strip of 16 rows in
// registers. They start from zero, and meet the input only when a column is due.
#pragma once

#include "cuda/cholesky/stream_pipeline.cuh"

namespace batchlin::cuda {

template <bool Upper>
class StreamWorker {
  using Pipeline = StreamPipeline<Upper>;
  using Fragments = typename StreamSlab<Upper>::Fragments;
  static constexpr int kAcross = kTile / kMmaColumns;
  using Strip = MmaTile<double>[kAcross];

 public:
  // Warps w and w + 4 share a scheduler, and get a short and a long strip of a diagonal tile.
  __device__ StreamWorker(const WideJob<double>& job, Pipeline& pipeline, int warp)
      : job_(job), pipeline_(pipeline), strip_(warp < 4 ? warp : 11 - warp) {}

  __device__ void run() {
    pipeline_.forTasks([&](const StreamTask& task, typename Pipeline::Queue queue) {
      const int slabs = uniform(task.slabsBefore() - job_.first * kSlabsOfTile);
      const Window<double> target =
          Pipeline::factorOf(job_, task).tile(task.at.row, task.at.column);
      if (uniform(task.onDiagonal())) {
        gatherDiagonal(Pipeline::sourceOf(job_, task), slabs);
        factor(task, target, pipeline_.stored[queue.index]);
      } else {
        gatherAndSolve(target, slabs, pipeline_.stored[queue.index]);
      }
    });
  }

 private:
  // Sums are moved aside once for each tile, half-way, which is off the chain.
  static constexpr int kMovingSlab = kSlabsOfTile / 2;

  __device__ static int uniform(int x) { return __shfl_sync(kAllLanes, x, 0); }

  __device__ const typename Pipeline::Stage& awaitStage() {
    pipeline_.full[ring_.index].wait(ring_.parity);
    return pipeline_.stages[ring_.index];
  }

  __device__ void releaseStage() {
    pipeline_.free[ring_.index].arrive();
    ring_.advance();
  }

  __device__ void skipStages(int count) {
#pragma unroll 1
    for (int slab = 0; slab < count; ++slab) awaitStage(), releaseStage();
  }

  // Adds a slab's products to the MMA tiles from `Shift` to `end`, both even, and moves them left
  // by `Shift`. Operands are loaded a step ahead, as no load can pass the way out.
  template <int Shift>
  __device__ static void addSlab(Strip& sums, const MmaTile<double> (&operand)[2],
                                 const Fragments& right, int end) {
    Pair<double> next[2][2];
    const auto load = [&](int c) {
#pragma unroll
      for (int i = 0; i < 4; ++i) next[i % 2][i / 2] = right.squareAhead(c + i % 2, i / 2);
    };
    load(Shift);
    const MmaTile<double> left[] = {rearranged(operand[0]), rearranged(operand[1])};
#pragma unroll
    for (int c = Shift; c < kAcross; c += 2) {
      if (c >= end) break;
      const MmaTile<double> even = plusProduct(sums[c], left[0], next[0][0]);
      const MmaTile<double> odd = plusProduct(sums[c + 1], left[0], next[1][0]);
      const Pair<double> later[] = {next[0][1], next[1][1]};
      if (c + 2 < kAcross) load(c + 2);
      sums[c - Shift] = plusProduct(even, left[1], later[0]);
      sums[c + 1 - Shift] = plusProduct(odd, left[1], later[1]);
    }
  }

  // By true substitution, a slab at a time. The strip moves left as it goes, so that the loop need
  // not be unrolled.
  __device__ void gatherAndSolve(const Window<double>& target, int slabs, PhaseBarrier* stored) {
    if (uniform(strip_ * kMmaRows >= target.rows)) {
      for (int slab = 0; slab < kSlabsOfTile; ++slab) stored[slab].arriveAsWarp();
      return skipStages(slabs + kSlabsOfTile);
    }
    Strip sums{};
    StreamTops tops(pipeline_.tops);
#pragma unroll 1
    for (int slab = 0; slab < slabs; ++slab) {
      const auto& stage = awaitStage();
      // Every warp has freed a stage of this task by then, and so has done with the squares.
      static_assert(kMovingSlab >= Pipeline::kStages);
      if (slab % kSlabsOfTile == kMovingSlab) tops.take(sums);
      const Fragments left(stage.left, strip_);
      addSlab<0>(sums, {left.tile(0), left.tile(1)}, {stage.right, 0}, kAcross);
      releaseStage();
    }

    const BlockOutput output(target);
#pragma unroll 1
    for (int slab = 0; slab < kSlabsOfTile; ++slab) {
      const MmaTile<double> large[] = {tops.tile(2 * slab), tops.tile(2 * slab + 1)};
      const auto& stage = awaitStage();
      const Fragments input(stage.left, strip_), right(stage.right, 0);
      const MmaTile<double> first = stage.leaves[0].solve(input.tile(0) - large[0] - sums[0]);
      const MmaTile<double> second = stage.leaves[1].solve(
          input.tile(1) - large[1] - plusProduct(sums[1], first, right.square(1, 0)));
      output.write(strip_, slab, first, second);
      stored[slab].arriveAsWarp();
      addSlab<2>(sums, {first, second}, right, kAcross - 2 * slab);
      releaseStage();
    }
  }

  // Calls change(the square's pair, its two sums) for the strip's squares on and below the
  // diagonal.
  template <class Change>
  __device__ void forSquares(Strip& sums, Change change) const {
    const StripSquares own(pipeline_.squares, strip_);
    // The upper row's last column is the lower row's first, which is read there but not written.
    MmaTile<double> next[] = {own.load(0), own.load(1)};
#pragma unroll
    for (int c = 0; c < kAcross; c += 2) {
      Pair<double> pairs[] = {upperOf(next[0]), lowerOf(next[0]), upperOf(next[1]),
                              lowerOf(next[1])};
      const bool last = c == 2 * strip_ || c + 2 == kAcross;
      if (!last) next[0] = own.load(c + 2), next[1] = own.load(c + 3);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        double* const sum = sums[c + i / 2].v + i % 2 * 2;
        change(pairs[i], sum[0], sum[1]);
      }
      own.store(c, stacked(pairs[0], pairs[1]));
      own.lower(c + 1) = pairs[3];
      if (last) break;
      own.upper(c + 1) = pairs[2];
    }
  }

  // Leaves the input, less the products of the tiles left of it, in the squares.
  __device__ void gatherDiagonal(const Window<double>& source, int slabs) {
    Strip sums;
    StripPlace<double>(source, strip_, true).loadPastL1(sums);
    NamedBarrier<4>::wait(kStrips);  // The squares take the place of the last task's, or its tops.
    if (uniform(strip_ * kMmaRows >= source.rows)) return skipStages(slabs);
    forSquares(sums, [](Pair<double>& total, double x, double y) { total = {x, y}; });
    if (slabs == 0) return;

#pragma unroll
    for (MmaTile<double>& sum : sums) sum = {};
#pragma unroll 1
    for (int slab = 0; slab < slabs; ++slab) {
      if (slab % kSlabsOfTile == kMovingSlab) {
        // What the subtraction loses stays in the sum.
        forSquares(sums, [](Pair<double>& total, double& x, double& y) {
          const Pair<double> old = total, now{old.x - x, old.y - y};
          total = now, x += now.x - old.x, y += now.y - old.y;
        });
      }
      const auto& stage = awaitStage();
      const Fragments left(stage.right, strip_);
      addSlab<0>(sums, {left.tile(0), left.tile(1)}, {stage.right, 0}, 2 * strip_ + 2);
      releaseStage();
    }
    forSquares(sums, [](Pair<double>& total, double x, double y) {
      total = {total.x - x, total.y - y};
    });
  }

  __device__ static void arriveForAll(PhaseBarrier& stored) {
    __syncwarp();
    if (laneId() == 0) stored.arrive(kStrips);
  }

  __device__ void factor(const StreamTask& task, const Window<double>& target,
                         PhaseBarrier* stored) const {
    const int order = uniform(target.rows);
    PhaseBarrier& ofColumn = stored[strip_];
    if (strip_ * kMmaRows >= order) return arriveForAll(ofColumn);
    WideStrip work(pipeline_.squares, strip_, order);
    const int failed = work.factor();
    work.writeColumn(target);
    WideLeaf* const leaves = Pipeline::leavesOf(job_, task) + 2 * strip_;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const WideLeaf& leaf = leafAt(pipeline_.squares, 2 * strip_ + half);
      reinterpret_cast<uint4*>(leaves + half)[laneId()] =
          reinterpret_cast<const uint4*>(&leaf)[laneId()];
    }
    arriveForAll(ofColumn);
    work.writeZeros(target);
    if (failed < target.rows && laneId() == 0) {
      atomicMax(job_.verdicts.failure + task.matrix, job_.batch.n - task.at.row * kTile - failed);
    }
  }

  const WideJob<double>& job_;
  Pipeline& pipeline_;
  int strip_;
  RingCursor<Pipeline::kStages> ring_;
};

}  // namespace batchlin::cuda
