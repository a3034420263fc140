// The SVD of tiny matrices: a thread to each, in registers, by one-sided Jacobi rotations.
//
// Reads a[batch][m][n]; writes s, and the reduced u and vt if wanted. The tall form is padded with
// zeros, which no rotation or reflection touches. The rotations make V, and leave orthogonal
// columns whose norms are s. U is the Q of those, so it is orthonormal whatever the rank.
#include "cuda/common/launch.cuh"
#include "cuda/common/staged.cuh"
#include "cuda/runtime/plan_check.h"
#include "cuda/svd/numbers.cuh"
#include "cuda/svd/routes.h"

namespace batchlin::cuda::singular {
namespace {

// Calls act(i) for i from `first` to End, unrolled, so that arrays stay in registers.
template <int End, class Act>
__device__ __forceinline__ void each(int first, Act act) {
#pragma unroll
  for (int i = 0; i < End; ++i) {
    if (i >= first) act(i);
  }
}

template <class T, int M, int N>
class TinySvd {
 public:
  // Columns. `left` holds the matrix at first.
  T left[N][M], right[N][N], squares[N];

  __device__ __forceinline__ Magnitude normalise() {
    T most = 0;
    each<N * M>(0, [&](int i) { most = larger(most, left[i / M][i % M]); });
    const Magnitude magnitude = Magnitude::of(most);
    each<N * M>(0, [&](int i) { left[i / M][i % M] = magnitude.reduce(left[i / M][i % M]); });
    return magnitude;
  }

  // False at the limit.
  __device__ __forceinline__ bool orthogonalise(bool vectors) {
    constexpr int kPatience = 10, kMostSweeps = 40;
    each<N * N>(0, [&](int i) { right[i / N][i % N] = i / N == i % N; });
    T faint = 0;
    each<N>(0, [&](int j) { faint += squares[j] = dot(left[j], left[j], 0); });
    faint *= kEpsilon<T> * kEpsilon<T>;
    bool turned = true;
#pragma unroll 1
    for (int sweep = 0; turned && sweep < kMostSweeps; ++sweep) {
      // Between equal values, each rotation leaves a rounding error or two.
      const T tolerance = faint * max(1, sweep - kPatience);
      turned = false;
      each<N>(0, [&](int p) {
        each<N>(p + 1, [&](int q) { turned |= rotate(p, q, tolerance, vectors); });
      });
    }
    return !turned;
  }

  // Equal columns keep their order, so the padding stays last.
  __device__ __forceinline__ void sort() {
    each<N>(1, [&](int end) {
      each<N>(N - end, [&](int step) {
        const int p = N - 1 - step;
        const bool swaps = squares[p] < squares[p + 1];
        const auto order = [&](T& x, T& y) {
          const T first = swaps ? y : x;
          y = swaps ? x : y, x = first;
        };
        order(squares[p], squares[p + 1]);
        each<M>(0, [&](int i) { order(left[p][i], left[p + 1][i]); });
        each<N>(0, [&](int i) { order(right[p][i], right[p + 1][i]); });
      });
    });
  }

  __device__ __forceinline__ void formLeft() {
    T taus[N] = {}, signs[N] = {};
    const auto reflectLater = [&](int k) {
      each<N>(k + 1, [&](int j) {
        const T weight = taus[k] * (left[j][k] + dot(left[k], left[j], k + 1));
        left[j][k] -= weight;
        each<M>(k + 1, [&](int i) { left[j][i] = fma(-weight, left[k][i], left[j][i]); });
      });
    };
    each<N>(0, [&](int k) {
      const auto reflector = Householder<T>::of(left[k][k], dot(left[k], left[k], k + 1));
      taus[k] = reflector.tau, signs[k] = reflector.beta < 0 ? -1 : 1;
      each<M>(k + 1, [&](int i) { left[k][i] *= reflector.scale; });
      reflectLater(k);
    });
    each<N>(0, [&](int step) {
      const int k = N - 1 - step;
      reflectLater(k);
      each<M>(0, [&](int i) {
        left[k][i] = i < k ? T(0) : signs[k] * (i == k ? 1 - taus[k] : -taus[k] * left[k][i]);
      });
    });
  }

  // Gives each pair of vectors the sign of the contract, or makes it NaN.
  __device__ __forceinline__ void orient(bool wide, Magnitude magnitude) {
    each<N>(0, [&](int j) {
      const T sign = magnitude.keep(T((wide ? largest(left[j]) : largest(right[j])) < 0 ? -1 : 1));
      each<M>(0, [&](int i) { left[j][i] *= sign; });
      each<N>(0, [&](int i) { right[j][i] *= sign; });
    });
  }

