// The short kernels before and after the tile kernel.
//
// The scales are taken first because, in place, the diagonal is overwritten while tiles below it
// still need them. Failures are written last because one may be found after most tiles are out.
#include <algorithm>

#include "cuda/cholesky/numerics.cuh"
#include "cuda/cholesky/tile_job.h"
#include "cuda/common/launch.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kFillPerBlock = 64 * 1024;  // Elements.
constexpr int kMailPerThread = 64;        // Bytes.

__global__ void __launch_bounds__(kThreads) prepare(Batch batch, TileSetup setup) {
  admitNextKernel();
  awaitEarlierKernels();
  const int64_t first = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t step = int64_t{gridDim.x} * kThreads;
  const int rows = ceilDiv(batch.n, kTile) * kTile;
  for (int64_t i = first; i < setup.flagCount; i += step) setup.flags[i] = 0;
  for (int64_t i = first; i < setup.mailBytes / int{sizeof(uint4)}; i += step) {
    reinterpret_cast<uint4*>(setup.mail)[i] = {kBlankMail, kBlankMail, kBlankMail, kBlankMail};
  }
  for (int64_t i = first; i < batch.count * rows; i += step) {
    const int64_t row = i % rows;
    setup.scales[i] = row < batch.n ? rowScale(batch.slice(i / rows, 1).a[row * batch.n + row]) : 1;
  }
}

// Blocks come in teams of `team`, each team taking a matrix at a time.
template <class T>
__global__ void __launch_bounds__(kThreads) finish(BatchOf<T> batch, const int* failure, int team) {
  admitNextKernel();
  awaitEarlierKernels();
  const int64_t first = blockIdx.x % team * kThreads + threadIdx.x;
  for (int64_t matrix = blockIdx.x / team; matrix < batch.count; matrix += gridDim.x / team) {
    const BatchOf<T> one = batch.slice(matrix, 1);
    const int rowsLost = failure[matrix];
    if (first == 0) *one.info = rowsLost == 0 ? 0 : batch.n - rowsLost + 1;
    if (rowsLost == 0) continue;
    for (int64_t i = first; i < one.elements(); i += team * kThreads) one.factor[i] = quietNaN();
  }
}

int64_t mostBlocks(const Context& context) { return 4 * context.facts.multiprocessors; }

}  // namespace

void prepareTiles(const Context& context, const Batch& batch, const TileSetup& setup) {
  const int64_t threads =
      std::max(batch.count * ceilDiv(batch.n, kTile) * kTile, setup.mailBytes / kMailPerThread);
  launch<prepare>(context, {std::min(ceilDiv(threads, kThreads), mostBlocks(context)), kThreads},
                  batch, setup);
}

template <class T>
void finishTiles(const Context& context, const BatchOf<T>& batch, const int* failure) {
  const int64_t teams = std::min(batch.count, mostBlocks(context));
  const int64_t team =
      std::min(ceilDiv(batch.elements(), kFillPerBlock), mostBlocks(context) / teams);
  launch<finish<T>>(context, {teams * team, kThreads}, batch, failure, static_cast<int>(team));
}

template void finishTiles(const Context&, const BatchOf<float>&, const int*);
template void finishTiles(const Context&, const BatchOf<double>&, const int*);

}  // namespace batchlin::cuda
