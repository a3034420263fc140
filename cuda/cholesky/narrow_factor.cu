#include "cuda/cholesky/narrow_factor.h"

#include <algorithm>

#include "cuda/cholesky/cholesky.h"
#include "cuda/cholesky/numerics.cuh"
#include "cuda/common/launch.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
// The root of the least scaled pivot that float32 can tell from its own rounding.
constexpr float kLeastDiagonal = 0x1p-10f;

__device__ int64_t threadIndex() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }

// Lines are the rows of all matrices, as they lie in memory.
template <class T>
__global__ void __launch_bounds__(kThreads) findScales(BatchOf<T> batch, double* scales) {
  awaitEarlierKernels();
  const int64_t line = threadIndex();
  if (line >= batch.count * batch.n) return;
  const double diagonal = batch.a[line * batch.n + line % batch.n];
  int exponent = 0;
  if (diagonal > 0 && isfinite(diagonal) && frexp(diagonal, &exponent) == 0.5) --exponent;
  scales[line] = ldexp(1.0, -((exponent + 1) >> 1));
}

// A warp sets line[at] to value(at). Several loads are under way before the first store.
template <class T, class Value>
__device__ void fillLine(T* line, int begin, int end, Value value) {
  constexpr int kAtOnce = 4;
  for (int first = begin + laneId(); first < end; first += kAtOnce * kWarpSize) {
    T values[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) values[i] = value(min(first + i * kWarpSize, end - 1));
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i * kWarpSize < end) line[first + i * kWarpSize] = values[i];
    }
  }
}

// A warp to each line.
template <class T>
__global__ void __launch_bounds__(kThreads)
    narrow(BatchOf<T> batch, const double* scales, float* to) {
  awaitEarlierKernels();
  const int64_t line = threadIndex() / kWarpSize;
  if (line >= batch.count * batch.n) return;
  const int row = line % batch.n;
  const T* const from = batch.a + line * batch.n;
  const double own = scales[line];
  fillLine(to + line * batch.n, batch.triangleBegin(row), batch.triangleEnd(row),
           [&](int at) { return from[at] * own * scales[line - row + at]; });
}

template <class T>
__global__ void __launch_bounds__(kThreads) judgePivots(BatchOf<T> batch, const float* factors) {
  awaitEarlierKernels();
  const int64_t line = threadIndex();
  if (line >= batch.count * batch.n) return;
  if (factors[line * batch.n + line % batch.n] <= kLeastDiagonal) batch.info[line / batch.n] = 1;
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    widenLines(BatchOf<T> batch, const double* scales, const float* from) {
  awaitEarlierKernels();
  const int64_t line = threadIndex() / kWarpSize;
  if (line >= batch.count * batch.n || batch.info[line / batch.n] != 0) return;
  const int64_t firstLine = line - line % batch.n;
  fillLine(batch.factor + line * batch.n, 0, batch.n, [&](int at) {
    const long long scale = __double_as_longlong(scales[batch.upper ? firstLine + at : line]);
    const double reciprocal = __longlong_as_double((2046LL << 52) - scale);
    return from[line * batch.n + at] * reciprocal;
  });
}

template <class T>
LaunchShape forLines(const BatchOf<T>& batch, int threadsEach) {
  return {ceilDiv(batch.count * batch.n * threadsEach, kThreads), kThreads};
}

}  // namespace

template <class T>
NarrowFactor<T>::NarrowFactor(const Context& context, const BatchOf<T>& batch, CholeskyPlan plan,
                              const Watch& watch)
    : context_(context),
      batch_(batch),
      factors_(context.pool, batch.count * batch.elements() * sizeof(float)),
      scales_(context.pool, batch.count * batch.n * sizeof(double)),
      verdicts_(batch.count) {
  launch<findScales<T>>(context, forLines(batch, 1), batch, scales());
  launch<narrow<T>>(context, forLines(batch, kWarpSize), batch, scales(), factors());
  if (plan.precision == Precision::Float32) plan.precision = Precision::Full;
  factorBatch(context, Batch{factors(), factors(), batch.info, batch.count, batch.n, batch.upper},
              plan, watch);
  launch<judgePivots<T>>(context, forLines(batch, 1), batch, factors());
  readBack(context, verdicts_.data(), batch.info, batch.count * sizeof(int32_t));
}

template <class T>
void NarrowFactor<T>::widen() const {
  launch<widenLines<T>>(context_, forLines(batch_, kWarpSize), batch_, scales(), factors());
}

template class NarrowFactor<float>;
template class NarrowFactor<double>;

}  // namespace batchlin::cuda