 private:
  __device__ __forceinline__ static T dot(const T (&x)[M], const T (&y)[M], int first) {
    T sum = 0;
    each<M>(first, [&](int i) { sum = fma(x[i], y[i], sum); });
    return sum;
  }

  template <int Size>
  __device__ __forceinline__ static T largest(const T (&x)[Size]) {
    T found = 0;
    each<Size>(0, [&](int i) { found = fabs(x[i]) > fabs(found) ? x[i] : found; });
    return found;
  }

  // A pair is left alone if the shorter column's part along the longer is within the rounding of
  // the matrix. So columns that are only rounding end the iteration too.
  __device__ __forceinline__ bool rotate(int p, int q, T tolerance, bool vectors) {
    const T product = dot(left[p], left[q], 0);
    if (product * product <= tolerance * fmax(squares[p], squares[q])) return false;
    const T half = (squares[q] - squares[p]) / 2, sum = fma(half, half, product * product);
    const T tangent = product * reciprocal(half + copysign(sum * inverseRoot(sum), half));
    const T c = inverseRoot(fma(tangent, tangent, T(1))), s = c * tangent;
    const auto turn = [&](T& x, T& y) {
      const T first = fma(c, x, -s * y);
      y = fma(c, y, s * x), x = first;
    };
    each<M>(0, [&](int i) { turn(left[p][i], left[q][i]); });
    if (vectors) each<N>(0, [&](int i) { turn(right[p][i], right[q][i]); });
    squares[p] = dot(left[p], left[p], 0), squares[q] = dot(left[q], left[q], 0);
    return true;
  }
};

struct Sizes {
  Divisor left, right, values;
};

template <class T, int M, int N>
__global__ void __launch_bounds__(kStagedThreads) tinySvd(const Matrices<T> p, const Sizes sizes) {
  __shared__ T shared[kStagedThreads * (M * N + 1)];
  const int count = min(p.batch - int64_t{blockIdx.x} * kStagedThreads, int64_t{kStagedThreads});
  const int rows = p.rows(), order = p.order();
  const bool wide = p.wide(), exists = static_cast<int>(threadIdx.x) < count;
  const Staged<T> tall{shared, sizes.left, count};
  awaitEarlierKernels();
  tall.forEach([&](T* to, int64_t at) { copyAsyncOne(to, p.a + at); });
  awaitCopies();
  __syncthreads();

  TinySvd<T, M, N> svd;
  each<N * M>(0, [&](int at) {
    const int j = at / M, i = at % M;
    const bool held = exists && i < rows && j < order;
    svd.left[j][i] = held ? tall.own()[wide ? j * rows + i : i * order + j] : T(0);
  });
  const Magnitude magnitude = svd.normalise();
  if (!svd.orthogonalise(p.u != nullptr)) *p.fault = 1;
  svd.sort();
  Staged<T>{shared, sizes.values, count}.template write<1, N>(
      p.s, 1, order, [&](int, int j) { return magnitude.restore(sqrt(svd.squares[j])); });
  if (!p.u) return;
  svd.formLeft();
  svd.orient(wide, magnitude);
  tall.template write<M, N>(
      wide ? p.vt : p.u, rows, order, [&](int i, int j) { return svd.left[j][i]; }, wide);
  Staged<T>{shared, sizes.right, count}.template write<N>(
      wide ? p.u : p.vt, order, order, [&](int i, int j) { return svd.right[j][i]; }, !wide);
}

template <class T, int M, int N>
bool launchIfFits(const Context& context, const Matrices<T>& p) {
  if (p.rows() > M || p.order() > N) return false;
  const Sizes sizes{Divisor(p.m * p.n), Divisor(p.order() * p.order()), Divisor(p.order())};
  launch<tinySvd<T, M, N>>(context, {ceilDiv(p.batch, kStagedThreads), kStagedThreads}, p, sizes);
  return true;
}

}  // namespace

template <class T>
void decomposeTiny(const Context& context, const Matrices<T>& p) {
  // Two larger squares of float64 would not fit a thread's registers.
  constexpr int kLargest = sizeof(T) == 4 ? 8 : 6;
  requirePlan(!p.u || p.width() == p.order(), "a thread makes only reduced factors");
  const bool fits = launchIfFits<T, 2, 2>(context, p) || launchIfFits<T, 3, 3>(context, p) ||
                    launchIfFits<T, 4, 4>(context, p) || launchIfFits<T, 12, 4>(context, p) ||
                    launchIfFits<T, kLargest, kLargest>(context, p);
  requirePlan(fits, "the matrix does not fit a thread's registers");
}

template void decomposeTiny(const Context&, const Matrices<float>&);
template void decomposeTiny(const Context&, const Matrices<double>&);

}  // namespace batchlin::cuda::singular
