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
  // Sums are moved aside so that none runs for more than 192 terms, the solve's included. The last
  // time is half a tile before the end, which is off the chain.
  __device__ static bool movesAside(int slab, int slabs) {
    return slab > 0 && (slabs - slab) % 12 == kSlabsOfTile / 2;
  }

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

  // Of two MMA tiles: [tile][half of the slab].
  struct RightOperands {
    Pair<double> of[2][2];

    __device__ RightOperands(const Fragments& right, int first) {
#pragma unroll
      for (int i = 0; i < 4; ++i) of[i % 2][i / 2] = right.squareAhead(first + i % 2, i / 2);
    }
  };

  // Adds a slab's products to the MMA tiles from `Shift` to `end`, both even, and moves them left
  // by `Shift`. Operands are loaded a step ahead: `next` holds the first, and before the last step
  // of a whole strip, loadFurther() may load those of the next slab.
  template <int Shift, class LoadFurther>
  __device__ static void addSlab(Strip& sums, const MmaTile<double> (&operand)[2],
                                 const Fragments& right, RightOperands& next, int end,
                                 LoadFurther loadFurther) {
    const MmaTile<double> left[] = {rearranged(operand[0]), rearranged(operand[1])};
#pragma unroll
    for (int c = Shift; c < kAcross; c += 2) {
      if (c >= end) break;
      const RightOperands now = next;
      const MmaTile<double> even = plusProduct(sums[c], left[0], now.of[0][0]);
      const MmaTile<double> odd = plusProduct(sums[c + 1], left[0], now.of[1][0]);
      if (c + 2 < kAcross) {
        next = {right, c + 2 - Shift};
      } else {
        loadFurther();
      }
      sums[c - Shift] = plusProduct(even, left[1], now.of[0][1]);
      sums[c + 1 - Shift] = plusProduct(odd, left[1], now.of[1][1]);
    }
  }

  // The products of the tiles left of a tile below the diagonal.
  __device__ void gather(Strip& sums, StreamTops& tops, int slabs) {
    if (slabs == 0) return;
    const Fragments first(awaitStage().left, strip_);
    MmaTile<double> left[] = {first.tile(0), first.tile(1)};
    RightOperands next({pipeline_.stages[ring_.index].right, 0}, 0);
#pragma unroll 1
    for (int slab = 0; slab < slabs; ++slab) {
      // Every warp has freed a stage of this task by then, and so has done with the squares.
      static_assert(kSlabsOfTile / 2 >= Pipeline::kStages);
      if (movesAside(slab, slabs)) tops.take(sums);
      auto further = ring_;
      if (slab + 1 < slabs) further.advance();
      addSlab<0>(sums, left, {pipeline_.stages[ring_.index].right, 0}, next, kAcross, [&] {
        pipeline_.full[further.index].wait(further.parity);
        const auto& stage = pipeline_.stages[further.index];
        const Fragments own(stage.left, strip_);
        left[0] = own.tile(0), left[1] = own.tile(1);
        next = {{stage.right, 0}, 0};
      });
      releaseStage();
    }
  }

  // A slab at a time. The strip moves left as it goes, so that the loop need not be unrolled.
  __device__ void gatherAndSolve(const Window<double>& target, int slabs, PhaseBarrier* stored) {
    if (uniform(strip_ * kMmaRows >= target.rows)) {
      for (int slab = 0; slab < kSlabsOfTile; ++slab) stored[slab].arriveAsWarp();
      return skipStages(slabs + kSlabsOfTile);
    }
    Strip sums{};
    StreamTops tops(pipeline_.tops);
    gather(sums, tops, slabs);

    const BlockOutput output(target, strip_);
#pragma unroll 1
    for (int slab = 0; slab < kSlabsOfTile; ++slab) {
      const MmaTile<double> large[] = {tops.tile(2 * slab), tops.tile(2 * slab + 1)};
      const auto& stage = awaitStage();
      const Fragments input(stage.left, strip_), right(stage.right, 0);
      const MmaTile<double> first = stage.diagonal.upper.solve(input.tile(0) - large[0] - sums[0]);
      const MmaTile<double> second = stage.diagonal.lower.solve(
          input.tile(1) - large[1] - plusProduct(sums[1], first, stage.diagonal.between[laneId()]));
      RightOperands next(right, 0);
      output.write(slab, first, second);
      stored[slab].arriveAsWarp();
      addSlab<2>(sums, {first, second}, right, next, kAcross - 2 * slab, [] {});
      releaseStage();
    }
  }

  // Calls change(total, sum) for the lane's elements of the strip, up to its diagonal block.
  template <class Change>
  __device__ void forSquares(Strip& sums, Change change) const {
    const StripSquares own(pipeline_.squares, strip_);
    MmaTile<double> next[] = {own.load(0), own.load(1)};
#pragma unroll
    for (int c = 0; c < kAcross; c += 2) {
      MmaTile<double> now[] = {next[0], next[1]};
      const bool last = c == 2 * strip_ || c + 2 == kAcross;
      if (!last) next[0] = own.load(c + 2), next[1] = own.load(c + 3);
#pragma unroll
      for (int i = 0; i < 8; ++i) change(now[i / 4].v[i % 4], sums[c + i / 4].v[i % 4]);
      own.store(c, now[0]), own.store(c + 1, now[1]);
      if (last) break;
    }
  }

  // Leaves the input, less the products of the tiles left of it, in the squares.
  __device__ void gatherDiagonal(const Window<double>& source, int slabs) {
    Strip sums;
    StripPlace<double>(source, strip_, true).loadPastL1(sums);
    NamedBarrier<5>::wait(kStrips);  // The squares take the place of the last task's, or its tops.
    if (uniform(strip_ * kMmaRows >= source.rows)) return skipStages(slabs);
    forSquares(sums, [](double& total, double input) { total = input; });
    if (slabs == 0) return;

#pragma unroll
    for (MmaTile<double>& sum : sums) sum = {};
#pragma unroll 1
    for (int slab = 0; slab < slabs; ++slab) {
      if (movesAside(slab, slabs)) {
        // What the subtraction loses stays in the sum.
        forSquares(sums, [](double& total, double& sum) {
          const double old = total;
          total -= sum, sum += total - old;
        });
      }
      const auto& stage = awaitStage();
      const Fragments left(stage.right, strip_), right(stage.right, 0);
      RightOperands next(right, 0);
      addSlab<0>(sums, {left.tile(0), left.tile(1)}, right, next, 2 * strip_ + 2, [] {});
      releaseStage();
    }
    forSquares(sums, [](double& total, double sum) { total -= sum; });
  }

  __device__ void factor(const StreamTask& task, const Window<double>& target,
                         PhaseBarrier* stored) const {
    const int order = uniform(target.rows);
    const int blocks = strip_ * kMmaRows < order ? strip_ + 1 : 0;
    if (laneId() >= blocks && laneId() < kSlabsOfTile) stored[laneId()].arrive();
    __syncwarp();
    if (blocks == 0) return;
    WideBlock& diagonal = Pipeline::leavesOf(job_, task)[strip_];
    WideStrip work(pipeline_.squares, strip_, order);
    work.factor(target, [&](int block) { stored[block].arriveAsWarp(); });
    work.copyDiagonal(diagonal);
    stored[strip_].arriveAsWarp();
    const int failed = work.writeRest(target);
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
