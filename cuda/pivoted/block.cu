// Pivoted Cholesky with a thread block to each matrix, whose factor fits shared memory.
//
// A thread takes a row, and a step has one barrier. Only the pivots' columns of the matrix are
// fetched, each while its dot products run. Bound by the traffic of shared memory.
#include "cuda/common/launch.cuh"
#include "cuda/pivoted/pivot.cuh"
#include "cuda/pivoted/pivoted.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

template <class T>
struct alignas(16) Word {
  static constexpr int kCount = 16 / sizeof(T);
  T v[kCount];
};

// An odd number of words keeps the loads of consecutive rows free of bank conflicts.
template <class T>
int pitchFor(int steps) {
  return (ceilDiv(steps, Word<T>::kCount) | 1) * Word<T>::kCount;
}

// It reads no further than `count` terms, as the next ones are being written.
template <class T>
__device__ __forceinline__ T dot(const T* x, const T* y, int count) {
  constexpr int kCount = Word<T>::kCount;
  Word<T> sums = {};
  int j = 0;
#pragma unroll 4
  for (; j + kCount <= count; j += kCount) {
    const Word<T> a = *reinterpret_cast<const Word<T>*>(x + j),
                  b = *reinterpret_cast<const Word<T>*>(y + j);
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums.v[i] = fma(a.v[i], b.v[i], sums.v[i]);
  }
  T sum = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    sum += j + i < count ? fma(x[j + i], y[j + i], sums.v[i]) : sums.v[i];
  return sum;
}

template <class T>
class Matrix {
 public:
  __device__ Matrix(const PivotedParams& p, T* shared, int pitch)
      : p_(p),
        n_(p.n),
        pitch_(pitch),
        a_(static_cast<const T*>(p.a) + blockIdx.x * p.n * p.n),
        factor_(shared),
        remaining_(shared + n_ * pitch) {}

  // These two give the best of the thread's own rows.
  __device__ Pivot<T> start() const {
    Pivot<T> best = Pivot<T>::none();
    for (int at = threadIdx.x; at < n_ * pitch_; at += blockDim.x) factor_[at] = 0;
    for (int i = threadIdx.x; i < n_; i += blockDim.x) {
      best.consider({remaining_[i] = firstRemaining(a_[i * (p_.n + 1)]), i});
    }
    if (p_.checkFinite && !areFinite(a_, threadIdx.x, p_.n * p_.n, blockDim.x))
      best.value = kFlawed<T>;
    return best;
  }

  __device__ Pivot<T> formColumn(int k, const Pivot<T>& pivot, T gain) const {
    Pivot<T> best = Pivot<T>::none();
    const T root = sqrt(pivot.value);
    for (int i = threadIdx.x; i < n_; i += blockDim.x) {
      T* const row = factor_ + i * pitch_;
      if (i == pivot.row) row[k] = root, remaining_[i] = kPicked<T>;
      if (remaining_[i] == kPicked<T>) continue;
      const T entry = a_[p_.placeOf<int64_t>(i, pivot.row)];
      const T x = row[k] = fma(entry, gain, -dot(row, factor_ + pivot.row * pitch_, k)) / root;
      best.consider({remaining_[i] = orFlawed(fma(-x, x, remaining_[i])), i});
    }
    return best;
  }

  __device__ void scale(T gain) const {
    for (int i = threadIdx.x; i < n_; i += blockDim.x) remaining_[i] *= gain;
  }

  __device__ void store(int rank, T drop, int32_t* permutation) const {
    T* const out = static_cast<T*>(p_.factor) + blockIdx.x * p_.n * p_.columns;
    // As many lanes to a row as it has columns, up to a warp.
    int lanes = 1;
    while (lanes < kWarpSize && lanes < p_.columns) lanes *= 2;
    for (int i = threadIdx.x / lanes; i < n_; i += blockDim.x / lanes) {
      for (int64_t j = threadIdx.x % lanes; j < p_.columns; j += lanes) {
        out[i * p_.columns + j] = rank < 0   ? quietNaN()
                                  : j < rank ? factor_[i * pitch_ + j] * drop
                                             : 0;
      }
    }
    if (rank < 0) {
      for (int i = threadIdx.x; i < n_; i += blockDim.x) permutation[i] = i;
    } else if (warpId() == 0) {
      listOpenRows(remaining_, n_, permutation + rank);
    }
    if (threadIdx.x == 0) p_.rank[blockIdx.x] = rank;
  }

 private:
  const PivotedParams& p_;
  const int n_, pitch_;
  const T* const a_;
  T *const factor_, *const remaining_;
};

template <class T>
__global__ void __launch_bounds__(1024) blockKernel(const PivotedParams p, T tolerance, int pitch) {
  extern __shared__ uint4 shared[];
  __shared__ Pivot<T> ofWarps[2][kWarpSize];
  awaitEarlierKernels();
  const Matrix<T> matrix(p, reinterpret_cast<T*>(shared), pitch);
  int32_t* const permutation = p.permutation + blockIdx.x * p.n;

  Pivot<T> pivot = matrix.start().bestOfBlock(ofWarps[1]);
  const Scaling<T> scaling = Scaling<T>::of(pivot.value, tolerance);
  matrix.scale(scaling.gain);
  pivot.value *= scaling.gain;
  int k = 0;
  for (; k < p.steps() && pivot.value > scaling.floor && pivot.value < kFlawed<T>; ++k) {
    if (threadIdx.x == 0) permutation[k] = pivot.row;
    pivot = matrix.formColumn(k, pivot, scaling.gain).bestOfBlock(ofWarps[k % 2]);
  }
  __syncthreads();
  matrix.store(pivot.value == kFlawed<T> ? -1 : k, scaling.drop, permutation);
}

}  // namespace

void pivotedBlock(const Context& context, const PivotedParams& p) {
  requirePlan(p.threads > 0 && p.threads % kWarpSize == 0, "a block needs whole warps");
  withFloatType(p.dtype, [&]<class T>() {
    const int pitch = pitchFor<T>(p.steps());
    const size_t bytes = p.n * (pitch + 1) * sizeof(T);
    requirePlan(
        bytes + sizeof(Pivot<T>[2][kWarpSize]) <= size_t(context.facts.sharedMemoryPerBlock),
        "the factor is too large for shared memory");
    launch<blockKernel<T>>(context, {p.batch, p.threads, bytes}, p, static_cast<T>(p.tolerance),
                           pitch);
  });
}

}  // namespace batchlin::cuda
