// eigh of the smallest matrices: Householder's reduction and then QL with Wilkinson's shift, a
// thread to a matrix, all in registers.
//
// Matrices pass through shared memory, so that global memory sees whole lines.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/eigh/numbers.cuh"
#include "cuda/eigh/routes.h"

namespace batchlin::cuda::eigen {

template <class T, int N>
class TinyEigh {
 public:
  // `matrix` is then free for the vectors.
  __device__ __forceinline__ TinyEigh(const T* matrix, bool upper)
      : scale_(load(matrix, upper ? N : 1, upper ? 1 : N)) {}

  // Says whether it converged.
  __device__ __forceinline__ bool solve(bool vectors) {
    reduce();
    if (vectors) multiplyReflectors();
    bool converged = true;
#pragma unroll
    for (int top = 0; top < N - 1; ++top) {
      int steps = 0;
#pragma unroll 1
      for (; isJoined(top) && steps < kMostSteps; ++steps) step(top, vectors);
      converged &= steps < kMostSteps;
    }
    return converged;
  }

  __device__ __forceinline__ void store(T* values, T* vectors) const {
#pragma unroll
    for (int j = 0; j < N; ++j) {
      int rank = 0;
#pragma unroll
      for (int i = 0; i < N; ++i) rank += i < j ? d_[i] <= d_[j] : d_[i] < d_[j];
      values[rank] = scale_.undo(d_[j]);
      if (!vectors) continue;
      T lead = z_[0][j];
#pragma unroll
      for (int i = 1; i < N; ++i) lead = fabs(z_[i][j]) > fabs(lead) ? z_[i][j] : lead;
      const T sign = scale_.finite() ? copysign(T{1}, lead) : T{quietNaN()};
#pragma unroll
      for (int i = 0; i < N; ++i) vectors[i * N + rank] = fma(z_[i][j], sign, T{0});
    }
  }

 private:
  static constexpr int kMostSteps = 60;

  // Calls use(i, j) for from <= i <= j.
  template <class Use>
  __device__ __forceinline__ static void forTriangle(int from, Use use) {
#pragma unroll
    for (int entry = 0; entry < N * N; ++entry) {
      if (from <= entry / N && entry / N <= entry % N) use(entry / N, entry % N);
    }
  }

