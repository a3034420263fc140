// Householder QR of a panel whose columns are too long for registers: a block to a column, which
// stays in global memory and becomes its reflector.
//
// A block applies the earlier columns' reflectors as they appear. Columns are drawn in order, so no
// wait can hang. Writes the panel's square of R, with the signs of its rows.
#include "cuda/common/launch.cuh"
#include "cuda/qr/tile.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 1024;

// A thread always has the same words of a column, so it reads only what it wrote itself.
template <class T>
class LongColumn {
  static constexpr int kWord = kWordOf<T>;

 public:
  __device__ LongColumn(T* first, int64_t rows)
      : words_(reinterpret_cast<Packet<T>*>(first)), count_(ceilDiv(rows, kWord)) {}

  __device__ void reflect(const T* reflector, T tau) const {
    const auto* const v = reinterpret_cast<const Packet<T>*>(reflector);
    const T weight = tau * sum([&](int64_t word, int e, const Packet<T>& x, T sum) {
                       return fma(Packet<T>(v[word]).at[e], x.at[e], sum);
                     });
    change([&](int64_t word, int e, T x) { return fma(-Packet<T>(v[word]).at[e], weight, x); });
  }

  __device__ T squaresBelow(int row) const {
    return sum([&](int64_t word, int e, const Packet<T>& x, T sum) {
      return word * kWord + e > row ? fma(x.at[e], x.at[e], sum) : sum;
    });
  }

  __device__ void makeReflector(int row, T toUnit) const {
    change([&](int64_t word, int e, T x) {
      return word * kWord + e > row ? x * toUnit : T(word * kWord + e == row);
    });
  }

 private:
  template <class Add>
  __device__ __forceinline__ T sum(Add add) const {
    __shared__ T partials[kThreads / kWarpSize];
    T sums[kWord] = {};
#pragma unroll 4
    for (int64_t word = threadIdx.x; word < count_; word += kThreads) {
      const Packet<T> x = words_[word];
#pragma unroll
      for (int e = 0; e < kWord; ++e) sums[e] = add(word, e, x, sums[e]);
    }
#pragma unroll
    for (int e = 1; e < kWord; ++e) sums[0] += sums[e];
    const T own = overWarp(sums[0]);
    if (laneId() == 0) partials[threadIdx.x / kWarpSize] = own;
    __syncthreads();
    return overWarp(partials[laneId()]);
  }

  // Four words are read before any is written, as the compiler cannot know that they are apart.
  template <class Change>
  __device__ __forceinline__ void change(Change change) const {
    constexpr int kAtOnce = 4;
    for (int64_t first = threadIdx.x; first < count_; first += kAtOnce * kThreads) {
      Packet<T> x[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int64_t word = first + i * kThreads;
        if (word >= count_) continue;
        x[i] = words_[word];
#pragma unroll
        for (int e = 0; e < kWord; ++e) x[i].at[e] = change(word, e, x[i].at[e]);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * kThreads < count_) words_[first + i * kThreads] = x[i];
      }
    }
  }

  __device__ static T overWarp(T x) {
#pragma unroll
    for (int step = 1; step < kWarpSize; step *= 2) x += __shfl_xor_sync(kAllLanes, x, step);
    return x;
  }

  Packet<T>* words_;
  int64_t count_;
};

template <class T>
__global__ void __launch_bounds__(kThreads) longPanelKernel(FactorStep<T> step, unsigned* tickets) {
  __shared__ unsigned ticket;
  awaitEarlierKernels();
  if (threadIdx.x == 0) ticket = countAround(tickets, gridDim.x - 1);
  __syncthreads();
  const int item = ticket / step.count, own = ticket % step.count;
  const Reflectors<T>& reflectors = step.reflectors;
  T* const panel = reflectors.v + item * reflectors.member;
  T* const tau = reflectors.tau + item * reflectors.tauMember;
  int* const ready = step.flags.ready + item * step.flags.member;
  T* const first = panel + own * reflectors.pitch;
  const LongColumn<T> column(first, step.source.runs.rows);

  for (int k = 0; k < own; ++k) {
    if (threadIdx.x == 0) {
      while (loadAcquire(ready + k) == 0) {
      }
    }
    __syncthreads();
    column.reflect(panel + k * reflectors.pitch, fabs(tau[k]));
  }
  __syncthreads();
  const int row = threadIdx.x;
  const T pivot = first[own], above = row < own ? first[row] : T{0};
  const auto reflection = Reflection<T>::of(pivot, column.squaresBelow(own));
  column.makeReflector(own, reflection.toUnit());
  if (threadIdx.x == 0) tau[own] = reflection.signedTau();
  __syncthreads();
  if (threadIdx.x == 0) storeRelease(ready + own, 1);

  if (row >= step.count) return;
  const T x = row == own                          ? fabs(reflection.beta)
              : row < own && hasSignBit(tau[row]) ? 0 - above
                                                  : above;
  step.r.at[item * step.r.member + row * step.r.row + own] = x;
}

}  // namespace

template <class T>
void factorLongPanel(const Context& context, const FactorStep<T>& step) {
  launch<longPanelKernel<T>>(context, {int64_t{step.items} * step.count, kThreads}, step,
                             context.counters);
}

template void factorLongPanel<float>(const Context&, const FactorStep<float>&);
template void factorLongPanel<double>(const Context&, const FactorStep<double>&);

}  // namespace batchlin::cuda
