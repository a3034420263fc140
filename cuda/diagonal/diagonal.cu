// Measures the diagonals of a batch, and gathers and scatters its matrices.
//
// A team of threads takes a line of n elements: a diagonal, or a row. Its width depends on n alone,
// and so does the order of a sum.
#include "cuda/diagonal/diagonal.h"

#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kElementsPerThread = 4;

// A power of two, so that teams fill a block.
int teamWidth(int64_t n) {
  int width = 1;
  while (width < kThreads && width * kElementsPerThread < n) width *= 2;
  return width;
}

__device__ __forceinline__ int64_t lineOfTeam(int width) {
  return int64_t{blockIdx.x} * (kThreads / width) + threadIdx.x / width;
}

template <class T>
__global__ void __launch_bounds__(kThreads) measure(const DiagonalParams params, int width) {
  __shared__ double sums[kThreads];
  awaitEarlierKernels();
  const int64_t matrix = lineOfTeam(width);
  const int member = threadIdx.x % width;
  double sum = 0;
  for (int64_t i = member; matrix < params.batch && i < params.n; i += width) {
    const double value =
        static_cast<const T*>(params.a)[matrix * params.matrixStride() + i * params.step()];
    sum += params.measure == DiagonalMeasure::Mean ? value / params.n : 2 * log(value);
  }
  for (int half = width / 2; half > 0; half /= 2) {
    if (member >= half && member < 2 * half) sums[threadIdx.x] = sum;
    __syncthreads();
    if (member < half) sum += sums[threadIdx.x + half];
  }
  if (member == 0 && matrix < params.batch) params.results[matrix] = sum;
}

template <class T>
__global__ void __launch_bounds__(kThreads) pick(const PickParams params, int width) {
  awaitEarlierKernels();
  const int64_t n = params.n, row = lineOfTeam(width);
  if (row >= params.count * n) return;
  const Pick chosen = params.picks[row / n];
  const int64_t i = row % n, picked = chosen.matrix * n + i;
  const T* const from = static_cast<const T*>(params.from) + (params.scatter ? row : picked) * n;
  T* const to = static_cast<T*>(params.to) + (params.scatter ? picked : row) * n;
  for (int64_t j = threadIdx.x % width; j < n; j += width) {
    to[j] = j == i && !params.scatter ? from[j] + static_cast<T>(chosen.shift) : from[j];
  }
}

template <auto Narrow, auto Wide, class Params>
void launchTeams(const Context& context, const Params& params, int64_t lines) {
  const int width = teamWidth(params.n);
  const LaunchShape shape{ceilDiv(lines, kThreads / width), kThreads};
  if (params.dtype == Dtype::Float32) return launch<Narrow>(context, shape, params, width);
  launch<Wide>(context, shape, params, width);
}

}  // namespace

void measureDiagonals(const Context& context, const DiagonalParams& params) {
  launchTeams<measure<float>, measure<double>>(context, params, params.batch);
}

void pickMatrices(const Context& context, const PickParams& params) {
  launchTeams<pick<float>, pick<double>>(context, params, params.count * params.n);
}

}  // namespace batchlin::cuda
