// The eight warps of stream_kernel.cu that compute. Each keeps a strip of 16 rows in registers.
#pragma once

#include "cuda/cholesky/stream_pipeline.cuh"
#include "cuda/common/scalar.cuh"
#include "cuda/triangular/substitute.cuh"

namespace batchlin::cuda {

template <bool Upper>
class StreamWorker {
  using Pipeline = StreamPipeline<Upper>;
  using Halves = double[2][HalfSlab::kElements];
  static constexpr int kAcross = kTile / kMmaColumns;
  using Strip = MmaTile<double>[kAcross];

 public:
  // Warps w and w + 4 share a scheduler, and get a short and a long strip of a diagonal tile.
  __device__ StreamWorker(const WideJob<double>& job, Pipeline& pipeline, int warp)
      : job_(job), pipeline_(pipeline), warp_(warp), strip_(warp < 4 ? warp : 11 - warp) {}

  __device__ void run() {
    pipeline_.forTasks([&](const StreamTask& task, typename Pipeline::Queue queue) {
      Strip sums;
      gather(sums, task);
      if (__any_sync(kAllLanes, task.onDiagonal())) {
        factor(sums, task, pipeline_.stored[queue.index]);
      } else {
        solve(sums, task, pipeline_.stored[queue.index]);
      }
    });
  }

 private:
  __device__ static Window<double> targetOf(const WideJob<double>& job, const StreamTask& task) {
    return Pipeline::factorOf(job, task).tile(task.at.row, task.at.column);
  }

  __device__ const typename Pipeline::Stage& awaitStage() {
    pipeline_.full[ring_.index].wait(ring_.parity);
    return pipeline_.stages[ring_.index];
  }

  __device__ void releaseStage() {
    pipeline_.free[ring_.index].arrive();
    ring_.advance();
  }

  // The input, less the products of the tiles left of it. Its large part waits among the tops.
  __device__ void gather(Strip& sums, const StreamTask& task) {
    const Window<double> source = Pipeline::sourceOf(job_, task);
    StripPlace<double>(source, strip_, task.onDiagonal()).loadPastL1(sums);
    const auto uniform = [](int x) { return __shfl_sync(kAllLanes, x, 0); };
    const int slabs = uniform(task.slabsBefore() - job_.first * kSlabsOfTile);
    if (slabs == 0) return;
    const bool diagonal = uniform(task.onDiagonal());
    const int across = uniform(strip_ * kMmaRows >= source.rows ? 0
                               : diagonal                       ? 2 * strip_ + 2
                                                                : kAcross);
    StreamTops tops(pipeline_.tops);
#pragma unroll 1
    for (int slab = 0; slab < slabs; ++slab) {
      if (slab % kSlabsOfTile == 0 && across > 0) tops.take(sums, moveExactlyToTop);
      const auto& stage = awaitStage();
      const Halves& left = diagonal ? stage.right : stage.left;
      if (across == kAcross) {
        subtractSlab<true>(sums, left, stage.right, across);
      } else if (across > 0) {
        subtractSlab<false>(sums, left, stage.right, across);
      }
      releaseStage();
    }
    tops.addTo(sums);
  }

  template <bool Whole>
  __device__ void subtractSlab(Strip& sums, const Halves& left, const Halves& right,
                               int across) const {
    using Fragments = SlabFragments<HalfSlab, !Upper>;
    const Fragments a(left[strip_ / 4], strip_ % 4 * kMmaRows, laneId(), 0);
    const Fragments b(right[0], 0, laneId(), 0), further(right[1], 0, laneId(), 0);
#pragma unroll 1
    for (int first = 0; first < kSlabColumns; first += 8) {
      const Pair<double> upper = a.pair(0, first), lower = a.pair(8, first);
      Multiplier<double> own;
      own.set({upper.x, upper.y, lower.x, lower.y});
#pragma unroll
      for (int c = 0; c < kAcross; ++c) {
        if (!Whole && c > 0 && c % 2 == 0 && c >= across) break;
        const Pair<double> terms = (c < kAcross / 2 ? b : further).pair(c % 8 * 8, first);
        addEightTerms(sums[c].v, own.a, terms.x, terms.y);
      }
    }
  }

  // Two adjacent columns of a row of the diagonal tile's slab.
  __device__ static Pair<double> pairOf(const Halves& slab, int top, int row, int column) {
    using Layout = SlabLayout<HalfSlab, !Upper>;
    const double* const at = slab[top / kHalfRows] + Layout::place(row, column) +
                             top % kHalfRows * (Upper ? 1 : Layout::kPitch);
    return Upper ? Pair<double>{at[0], at[Layout::kPitch]}
                 : *reinterpret_cast<const Pair<double>*>(at);
  }

