// The roots of 1 + sum(z[j]^2 / (d[j]^2 - s^2)), which are the singular values of a merge.
//
// A root is kept as its nearer pole and the offset of s^2 from that pole's square, so that its
// distance from every pole is accurate. Each step fits one pole to either side (Li's middle way).
#pragma once

#include "cuda/svd/numbers.cuh"

namespace batchlin::cuda::singular {

template <class T>
struct alignas(2 * sizeof(T)) Pole {
  T d, square;  // And z^2.
};

template <class T>
struct alignas(2 * sizeof(T)) Root {
  T origin, offset;

  // d^2 - s^2
  __device__ T below(T d) const { return fma(d - origin, d + origin, -offset); }
  __device__ T value() const { return sqrt(fma(origin, origin, offset)); }
};

// The terms of the poles on one side of a root, and their derivative times `reach`.
template <class T>
struct Terms {
  T sum, slope;
};

template <class T>
__device__ __forceinline__ Terms<T> sumTerms(const Pole<T>* poles, int first, int end,
                                             const Root<T>& at, T reach, int width) {
  T sum = 0, slope = 0;
#pragma unroll 4
  for (int j = first + (laneId() & (width - 1)); j < end; j += width) {
    const Pole<T> pole = poles[j];
    const T inverse = reciprocal(at.below(pole.d)), term = pole.square * inverse;
    sum += term, slope = fma(term, inverse * reach, slope);
  }
  return {sumOfLanes(sum, width), sumOfLanes(slope, width)};
}

// The root within (0, 1) of c - near / x + far / (1 - x).
template <class T>
__device__ __forceinline__ T rootOfModel(T c, T near, T far) {
  const T b = c + near + far, lean = c - near + far;
  const T root = sqrt(fma(lean, lean, 4 * near * far));
  return b > 0 ? 2 * near / (b + root) : (b - root) / (2 * c);
}

// Root k of `count`, found by `width` lanes. The whole warp calls this, and a k of `count` or more
// asks for nothing. `total` is the sum of all z^2.
template <class T>
__device__ __forceinline__ Root<T> findRoot(const Pole<T>* poles, int count, int k, T total,
                                            int width, int32_t* fault) {
  constexpr int kMostSteps = 200, kPatience = 8;
  // The model's error is of second order, so a step this small leaves only rounding.
  constexpr T kSmallStep = sizeof(T) == 4 ? T(0x1p-13) : T(0x1p-28);
  bool open = k < count, fromAbove = false;
  const bool inner = k + 1 < count;
  const Pole<T> lower = open ? poles[k] : Pole<T>{0, 1},
                upper = inner ? poles[k + 1] : Pole<T>{0, 0};
  const T gap = inner ? (upper.d - lower.d) * (upper.d + lower.d) : 2 * total;
  // The offset is x times the gap, from the origin toward the other pole.
  T x = T(0.5), least = 0, most = inner ? x : 1;
  const auto rootAt = [&] {
    return fromAbove ? Root<T>{upper.d, -x * gap} : Root<T>{lower.d, x * gap};
  };

  for (int step = 0; __any_sync(kAllLanes, open); ++step) {
    const T close = x * gap, distant = (1 - x) * gap;
    const int middle = open ? k + 1 : 0, end = open ? count : 0;
    const Terms<T> down = sumTerms(poles, 0, middle, rootAt(), fromAbove ? distant : close, width);
    const Terms<T> up = sumTerms(poles, middle, end, rootAt(), fromAbove ? close : distant, width);
    if (!open) continue;
    if (step == 0) fromAbove = inner && 1 + down.sum + up.sum < 0;
    // It rises with x.
    const T f = fromAbove ? -(1 + down.sum + up.sum) : 1 + down.sum + up.sum;
    T near = (fromAbove ? up.slope : down.slope) * x,
      far = (fromAbove ? down.slope : up.slope) * (1 - x);
    if (step == 0) {
      // The two nearest poles with their own weights are the better first guess.
      near = (fromAbove ? upper.square : lower.square) / gap;
      far = (fromAbove ? lower.square : upper.square) / gap;
    }
    (f > 0 ? most : least) = x;
    const T next = rootOfModel(f + near / x - far / (1 - x), near, far);
    const bool inside = next >= least && next <= most && next > 0;
    const bool settles = step > 0 && fabs(next - x) <= kSmallStep * x;
    open = !(settles || fabs(f) <= kEpsilon<T> * (1 + up.sum - down.sum) ||
             most - least <= 2 * kEpsilon<T> * most);
    if (settles) {
      // Where an end of the bracket is the root, rounding may carry the step past it.
      x = fmin(fmax(next, least), most);
    } else if (open && inside && (step <= kPatience || step % 2 == 0)) {
      x = next;
    } else if (open) {
      x = least > 0 ? sqrt(least) * sqrt(most) : most / 8;
    }
    if (open && step == kMostSteps) *fault = 1, open = false;
  }
  return rootAt();
}

}  // namespace batchlin::cuda::singular
