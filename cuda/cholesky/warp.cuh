// Cholesky for n <= 64: part of a warp per matrix, rows held in registers.
//
// Reads one triangle of a[batch][n][n]; writes the factor and info[batch]. All arithmetic is in the
// input's type. Bound by memory traffic, so each warp moves its run of matrices through shared
// memory in 16-byte words, and skips the unread triangle where rows are aligned.
#pragma once

#include "cuda/cholesky/routes.h"
#include "cuda/cholesky/warp_rows.cuh"

namespace batchlin::cuda {

// A batch that is all on the card at once would be read, then factored, then written. So up to
// this many blocks to a multiprocessor, a block's second warp reads after its first, and one then
// computes while the other moves data.
constexpr int kStaggeredBlocks = 4;

// A class that folds is held to the registers that let 16 warps run. 0 sets no limit.
template <class Size>
constexpr int kLeastBlocks = Size::kFolds ? 16 / Size::kWarps : 0;

template <class Size>
__global__ void __launch_bounds__(Size::kWarps* kWarpSize, kLeastBlocks<Size>)
    choleskyWarp(BatchOf<typename Size::Element> batch, bool staggered) {
  const WarpRun<Size> own(batch);
  if (own.run.count <= 0) return;
  staggered = staggered && (blockIdx.x * Size::kWarps + 1) * Size::kMatrices < batch.count;
  awaitEarlierKernels();
  const bool second = warpId() == 1;
  if (Size::kWarps == 2 && staggered && second) NamedBarrier<1>::wait(2);
  startCopyIn<Size>(own.shared, own.run, own.padded);
  if (Size::kWarps == 2 && staggered && !second) NamedBarrier<1>::arrive(2);
  awaitCopies();
  unsigned failed = 0;  // A bit for each round.
#pragma unroll
  for (int round = 0; round < Size::kRounds; ++round) {
    const int matrix = round * Size::kAtOnce + laneId() / Size::kLanes;
    const auto staged = own.staged(matrix);
    const RowScaling<Size> scaling(staged);
    Rows<Size> rows(staged);
    const int info = rows.factor(batch.n, own.shared);
    __syncwarp();
    rows.store(staged);
    if (info != 0 && matrix < own.run.count) failed |= 1u << round;
    scaling.undo();
    if (laneId() % Size::kLanes == 0 && matrix < own.run.count) __stcs(own.run.info + matrix, info);
  }
  copyOut<Size>(own.shared, own.run, own.padded);

  __syncwarp();
#pragma unroll 1
  for (int matrix = laneId() / Size::kLanes; failed != 0; matrix += Size::kAtOnce, failed /= 2) {
    const int elements = failed % 2 * batch.n * batch.n;
#pragma unroll 1
    for (int i = laneId() % Size::kLanes; i < elements; i += Size::kLanes) {
      own.run.factor[matrix * elements + i] = quietNaN();
    }
  }
}

template <class... Sizes, class T>
void factorInSmallestFit(const Context& context, const BatchOf<T>& batch) {
  launchSmallestFit<Sizes...>(batch, [&]<class Size>(const LaunchShape& shape) {
    launch<choleskyWarp<Size>>(context, shape, batch,
                               shape.blocks <= kStaggeredBlocks * context.facts.multiprocessors);
  });
}

}  // namespace batchlin::cuda
