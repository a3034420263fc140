// The middle of a compact-WY update, by substitution: a thread to a column.
//
// Reflector i takes tau[i] (its product with the column, less its products with the reflectors that
// act before it, each times that one's weight) of itself from the column. No T is formed, and a tau
// of 0 needs no care.
#include "cuda/common/launch.cuh"
#include "cuda/qr/numerics.cuh"
#include "cuda/qr/steps.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 128;
// The weights that a thread holds at once, and the earlier ones that it fetches together.
constexpr int kHeld = kPanelStep, kFetched = 16;

template <class T>
__global__ void __launch_bounds__(kThreads) weightsKernel(WeightsStep<T> step, int shares) {
  __shared__ __align__(16) T gram[kWidestPanel][kHeld];
  __shared__ T tau[kHeld];
  awaitEarlierKernels();
  const int item = blockIdx.x / shares, width = step.width;
  const int64_t column = int64_t{blockIdx.x % shares} * kThreads + threadIdx.x;
  // The reflector that acts in this turn.
  const auto at = [&](int turn) { return step.transposed ? turn : width - 1 - turn; };
  const T* const products = step.gram.at + item * step.gram.member;
  T* const sums = step.sums.at + item * step.sums.member + column;
  const bool works = column < step.columns;

  for (int first = 0; first < width; first += kHeld) {
    __syncthreads();
    const int own = first + laneId();
    for (int earlier = threadIdx.x / kHeld; earlier < first + kHeld; earlier += kThreads / kHeld) {
      const bool exists = earlier < own && own < width;
      copyAsyncOrZero(&gram[earlier][laneId()],
                      products + (exists ? at(earlier) * step.gram.row + at(own) : 0), exists);
    }
    if (threadIdx.x < kHeld) {
      tau[laneId()] = own < width ? fabs(step.tau[item * step.tauMember + at(own)]) : T{0};
    }
    T y[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      y[i] = works && first + i < width ? sums[at(first + i) * step.sums.row] : T{0};
    }
    awaitCopies();
    __syncthreads();
    if (!works) continue;

#pragma unroll 1
    for (int from = 0; from < first; from += kFetched) {
      T known[kFetched];
#pragma unroll
      for (int t = 0; t < kFetched; ++t) known[t] = sums[at(from + t) * step.sums.row];
#pragma unroll
      for (int t = 0; t < kFetched; ++t) {
#pragma unroll
        for (int i = 0; i < kHeld; ++i) y[i] = fma(-gram[from + t][i], known[t], y[i]);
      }
    }
#pragma unroll
    for (int t = 0; t < kHeld; ++t) {
      y[t] *= tau[t];
      if (first + t < width) sums[at(first + t) * step.sums.row] = y[t];
#pragma unroll
      for (int i = t + 1; i < kHeld; ++i) y[i] = fma(-gram[first + t][i], y[t], y[i]);
    }
  }
}

}  // namespace

template <class T>
void solveWeights(const Context& context, const WeightsStep<T>& step) {
  const int64_t shares = ceilDiv(step.columns, kThreads);
  launch<weightsKernel<T>>(context, {step.items * shares, kThreads}, step,
                           static_cast<int>(shares));
}

template void solveWeights<float>(const Context&, const WeightsStep<float>&);
template void solveWeights<double>(const Context&, const WeightsStep<double>&);

}  // namespace batchlin::cuda
