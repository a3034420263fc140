// One member of a batched product: its two operands, and the epilogue that every route ends in.
#pragma once

#include "cuda/common/broadcast.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/common/operand.cuh"
#include "cuda/matmul/routes.h"

namespace batchlin::cuda {

__device__ __forceinline__ MatrixView viewOf(const MatmulParams& p, const Matrices& operand,
                                             int64_t member) {
  return MatrixView(operand, offsetOf(p, operand, member));
}

// [m][k] for Side::Left, [n][k] for Side::Right.
__device__ __forceinline__ GatedView operandOf(const MatmulParams& p, Side side, int64_t member) {
  GatedView view{viewOf(p, side == Side::Left ? p.a : p.b, member), viewOf(p, p.gate, member),
                 p.activation};
  if (side == Side::Right) view.gate.data = nullptr;
  return view;
}

// Stands in for a GatedView that has no gate and needs no conversion. Its loads do not branch, so
// they overlap.
struct BareView {
  MatrixView values;

  __device__ explicit BareView(const GatedView& view) : values(view.values) {}

  template <class T>
  __device__ T at(int64_t row, int64_t column) const {
    return static_cast<const T*>(
        values.data)[row * values.rowStride + column * values.columnStride];
  }
};

// Turns sums into elements of one member's result.
class Epilogue {
 public:
  // `matrix` is where the result goes in `out`, if not at the member's own place.
  __device__ Epilogue(const MatmulParams& p, int64_t member, int64_t matrix = -1)
      : p_(p),
        residual_(p.residual, p.residual.data ? offsetOf(p, p.residual, member) : 0),
        first_((matrix < 0 ? member : matrix) * p.m * p.n) {}

  __host__ __device__ static bool changesNothing(const MatmulParams& p) {
    return !p.residual.data && p.alpha == 1;
  }

  template <class T>
  __device__ T finish(int64_t row, int64_t column, T product) const {
    return combine(p_, product, residual_.data ? residual_.at<T>(row, column) : 0);
  }

  // Elements past the edges are dropped.
  template <class T>
  __device__ void store(int64_t row, int64_t column, T product) const {
    if (row >= p_.m || column >= p_.n) return;
    storeAs(p_.out, p_.dtype, first_ + row * p_.n + column, finish(row, column, product));
  }

  // From a column that is a multiple of four.
  __device__ void storeFour(int64_t row, int64_t column, float4 x) const {
    if (row >= p_.m || column >= p_.n) return;
    const float4 rest = residual_.data ? residual_.four(row, column, p_.n) : float4{};
    const float y[4] = {combine(p_, x.x, rest.x), combine(p_, x.y, rest.y),
                        combine(p_, x.z, rest.z), combine(p_, x.w, rest.w)};
    storeFourAs(p_.out, p_.dtype, first_ + row * p_.n + column, y, p_.n - column);
  }

  template <class T>
  __device__ static T combine(const MatmulParams& p, T product, T residual) {
    if (sizeof(T) == 4 && !(fitsFloat(p.alpha) && fitsFloat(p.beta))) {
      return static_cast<T>(combineIn<double>(p, product, residual));
    }
    return combineIn<T>(p, product, residual);
  }

 private:
  template <class T>
  __device__ static T combineIn(const MatmulParams& p, T product, T residual) {
    const T scaled = static_cast<T>(p.alpha) * product;
    return p.residual.data ? fma(static_cast<T>(p.beta), residual, scaled) : scaled;
  }

  // Whether it is zero or a normal float, judged without FP64 arithmetic.
  __device__ static bool fitsFloat(double x) {
    const int exponent = (__double2hiint(x) >> 20 & 0x7ff) - 1023;
    return abs(exponent) <= 126 || bitCast<uint64_t>(x) << 1 == 0;
  }

  const MatmulParams& p_;
  MatrixView residual_;
  int64_t first_;
};

// Adds the sums of `sharers` threads in a tree, and gives sharer 0 the total. `own` is the thread's
// place in shared memory, `step` before the next sharer's. All threads of the block call this.
template <class T>
__device__ __forceinline__ T addSharers(T* own, T sum, int sharer, int sharers, int step) {
  for (int half = sharers / 2; half > 0; half /= 2) {
    // A level's writers are not those of any other, so one barrier a level is enough.
    if (sharer >= half && sharer < 2 * half) *own = sum;
    __syncthreads();
    if (sharer < half) sum += own[half * step];
  }
  return sum;
}

// Turns the type that sums are made in into a template argument of `use`.
template <class Use>
void withSumType(const MatmulParams& p, Use use) {
  if (p.dtype == Dtype::Float64) {
    use.template operator()<double>();
  } else {
    use.template operator()<float>();
  }
}

// The same, and the view that reads both operands.
template <class Use>
void withOperands(const MatmulParams& p, Use use) {
  withSumType(p, [&]<class T>() {
    if (!p.gate.data && sizeOf(p.a.dtype) == sizeof(T) && sizeOf(p.b.dtype) == sizeof(T)) {
      use.template operator()<T, BareView>();
    } else {
      use.template operator()<T, GatedView>();
    }
  });
}

}  // namespace batchlin::cuda
