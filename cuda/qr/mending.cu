// What is done to the Rs of items once all are written: steps.h says what.
#include "cuda/common/launch.cuh"
#include "cuda/qr/numerics.cuh"
#include "cuda/qr/steps.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;

__device__ __forceinline__ int64_t threadOfGrid() {
  return int64_t{blockIdx.x} * kThreads + threadIdx.x;
}

// A block to an item.
template <class T>
__global__ void __launch_bounds__(kThreads)
    spoilKernel(FactorStep<T> step, const int* spoilt, T* taus, int64_t tauMember) {
  awaitEarlierKernels();
  const int item = blockIdx.x;
  if (spoilt[item] == 0) return;
  for (T* at = step.rOf(item) + threadIdx.x; at < step.rOf(item + 1); at += kThreads) {
    *at = notANumber<T>();
  }
  if (taus && threadIdx.x == 0) taus[item * tauMember] = notANumber<T>();
}

// A thread to a column of an item. Raises its member's exponent, or else brings the column to it.
template <class T>
__global__ void __launch_bounds__(kThreads)
    alignKernel(FactorStep<T> step, int32_t* exponents, bool raises) {
  awaitEarlierKernels();
  const int64_t columns = step.source.columns;
  if (threadOfGrid() >= step.items * columns) return;
  const int item = threadOfGrid() / columns, column = threadOfGrid() % columns;
  int32_t* const common = exponents + step.source.runs.perMember.quotient(item) * columns + column;
  const int own = step.exponentOf(item, column);
  if (raises) {
    atomicMax(common, own);
    return;
  }
  if (own == *common) return;
  const T factor = ldexp(T{1}, own - *common);
  T* const first = step.rOf(item) + column;
  constexpr int kAtOnce = 8;
  for (int64_t top = 0; top < step.rRows && top <= column; top += kAtOnce) {
    T x[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) x[i] = top + i < step.rRows ? first[(top + i) * columns] : 0;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (top + i < step.rRows) first[(top + i) * columns] = x[i] * factor;
    }
  }
}

}  // namespace

template <class T>
void spoil(const Context& context, const FactorStep<T>& step, const int* spoilt, T* taus,
           int64_t tauMember) {
  launch<spoilKernel<T>>(context, {step.items, kThreads}, step, spoilt, taus, tauMember);
}

template <class T>
void alignRuns(const Context& context, const FactorStep<T>& step, int32_t* exponents) {
  constexpr int kByteOfVeryNegative = 0x80;
  const int64_t entries = step.items * step.source.columns;
  const size_t bytes = entries / step.source.runs.perMember.value() * sizeof(int32_t);
  check(cudaMemsetAsync(exponents, kByteOfVeryNegative, bytes, context.stream), "clearing scales");
  for (const bool raises : {true, false}) {
    launch<alignKernel<T>>(context, {ceilDiv(entries, kThreads), kThreads}, step, exponents,
                           raises);
  }
}

template void spoil(const Context&, const FactorStep<float>&, const int*, float*, int64_t);
template void spoil(const Context&, const FactorStep<double>&, const int*, double*, int64_t);
template void alignRuns(const Context&, const FactorStep<float>&, int32_t*);
template void alignRuns(const Context&, const FactorStep<double>&, int32_t*);

}  // namespace batchlin::cuda
