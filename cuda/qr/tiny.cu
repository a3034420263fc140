// QR of dense matrices of the smallest sides: a thread to a matrix, in registers, with Q in one
// launch.
//
// A matrix is padded with zeros to a square. Bound by memory traffic, so a block's matrices pass
// through shared memory as one run.
#include "cuda/common/launch.cuh"
#include "cuda/common/staged.cuh"
#include "cuda/qr/numerics.cuh"
#include "cuda/qr/steps.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// Blocks start only so fast, so smaller matrices go more to a block.
template <int N>
constexpr int kThreads = 512 / N;

template <class T, int N>
struct TinyMatrix {
  T a[N][N], tau[N], back[N];

  // Calls visit(element, i, j).
  template <class Visit>
  __device__ __forceinline__ void forEach(Visit visit) {
#pragma unroll
    for (int i = 0; i < N * N; ++i) visit(a[i / N][i % N], i / N, i % N);
  }

  __device__ __forceinline__ void scale() {
    unsigned sizes[N] = {}, greatest = 0;
    forEach([&](T& x, int, int j) { sizes[j] = max(sizes[j], magnitudeOf(x)); });
#pragma unroll
    for (int j = 0; j < N; ++j) greatest = max(greatest, sizes[j]);
    T forward[N];
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const ColumnScale<T> scale(ColumnScale<T>(greatest).isFinite() ? sizes[j] : greatest);
      forward[j] = scale.forward(), back[j] = scale.back();
    }
    forEach([&](T& x, int, int j) { x *= forward[j]; });
  }

  __device__ __forceinline__ void reflectLaterColumns(int k) {
#pragma unroll
    for (int j = k + 1; j < N; ++j) {
      T weight = a[k][j];
#pragma unroll
      for (int i = k + 1; i < N; ++i) weight = fma(a[i][k], a[i][j], weight);
      weight *= fabs(tau[k]);
      a[k][j] -= weight;
#pragma unroll
      for (int i = k + 1; i < N; ++i) a[i][j] = fma(-a[i][k], weight, a[i][j]);
    }
  }

  __device__ __forceinline__ void factor() {
#pragma unroll
    for (int k = 0; k < N; ++k) {
      T squares = 0;
#pragma unroll
      for (int i = k + 1; i < N; ++i) squares = fma(a[i][k], a[i][k], squares);
      const auto h = Householder<T>::of(a[k][k], squares);
      tau[k] = signedTau(h), a[k][k] = h.beta;
#pragma unroll
      for (int i = k + 1; i < N; ++i) a[i][k] *= h.scale;
      reflectLaterColumns(k);
    }
  }

  __device__ T signedBy(int k, T x) const { return hasSignBit(tau[k]) ? 0 - x : x; }
  __device__ T r(int i, int j) const { return (i <= j ? signedBy(i, a[i][j]) : T{0}) * back[j]; }

  // In place of the reflectors, the last first. The signs of its columns are still to be applied.
  __device__ __forceinline__ void formQ() {
#pragma unroll
    for (int k = N - 1; k >= 0; --k) {
#pragma unroll
      for (int j = k + 1; j < N; ++j) a[k][j] = 0;
      reflectLaterColumns(k);
      a[k][k] = 1 - fabs(tau[k]);
#pragma unroll
      for (int i = k + 1; i < N; ++i) a[i][k] = fma(-a[i][k], fabs(tau[k]), T{0});
    }
  }
};

struct TinySizes {
  int m, n, rows;
  Divisor a, r, q;
};

template <class T, int N>
__global__ void __launch_bounds__(kThreads<N>) tinyKernel(QrJob<T> job, TinySizes sizes) {
  __shared__ T shared[kThreads<N> * (N * N + 1)];
  awaitEarlierKernels();
  const int matrices = min(job.batch - int64_t{blockIdx.x} * kThreads<N>, int64_t{kThreads<N>});
  using Run = Staged<T, kThreads<N>>;
  const Run in{shared, sizes.a, matrices};
  in.forEach([&](T* to, int64_t at) { copyAsyncOne(to, job.a.at + at); });
  awaitCopies();
  __syncthreads();

  TinyMatrix<T, N> matrix;
  const int m = static_cast<int>(threadIdx.x) < matrices ? sizes.m : 0, n = sizes.n;
  matrix.forEach([&](T& x, int i, int j) { x = i < m && j < n ? in.own()[i * n + j] : T{0}; });
  matrix.scale();
  matrix.factor();
  Run{shared, sizes.r, matrices}.template write<N>(job.r, sizes.rows, n,
                                                   [&](int i, int j) { return matrix.r(i, j); });
  if (!job.q) return;
  matrix.formQ();
  Run{shared, sizes.q, matrices}.template write<N>(
      job.q, m, sizes.rows, [&](int i, int j) { return matrix.signedBy(j, matrix.a[i][j]); });
}

template <class T, int N = 2>
void launchTiny(const Context& context, const QrJob<T>& job, const TinySizes& sizes) {
  if constexpr (N < kTinyQrLimit<T>) {
    if (sizes.m > N || sizes.n > N) return launchTiny<T, 2 * N>(context, job, sizes);
  }
  launch<tinyKernel<T, N>>(context, {ceilDiv(job.batch, kThreads<N>), kThreads<N>}, job, sizes);
}

}  // namespace

template <class T>
void factorTiny(const Context& context, const QrJob<T>& job) {
  const int64_t side = std::max(job.m, job.n);
  const bool isDense = job.a.column == 1 && job.a.row == job.n && job.a.member == job.m * job.n;
  requirePlan(side <= kTinyQrLimit<T> && isDense && job.extra == 0 && !job.exponents,
              "A is not tiny and dense");
  const int m = job.m, n = job.n, rows = job.rows();
  const TinySizes sizes{m, n, rows, Divisor(m * n), Divisor(rows * n), Divisor(m * rows)};
  launchTiny(context, job, sizes);
}

template void factorTiny<float>(const Context&, const QrJob<float>&);
template void factorTiny<double>(const Context&, const QrJob<double>&);

}  // namespace batchlin::cuda