  // By true substitution, a slab at a time. The strip moves left as it goes, so that the loop need
  // not be unrolled.
  __device__ void solve(Strip& sums, const StreamTask& task, PhaseBarrier* stored) {
    const Window<double> target = targetOf(job_, task);
    const StripPlace<double> place(target, strip_);
    const bool exists = __any_sync(kAllLanes, strip_ * kMmaRows < target.rows);
#pragma unroll 1
    for (int slab = 0; slab < kSlabsOfTile; ++slab) {
      const Halves& l = awaitStage().right;
      const int top = slab * kSlabColumns, t = quadLane();
      const auto termsOf = [&](int firstRow, int firstColumn) {
        return pairOf(l, firstRow, mmaRow(), firstColumn + 2 * t);
      };
      Multiplier<double> solved[2];
#pragma unroll
      for (int half = 0; half < 2 && exists; ++half) {
        const auto rows = [&](int row, int pair) {
          return pairOf(l, top + 8 * half, 2 * t + row, 8 * half + 2 * pair);
        };
        MmaTile<double> x = sums[half];
        if (half == 1) x = minusRun(x, {solved[0]}, {termsOf(top + 8, 0)});
        substitute(x, rows, {reciprocal(rows(0, t).x), reciprocal(rows(1, t).y)});
        place.store(2 * slab + half, x);
        solved[half].set(x);
      }
      stored[slab].arriveAsWarp();
#pragma unroll
      for (int c = 2; c < kAcross; ++c) {
        if (c % 2 == 0 && (!exists || top + 8 * c >= kTile)) break;
        sums[c - 2] = minusRun(sums[c], solved, {termsOf(top + 8 * c, 0), termsOf(top + 8 * c, 8)});
      }
      releaseStage();
    }
  }

  __device__ void factor(const Strip& sums, const StreamTask& task, PhaseBarrier* stored) const {
    const Window<double> target = targetOf(job_, task);
    const int order = __shfl_sync(kAllLanes, target.rows, 0), count = ceilDiv(order, kSquareOrder);
    const Squares squares(pipeline_.squares);
    const SquareFactorisation factorisation(squares, count, kStrips / 2);
    factorisation.meet();  // The squares take the place of the tops.
#pragma unroll
    for (int i = 0; i < 2 * kAcross; ++i) {
      const int c = i / 2, line = 2 * strip_ + i % 2, row = 8 * line + mmaRow();
      const int column = 8 * c + 2 * quadLane();
      const double* const own = sums[c].v + i % 2 * 2;
      if (c > line) continue;
      squares.pair(row, c, quadLane()) = {row < order ? own[0] : row == column,
                                          row < order ? own[1] : row == column + 1};
    }
    factorisation.meet();

    const bool hasRows = warp_ < kStrips / 2;
    for (int slab = 0; !hasRows && slab < kSlabsOfTile; ++slab) stored[slab].arriveAsWarp();
    if (!hasRows) return factorisation.updateColumns(warp_);
    const bool byPairs =
        !Upper && target.rowStride % 2 == 0 && reinterpret_cast<uintptr_t>(target.data) % 16 == 0;
    const int failed = factorisation.factorRows(
        warp_, [&](int square, int row, const SquareRow& own, bool exists) {
          double* const to = target.at(row, square * kSquareOrder);
          const int columns = exists && row < order ? row + 1 - square * kSquareOrder : 0;
#pragma unroll
          for (int i = 0; i < kSquareOrder; i += 2) {
            if (byPairs && i + 1 < columns) {
              *reinterpret_cast<Pair<double>*>(to + i) = {own.x[i], own.x[i + 1]};
            } else {
              if (i < columns) to[i * target.columnStride] = own.x[i];
              if (i + 1 < columns) to[(i + 1) * target.columnStride] = own.x[i + 1];
            }
          }
          if (square % 2 == 1) stored[square / 2].arriveAsWarp();
        });
    for (int slab = count / 2; slab < kSlabsOfTile; ++slab) stored[slab].arriveAsWarp();
    if (warp_ == (order - 1) / kBandRows && failed >= 0 && laneId() == 0) {
      atomicMax(job_.verdicts.failure + task.matrix, job_.batch.n - task.at.row * kTile - failed);
    }
  }

  const WideJob<double>& job_;
  Pipeline& pipeline_;
  int warp_, strip_;
  RingCursor<Pipeline::kStages> ring_;
};

}  // namespace batchlin::cuda
