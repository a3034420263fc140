// Measures the backward error of solutions, with residuals in twice float64's precision.
#include "bench/native/residual.h"

#include <limits>

#include "bench/native/device.cuh"

namespace testkit {
namespace {

// The largest of some magnitudes. Their bits are in the same order as they are, with NaN on top.
struct Largest {
  unsigned long long bits;

  __device__ void take(double x) {
    atomicMax(&bits, static_cast<unsigned long long>(__double_as_longlong(x)) << 1 >> 1);
  }
  __device__ double value() const { return __longlong_as_double(static_cast<long long>(bits)); }
};

// Of one column's system.
struct Norms {
  Largest residual, terms;
};

// A sum that keeps the rounding errors of its products and additions.
struct CompensatedSum {
  double sum;
  double lost = 0;

  __device__ void addProduct(double x, double y) {
    const double product = __dmul_rn(x, y);  // Never fused with the addition.
    const double total = sum + product;
    const double taken = total - sum;
    lost += fma(x, y, -product) + ((sum - (total - taken)) + (product - taken));
    sum = total;
  }
  __device__ double value() const { return sum + lost; }
};

template <typename T>
__global__ void takeNorms(const T* a, const T* x, const T* b, int64_t batch, int n, int k,
                          Norms* norms) {
  for (int64_t at = firstItem(); at < batch * n * k; at += itemStep()) {
    const auto [matrix, i, column] = positionOf(at, n, k);
    // Column i of A stands for row i, so that neighbouring threads read neighbouring elements.
    const T* line = a + matrix * n * n + i;
    const T* solution = x + matrix * n * k + column;
    CompensatedSum residual{-double{b[at]}};
    double terms = fabs(double{b[at]});
#pragma unroll 8
    for (int64_t j = 0; j < n; ++j) {
      residual.addProduct(line[j * n], solution[j * k]);
      terms += fabs(double{line[j * n]} * solution[j * k]);
    }
    Norms& mine = norms[matrix * k + column];
    mine.residual.take(residual.value());
    mine.terms.take(terms);
  }
}

__global__ void takeWorst(const Norms* norms, int64_t count, Largest* worst) {
  for (int64_t at = firstItem(); at < count; at += itemStep()) {
    worst->take(norms[at].residual.value() / norms[at].terms.value());
  }
}

}  // namespace

template <typename T>
double backwardError(const T* a, const T* x, const T* b, int64_t batch, int n, int k) {
  Scratch<Norms> norms(batch * k);
  Scratch<double> worst(1);
  norms.setBytes(0);
  worst.setBytes(0);
  launchItems(takeNorms<T>, batch * n * k, a, x, b, batch, n, k, norms.get());
  launchItems(takeWorst, batch * k, norms.get(), batch * k,
              reinterpret_cast<Largest*>(worst.get()));
  double result = 0;
  worst.download(&result, 1);
  return result / std::numeric_limits<T>::epsilon();
}

template double backwardError(const float*, const float*, const float*, int64_t, int, int);
template double backwardError(const double*, const double*, const double*, int64_t, int, int);

}  // namespace testkit
