// A X = B for small n in one kernel: Cholesky's warp route, whose factor never leaves the
// registers.
//
// Reads one triangle of a[batch][n][n] and b; writes x and info[batch].
#include "cuda/cholesky/warp_rows.cuh"
#include "cuda/solve/routes.h"

namespace batchlin::cuda {
namespace {

template <class Size>
__global__ void __launch_bounds__(Size::kWarps* kWarpSize)
    factorAndSolve(SpdSystems<typename Size::Element> systems) {
  using T = typename Size::Element;
  const WarpRun<Size> own(systems.batch);
  if (own.run.count <= 0) return;
  const int matrix = laneId() / Size::kLanes, n = own.run.n;
  const auto system = systems.slice(own.first + matrix, 1);
  const auto exists = [&](int slot) { return matrix < own.run.count && Size::rowOf(slot) < n; };
  T x[Size::kRows];
  const auto fetch = [&](int64_t column) {
#pragma unroll
    for (int slot = 0; slot < Size::kRows; ++slot) {
      x[slot] = exists(slot) ? system.b[Size::rowOf(slot) * system.k + column] : 0;
    }
  };

  awaitEarlierKernels();
  fetch(0);
  startCopyIn<Size>(own.shared, own.run, own.padded);
  awaitCopies();
  const auto staged = own.staged(matrix);
  const RowScaling<Size> scaling(staged);
  Rows<Size> rows(staged);
  const int info = rows.factor(n, own.shared);
  if (Size::rowOf(0) == 0 && exists(0)) *system.batch.info = info;
#pragma unroll 1
  for (int64_t column = 0; column < system.k; ++column) {
    if (column > 0) fetch(column);
#pragma unroll
    for (int slot = 0; slot < Size::kRows; ++slot) x[slot] *= scaling.scale(slot);
    rows.solve(x, n);
#pragma unroll
    for (int slot = 0; slot < Size::kRows; ++slot) {
      const T solved = info == 0 ? x[slot] * scaling.scale(slot) : quietNaN();
      if (exists(slot)) system.x[Size::rowOf(slot) * system.k + column] = solved;
    }
  }
}

template <class... Sizes, class T>
void solveInSmallestFit(const Context& context, const SpdSystems<T>& systems) {
  launchSmallestFit<Sizes...>(systems.batch, [&]<class Size>(const LaunchShape& shape) {
    launch<factorAndSolve<Size>>(context, shape, systems);
  });
}

template <int N, int Lanes>
using Single = SizeClass<float, N, Lanes>;
template <int N, int Lanes>
using Double = SizeClass<double, N, Lanes>;

}  // namespace

void solveFused(const Context& context, const SpdSystems<float>& systems) {
  solveInSmallestFit<Single<4, 1>, Single<6, 1>, Single<8, 1>, Single<16, 4>, Single<24, 8>,
                     Single<32, 8>, Single<40, 16>>(context, systems);
}

void solveFused(const Context& context, const SpdSystems<double>& systems) {
  solveInSmallestFit<Double<4, 1>, Double<8, 2>, Double<16, 8>, Double<32, 16>>(context, systems);
}

}  // namespace batchlin::cuda