  template <class Use>
  __device__ __forceinline__ static void forRange(int from, Use use) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i >= from) use(i);
    }
  }

  __device__ __forceinline__ Scale<T> load(const T* matrix, int down, int across) {
    T largest = 0;
    forTriangle(0, [&](int i, int j) {
      a_[i][j] = matrix[i * down + j * across];
      largest = fmax(largest, sizeOf(a_[i][j]));
    });
    const Scale<T> scale(largest);
    forTriangle(0, [&](int i, int j) { a_[i][j] = scale.apply(a_[i][j]); });
    return scale;
  }

  // Row k of the triangle becomes tau and then reflector k.
  __device__ __forceinline__ void reduce() {
#pragma unroll
    for (int k = 0; k < N; ++k) {
      T(&v)[N] = a_[k];
      d_[k] = v[k];
      if (k + 2 == N) e_[k] = v[N - 1];
      if (k + 2 >= N) continue;
      T squares = 0, form = 0, w[N] = {};
      forRange(k + 2, [&](int i) { squares = fma(v[i], v[i], squares); });
      const auto h = Householder<T>::of(v[k + 1], squares);
      e_[k] = h.beta, v[k] = h.tau, v[k + 1] = 1;
      forRange(k + 2, [&](int i) { v[i] *= h.scale; });
      forTriangle(k + 1, [&](int i, int j) {
        w[i] = fma(a_[i][j], v[j], w[i]);
        if (j > i) w[j] = fma(a_[i][j], v[i], w[j]);
      });
      forRange(k + 1, [&](int i) { form = fma(w[i] *= h.tau, v[i], form); });
      forRange(k + 1, [&](int i) { w[i] = fma(-h.tau / 2 * form, v[i], w[i]); });
      forTriangle(k + 1,
                  [&](int i, int j) { a_[i][j] = fma(-v[i], w[j], fma(-w[i], v[j], a_[i][j])); });
    }
  }

  __device__ __forceinline__ void multiplyReflectors() {
    forTriangle(0, [&](int i, int j) { z_[i][j] = z_[j][i] = i == j; });
#pragma unroll
    for (int k = N - 3; k >= 0; --k) {
      const T(&v)[N] = a_[k];
      forRange(k + 1, [&](int j) {
        T sum = j == k + 1;
        if (j > k + 1) forRange(k + 2, [&](int i) { sum = fma(v[i], z_[i][j], sum); });
        forRange(k + 1, [&](int i) { z_[i][j] = fma(-v[k] * sum, v[i], z_[i][j]); });
      });
    }
  }

  __device__ __forceinline__ bool isJoined(int i) const {
    return fabs(e_[i]) > kRoundoff<T> * (fabs(d_[i]) + fabs(d_[i + 1]) + kRoundoff<T>);
  }

  // The shift is explicit, so a step runs through any zeros beside the diagonal, and the threads of
  // a warp need not each look for their own.
  __device__ __forceinline__ void step(int top, bool vectors) {
    const T half = (d_[top + 1] - d_[top]) / 2, joint = e_[top] * e_[top];
    const T spread = fma(half, half, joint);
    const T shift =
        d_[top] - joint * reciprocal(half + copysign(spread * inverseRoot(spread), half));
    T c = 1, s = 0, pivot = d_[N - 1] - shift, turned = pivot;
#pragma unroll
    for (int i = N - 2; i >= 0; --i) {
      if (i < top) continue;
      const T squares = fma(pivot, pivot, e_[i] * e_[i]), rest = c * e_[i], before = turned;
      const bool faint = squares <= kFaintSquare<T>;
      const T inverse = faint ? 0 : inverseRoot(squares);
      e_[i + 1] = s * (squares * inverse);
      c = faint ? 1 : pivot * inverse, s = e_[i] * inverse;
      pivot = fma(c, d_[i] - shift, -s * rest), turned = c * pivot;
      d_[i + 1] = before + (d_[i] - turned);
      if (!vectors) continue;
      forRange(0, [&](int r) {
        const T first = z_[r][i], second = z_[r][i + 1];
        z_[r][i] = fma(c, first, -s * second), z_[r][i + 1] = fma(c, second, s * first);
      });
    }
    e_[top] = s * pivot, d_[top] = shift + turned;
  }

  T a_[N][N], z_[N][N];
  T d_[N], e_[N];  // The diagonal, and the entries beside it.
  const Scale<T> scale_;
};

constexpr int kTinyThreads = 64;

// A block's members in shared memory. An odd pitch keeps threads in different banks.
template <class T, int Size>
struct Staged {
  T members[kTinyThreads][Size | 1];

  // Calls use(place in the block's part of the array, entry).
  template <class Use>
  __device__ __forceinline__ void forEach(int count, Use use) {
#pragma unroll
    for (int turn = 0; turn < Size; ++turn) {
      const unsigned at = turn * kTinyThreads + threadIdx.x;
      if (at < count * Size) use(at, (&members[0][0])[Size % 2 ? at : at + at / Size]);
    }
  }
};

template <class T, int N>
__global__ void __launch_bounds__(kTinyThreads) tinyEighKernel(const EighJob<T> job) {
  __shared__ Staged<T, N * N> matrices;
  __shared__ Staged<T, N> values;
  const int64_t first = int64_t{blockIdx.x} * kTinyThreads;
  const int count = job.batch - first < kTinyThreads ? job.batch - first : kTinyThreads;
  awaitEarlierKernels();
  matrices.forEach(count, [&](unsigned at, T& x) { copyAsyncOne(&x, job.a + first * N * N + at); });
  awaitCopies();
  __syncthreads();
  if (threadIdx.x < count) {
    T* const own = matrices.members[threadIdx.x];
    TinyEigh<T, N> problem(own, job.upper);
    if (!problem.solve(job.vectors != nullptr)) *job.fault = 1;
    problem.store(values.members[threadIdx.x], job.vectors ? own : nullptr);
  }
  __syncthreads();
  values.forEach(count, [&](unsigned at, T x) { job.values[first * N + at] = x; });
  if (!job.vectors) return;
  matrices.forEach(count, [&](unsigned at, T x) { job.vectors[first * N * N + at] = x; });
}

template <class T, int N = kMostInThread<T>>
void solveTiny(const Context& context, const EighJob<T>& job) {
  if constexpr (N > 1) {
    if (job.n < N) return solveTiny<T, N - 1>(context, job);
  }
  launch<tinyEighKernel<T, N>>(context, {ceilDiv(job.batch, kTinyThreads), kTinyThreads}, job);
}

}  // namespace batchlin::cuda::eigen
