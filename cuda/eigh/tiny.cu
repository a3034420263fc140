// eigh for n <= 8: cyclic Jacobi, a thread to a matrix, all in registers.
//
// Matrices pass through shared memory, so that global memory sees whole lines. An entry is left
// alone once it is negligible beside its two diagonal entries, which keeps small eigenvalues of
// graded matrices accurate.
#include "cuda/common/divisor.h"
#include "cuda/common/launch.cuh"
#include "cuda/eigh/numbers.cuh"
#include "cuda/eigh/routes.h"

namespace batchlin::cuda::eigen {
namespace {

constexpr int kThreads = 64;
constexpr int kMostSweeps = 30;

// A matrix padded with zeros to order N. Only the upper triangle of `a` is kept.
template <class T, int N>
struct Jacobi {
  T a[N][N], v[N][N];

  __device__ T& at(int i, int j) { return i < j ? a[i][j] : a[j][i]; }

  __device__ bool matters(int p, int q) const {
    constexpr T kShare = kRoundoff<T> * kRoundoff<T>;
    return a[p][q] * a[p][q] > fma(kShare, fabs(a[p][p] * a[q][q]), kShare * kShare);
  }

  __device__ void rotate(int p, int q, bool vectors) {
    const T off = a[p][q], half = (a[q][q] - a[p][p]) / 2, squares = fma(half, half, off * off);
    const T tangent = off * reciprocal(half + copysign(squares * inverseRoot(squares), half));
    const T c = inverseRoot(fma(tangent, tangent, T{1})), s = tangent * c;
    const auto turn = [&](T& x, T& y) {
      const T first = x;
      x = fma(c, first, -s * y), y = fma(c, y, s * first);
    };
    a[p][p] = fma(-tangent, off, a[p][p]), a[q][q] = fma(tangent, off, a[q][q]), a[p][q] = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i != p && i != q) turn(at(i, p), at(i, q));
    }
    if (!vectors) return;
#pragma unroll
    for (int i = 0; i < N; ++i) turn(v[i][p], v[i][q]);
  }

  __device__ bool converge(bool vectors) {
#pragma unroll 1
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      bool moved = false;
#pragma unroll
      for (int pair = 0; pair < N * N; ++pair) {
        const int p = pair / N, q = pair % N;
        if (p < q && matters(p, q)) rotate(p, q, vectors), moved = true;
      }
      if (!moved) return true;
    }
    return false;
  }

  __device__ Scale<T> load(const T* from, int n, bool upper) {
    T largest = 0;
#pragma unroll
    for (int entry = 0; entry < N * N; ++entry) {
      const int i = entry / N, j = entry % N;
      v[i][j] = i == j;
      a[i][j] = i <= j && j < n ? from[upper ? i * n + j : j * n + i] : 0;
      largest = fmax(largest, sizeOf(a[i][j]));
    }
    const Scale<T> scale(largest);
#pragma unroll
    for (int entry = 0; entry < N * N; ++entry) {
      a[entry / N][entry % N] = scale.apply(a[entry / N][entry % N]);
    }
    return scale;
  }

  // Column j, of norm 1 and with its largest entry positive, to every n-th place.
  __device__ void storeVector(int j, T* to, int n, bool finite) {
    T squares = 0, largest = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) squares = fma(v[i][j], v[i][j], squares);
    const T factor = inverseRoot(squares);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      v[i][j] *= factor;
      if (fabs(v[i][j]) > fabs(largest)) largest = v[i][j];
    }
    const T sign = finite ? copysign(T{1}, largest) : T{quietNaN()};
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < n) to[i * n] = fma(v[i][j], sign, T{0});
    }
  }

  __device__ void store(T* vectors, T* values, int n, const Scale<T>& scale) {
#pragma unroll
    for (int j = 0; j < N; ++j) {
      if (j >= n) break;
      int rank = 0;
#pragma unroll
      for (int i = 0; i < N; ++i) rank += i < n && (i < j ? a[i][i] <= a[j][j] : a[i][i] < a[j][j]);
      values[rank] = scale.undo(a[j][j]);
      if (vectors) storeVector(j, vectors + rank, n, scale.finite());
    }
  }
};

// A thread's matrix and then its values. An odd pitch keeps threads in different banks.
__host__ __device__ int pitchFor(int n) { return (n * n + n) | 1; }

template <class T, int N>
__global__ void __launch_bounds__(kThreads)
    jacobiKernel(const EighJob<T> job, const Divisor order, const Divisor area) {
  extern __shared__ uint4 shared[];
  T* const staged = reinterpret_cast<T*>(shared);
  const int n = job.n, pitch = pitchFor(n);
  const int64_t first = int64_t{blockIdx.x} * kThreads;
  const int count = job.batch - first < kThreads ? job.batch - first : kThreads;
  const auto place = [&](const Divisor& size, int index) {
    const auto [member, rest] = size.divide(index);
    return staged + member * pitch + rest;
  };
  awaitEarlierKernels();
  for (int i = threadIdx.x; i < count * n * n; i += kThreads) {
    copyAsyncOne(place(area, i), job.a + first * n * n + i);
  }
  awaitCopies();
  __syncthreads();
  if (threadIdx.x < count) {
    T* const own = staged + threadIdx.x * pitch;
    Jacobi<T, N> jacobi;
    const Scale<T> scale = jacobi.load(own, n, job.upper);
    if (!jacobi.converge(job.vectors != nullptr)) *job.fault = 1;
    jacobi.store(job.vectors ? own : nullptr, own + n * n, n, scale);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < count * n; i += kThreads) {
    job.values[first * n + i] = place(order, i)[n * n];
  }
  if (!job.vectors) return;
  for (int i = threadIdx.x; i < count * n * n; i += kThreads) {
    job.vectors[first * n * n + i] = *place(area, i);
  }
}

template <class T, int N>
void rotateAll(const Context& context, const EighJob<T>& job) {
  launch<jacobiKernel<T, N>>(
      context, {ceilDiv(job.batch, kThreads), kThreads, kThreads * pitchFor(job.n) * sizeof(T)},
      job, Divisor(job.n), Divisor(job.n * job.n));
}

}  // namespace

template <class T>
void solveInThreads(const Context& context, const EighJob<T>& job) {
  if (job.n <= 3) return rotateAll<T, 3>(context, job);
  if (job.n <= 4) return rotateAll<T, 4>(context, job);
  if (job.n <= 6) return rotateAll<T, 6>(context, job);
  rotateAll<T, kMostInThread>(context, job);
}

template void solveInThreads(const Context&, const EighJob<float>&);
template void solveInThreads(const Context&, const EighJob<double>&);

}  // namespace batchlin::cuda::eigen
