// Finds the first element below a diagonal that differs from its mirror image.
//
// Reads a[batch][n][n] once; writes the lowest offending flat index, or -1, to *first. Pairs are
// judged in float64. The result is a minimum, so it does not depend on the order of the blocks.
#include <algorithm>
#include <cstdint>

#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/runtime/plan_check.h"
#include "cuda/symmetry/symmetry.h"

namespace batchlin::cuda {
namespace {

using Index = unsigned long long;  // As atomicMin spells it. Its largest value reads as -1.
constexpr Index kNone = ~Index{0};

constexpr int kSide = kWarpSize;  // Of a tile.
constexpr int kThreads = 256;
constexpr int kRowsPerPass = kThreads / kSide;
constexpr int kBlocksPerMultiprocessor = 16;
constexpr int kLargestTiny = 16;  // Up to here a tile would be at least three quarters empty.
constexpr int kRunElements = 2048;

template <class T>
__device__ double rootOfDiagonal(const T* matrix, int64_t n, int64_t i) {
  return sqrt(fabs(static_cast<double>(matrix[i * (n + 1)])));
}

// For two values that do not compare equal.
__device__ bool tooFarApart(double x, double y, double allowed) {
  if (isfinite(x) && isfinite(y)) return fabs(x - y) > allowed;
  return !(isnan(x) && isnan(y));
}

// One atomic for each warp that found something.
__device__ void publish(Index lowest, Index* first) {
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    lowest = min(lowest, __shfl_xor_sync(kAllLanes, lowest, distance));
  }
  if (laneId() == 0 && lowest != kNone) atomicMin(first, lowest);
}

// A block takes runs of whole matrices, a thread an element. Mirror images lie in cache lines that
// the block reads anyway.
template <class T>
__global__ void __launch_bounds__(kThreads) scanTiny(const T* a, int64_t elements, unsigned n,
                                                     unsigned run, double tolerance, Index* first) {
  awaitEarlierKernels();
  Index lowest = kNone;
  for (int64_t start = int64_t{blockIdx.x} * run; start < elements;
       start += int64_t{gridDim.x} * run) {
    for (unsigned e = threadIdx.x; e < run && start + e < elements; e += kThreads) {
      const unsigned i = e / n % n;
      const unsigned j = e % n;
      if (j >= i) continue;
      const T* matrix = a + start + (e - i * n - j);
      const T x = matrix[i * n + j];
      const T y = matrix[j * n + i];
      if (x != y &&
          tooFarApart(x, y,
                      tolerance * rootOfDiagonal(matrix, n, i) * rootOfDiagonal(matrix, n, j))) {
        lowest = min(lowest, static_cast<Index>(start + e));
      }
    }
  }
  publish(lowest, first);
}

// The row of a lower triangle that holds its element number `position`.
__device__ int64_t rowOf(int64_t position) {
  auto row = static_cast<int64_t>(sqrtf(2.0f * static_cast<float>(position)));
  while (triangular(row) > position) --row;
  while (triangular(row + 1) <= position) ++row;
  return row;
}

// A block takes tiles on and below the diagonal, and turns their mirror images in shared memory so
// that both are read along rows.
template <class T>
__global__ void __launch_bounds__(kThreads)
    scanTiles(const T* a, int64_t batch, int64_t n, int64_t tilesPerMatrix, double tolerance,
              Index* first) {
  __shared__ T mirror[kSide][kSide + 1];  // The odd row length spreads a column over all banks.
  __shared__ double rowRoots[kSide];
  __shared__ double columnRoots[kSide];
  const int lane = threadIdx.x % kSide;
  const int warp = threadIdx.x / kSide;

  awaitEarlierKernels();
  Index lowest = kNone;
  for (int64_t tile = blockIdx.x; tile < batch * tilesPerMatrix; tile += gridDim.x) {
    const int64_t start = tile / tilesPerMatrix * n * n;
    const int64_t position = tile % tilesPerMatrix;
    const int64_t tileRow = rowOf(position);
    const int64_t top = tileRow * kSide;
    const int64_t left = (position - triangular(tileRow)) * kSide;
    const T* matrix = a + start;

    for (int r = warp; r < kSide; r += kRowsPerPass) {
      if (left + r < top + lane && top + lane < n) {
        mirror[r][lane] = matrix[(left + r) * n + top + lane];
      }
    }
    if (warp == 0 && top + lane < n) rowRoots[lane] = rootOfDiagonal(matrix, n, top + lane);
    if (warp == 1 && left + lane < n) columnRoots[lane] = rootOfDiagonal(matrix, n, left + lane);
    __syncthreads();

    for (int r = warp; r < kSide; r += kRowsPerPass) {
      const int64_t i = top + r;
      const int64_t j = left + lane;
      if (j >= i || i >= n) continue;
      const T x = matrix[i * n + j];
      const T y = mirror[lane][r];
      if (x != y && tooFarApart(x, y, tolerance * rowRoots[r] * columnRoots[lane])) {
        lowest = min(lowest, static_cast<Index>(start + i * n + j));
      }
    }
    __syncthreads();
  }
  publish(lowest, first);
}

template <class T>
void scan(const Context& context, const SymmetryParams& params) {
  const auto* a = static_cast<const T*>(params.a);
  auto* first = reinterpret_cast<Index*>(params.first);
  const int64_t n = params.n;
  const auto shapeFor = [&](int64_t pieces) {
    const int64_t most = int64_t{context.facts.multiprocessors} * kBlocksPerMultiprocessor;
    return LaunchShape{std::min(pieces, most), kThreads};
  };

  if (n <= kLargestTiny) {
    const int64_t elements = params.batch * n * n;
    const auto run = static_cast<unsigned>(kRunElements / (n * n) * (n * n));
    launch<scanTiny<T>>(context, shapeFor(ceilDiv(elements, run)), a, elements,
                        static_cast<unsigned>(n), run, params.tolerance, first);
  } else {
    const int64_t tilesPerMatrix = triangular(ceilDiv(n, kSide));
    launch<scanTiles<T>>(context, shapeFor(params.batch * tilesPerMatrix), a, params.batch, n,
                         tilesPerMatrix, params.tolerance, first);
  }
}

}  // namespace

void findAsymmetry(const Context& context, const SymmetryParams& params) {
  check(cudaMemsetAsync(params.first, 0xff, sizeof *params.first, context.stream),
        "starting the symmetry check");
  if (params.batch == 0 || params.n < 2) return;
  withFloatType(params.dtype, [&]<class T>() { scan<T>(context, params); });
}

}  // namespace batchlin::cuda
