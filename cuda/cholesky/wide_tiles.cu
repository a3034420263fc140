// Cholesky by tiles of 64 whose operands keep their full width: float64 on FP64 tensor
// cores, and both types in ordinary arithmetic where tensor cores are switched off.
//
// Reads one triangle of a[batch][n][n]; writes the factor and info[batch]. A tile stays in
// registers while the products of the tiles left of it are subtracted, and is then factored or
// solved. Later tiles read it from the factor itself, so the only workspace is flags.
#include <algorithm>

#include "cuda/cholesky/wide_diagonal.cuh"
#include "cuda/cholesky/wide_job.h"
#include "cuda/common/launch.cuh"
#include "cuda/triangular/gather.cuh"

namespace batchlin::cuda {
namespace {

// Three blocks share a multiprocessor, and fill each other's waits. Their slabs are shallow enough
// for that.
template <class T, bool TensorCores>
using SmallTile = TileShape<T, kSmallTile, TensorCores, 128 / sizeof(T)>;
constexpr int kBlocksPerMultiprocessor = 3;

template <class Shape>
constexpr int kStageBytes = StageRing<Shape>::kStageElements * sizeof(typename Shape::Element);

template <class Shape>
int stagesThatFit(const DeviceFacts& facts) {
  constexpr int kStaticBytes = 1024;
  return (facts.sharedMemoryPerBlock / kBlocksPerMultiprocessor - kStaticBytes) /
         kStageBytes<Shape>;
}

template <class Shape, class T>
__device__ __forceinline__ void zeroTile(T* tile, int n, int rows, int columns) {
  const int column = threadIdx.x % Shape::kOrder;
#pragma unroll 4
  for (int row = threadIdx.x / Shape::kOrder; row < rows && column < columns;
       row += Shape::kThreads / Shape::kOrder) {
    __stcs(tile + int64_t{row} * n + column, T{0});
  }
}

template <class Shape, bool Upper, class T>
__device__ __forceinline__ void makeTile(const WideJob<T>& job, int64_t matrix, TileIndex at,
                                         int strip, StageRing<Shape>& ring) {
  const BatchOf<T> one = job.batch.slice(matrix, 1);
  const int n = one.n;
  const Tiling<T, Shape::kOrder> factor{one.factor, Upper ? 1 : n, Upper ? n : 1, n, n};
  const Window<T> target = factor.tile(at.row, at.column);
  Window<T> source = target;
  if (!job.readsFactor(matrix)) source.data = const_cast<T*>(one.a) + (target.data - one.factor);

  int* const flags = job.progress + matrix * job.tiles;
  Progress progress(flags + at.row, flags + at.column, at.column);
  const bool exists = strip * kMmaRows < target.rows;
  const TileUpdate<Shape, !Upper, !Upper> update{{factor.tile(at.row, 0), n},
                                                 {factor.tile(at.column, 0), n},
                                                 ring,
                                                 strip,
                                                 exists ? 2 * strip + 2 : 0,
                                                 0};
  auto& triangle = *reinterpret_cast<Triangle<Shape>*>(ring.stages);
  typename Shape::Sums sums;
  if (at.row == at.column) {
    update.template gather<true>(sums, source, target, job.first, at.column, progress);
    factorDiagonalTile(sums[0], strip, triangle, target, [&](int row) {
      if (laneId() == 0) atomicMax(job.verdicts.failure + matrix, n - at.row * Shape::kOrder - row);
    });
    return publish(flags + at.row, at.column + 1);
  }

  update.template gather<false>(sums, source, target, job.first, at.column, progress);
  const Window<T> mirror = factor.tile(at.column, at.row);
  zeroTile<Shape>(mirror.data, n, Upper ? mirror.columns : mirror.rows,
                  Upper ? mirror.rows : mirror.columns);
  Progress(flags + at.column, flags + at.column, at.column).await(at.column + 1);
  triangle.fetch(factor.tile(at.column, at.column));
  awaitCopies();
  __syncthreads();
  if (exists) triangle.solve(sums, target, strip);
  publish(flags + at.row, at.column + 1);
}

template <class Shape, bool Upper>
__global__ void __launch_bounds__(Shape::kThreads, kBlocksPerMultiprocessor)
    choleskyWide(const __grid_constant__ WideJob<typename Shape::Element> job, int stages) {
  extern __shared__ __align__(128) std::byte memory[];
  const int strip = warpId();
  TileOrder order = job.order();
  StageRing<Shape> ring(heldInRegister(reinterpret_cast<typename Shape::Element*>(memory)), stages);
  awaitEarlierKernels();
  for (int64_t ticket; (ticket = draw(job.tickets)) < job.tickets.end;) {
    if (job.blockPerMatrix) order = job.order();
    const int first = static_cast<int>(ticket / job.batch.count);
    const int end = job.blockPerMatrix ? order.size() : first + 1;
#pragma unroll 1
    for (int index = first; index < end; ++index) {
      makeTile<Shape, Upper>(job, ticket % job.batch.count, job.placed(order.at(index)), strip,
                             ring);
    }
  }
}

template <class Shape, class T>
void launchWith(const Context& context, const WideJob<T>& job) {
  static_assert(sizeof(Triangle<Shape>) <= 2 * kStageBytes<Shape>);
  const int stages = std::clamp(stagesThatFit<Shape>(context.facts), 2, kMostStages);
  const int64_t places = context.facts.multiprocessors * kBlocksPerMultiprocessor;
  const LaunchShape shape{std::min(job.tasks(), places), Shape::kThreads,
                          static_cast<size_t>(stages) * kStageBytes<Shape>};
  withFlag(job.batch.upper,
           [&]<bool Upper>() { launch<choleskyWide<Shape, Upper>>(context, shape, job, stages); });
}

}  // namespace

void launchSmallTiles(const Context& context, const WideJob<float>& job, bool) {
  launchWith<SmallTile<float, false>>(context, job);
}

void launchSmallTiles(const Context& context, const WideJob<double>& job, bool tensorCores) {
  withFlag(tensorCores,
           [&]<bool TensorCores>() { launchWith<SmallTile<double, TensorCores>>(context, job); });
}

}  // namespace batchlin::cuda
