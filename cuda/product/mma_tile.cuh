// A warp's 16 x 8 piece of a matrix, and the tensor-core product that updates it.
//
// float64 goes to FP64 tensor cores. float32 is split into two TF32 parts, which keep its range: a
// solution, unlike a scaled factor, has no bound that would let it fit FP16.
#pragma once

#include <type_traits>

#include "cuda/common/ptx.cuh"
#include "cuda/product/fp64_mma.cuh"

namespace batchlin::cuda {

constexpr int kMmaRows = 16;
constexpr int kMmaColumns = 8;

// Lane 4g + t holds columns 2t and 2t + 1 of row g, then of row g + 8.
template <class T>
struct MmaTile {
  T v[4];
};

template <class T>
struct alignas(2 * sizeof(T)) Pair {
  T x, y;
};

__device__ __forceinline__ int mmaRow() { return laneId() / 4; }
__device__ __forceinline__ int quadLane() { return laneId() % 4; }

// A left operand of eight terms, negated. Each lane brings two terms, of rows g and g + 8, in a
// MmaTile's order. Which two does not matter, as long as its Pair of the right operand has the
// same.
template <class T>
struct Multiplier;

template <>
struct Multiplier<double> {
  double a[4];

  __device__ void set(const MmaTile<double>& p) {
    a[0] = -p.v[0], a[1] = -p.v[2], a[2] = -p.v[1], a[3] = -p.v[3];
  }
};

// Tensor cores ignore the low 13 bits of a TF32 operand, so only hi needs rounding.
struct Tf32Parts {
  uint32_t hi, lo;

  // Of x or -x. The sign costs nothing here.
  template <bool Negated = false>
  __device__ static Tf32Parts of(float x) {
    const uint32_t hi = (__float_as_uint(x) + (Negated ? 0x80001000 : 0x1000)) & 0xffffe000;
    return {hi, __float_as_uint((Negated ? -x : x) - __uint_as_float(hi))};
  }
};

template <>
struct Multiplier<float> {
  Tf32Parts a[4];

  __device__ void set(const MmaTile<float>& p) {
#pragma unroll
    for (int i = 0; i < 4; ++i) a[i] = Tf32Parts::of<true>(p.v[i / 2 + i % 2 * 2]);
  }
};

template <int Steps>
__device__ __forceinline__ MmaTile<double> minusProduct(MmaTile<double> from,
                                                        const Multiplier<double> (&left)[Steps],
                                                        const Pair<double> (&right)[Steps]) {
#pragma unroll
  for (int s = 0; s < Steps; ++s) addEightTerms(from.v, left[s].a, right[s].x, right[s].y);
  return from;
}

template <auto Left, auto Right>
__device__ __forceinline__ void addTf32Terms(float* sum, const Tf32Parts (&a)[4],
                                             const Tf32Parts (&b)[2]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0].*Left), "r"(a[1].*Left), "r"(a[2].*Left), "r"(a[3].*Left), "r"(b[0].*Right),
        "r"(b[1].*Right));
}

// These sums round toward zero, so they start from zero, take the small terms first, and join
// `from` by an ordinary add.
template <int Steps>
__device__ __forceinline__ MmaTile<float> minusProduct(MmaTile<float> from,
                                                       const Multiplier<float> (&left)[Steps],
                                                       const Pair<float> (&right)[Steps]) {
  constexpr auto kHi = &Tf32Parts::hi, kLo = &Tf32Parts::lo;
  Tf32Parts b[Steps][2];
  float sum[4] = {};
#pragma unroll
  for (int s = 0; s < Steps; ++s) {
    b[s][0] = Tf32Parts::of(right[s].x);
    b[s][1] = Tf32Parts::of(right[s].y);
    addTf32Terms<kLo, kHi>(sum, left[s].a, b[s]);
    addTf32Terms<kHi, kLo>(sum, left[s].a, b[s]);
  }
#pragma unroll
  for (int s = 0; s < Steps; ++s) addTf32Terms<kHi, kHi>(sum, left[s].a, b[s]);
#pragma unroll
  for (int i = 0; i < 4; ++i) from.v[i] += sum[i];
  return from;
}

// The same in ordinary arithmetic, where tensor cores are switched off. Lanes trade their terms.
template <class T>
struct PlainMultiplier {
  MmaTile<T> ofLane[4];

  __device__ void set(const MmaTile<T>& p) {
#pragma unroll
    for (int i = 0; i < 16; ++i)
      ofLane[i / 4].v[i % 4] = __shfl_sync(kAllLanes, p.v[i % 4], i / 4, 4);
  }
};

template <class T, int Steps>
__device__ __forceinline__ MmaTile<T> minusProduct(MmaTile<T> from,
                                                   const PlainMultiplier<T> (&left)[Steps],
                                                   const Pair<T> (&right)[Steps]) {
  T sum[4] = {};
#pragma unroll
  for (int i = 0; i < 8 * Steps; ++i) {
    const int step = i / 8, lane = i / 2 % 4, column = i % 2;
    const int holder = 4 * (2 * quadLane() + column) + lane;
    const T x = __shfl_sync(kAllLanes, right[step].x, holder),
            y = __shfl_sync(kAllLanes, right[step].y, holder);
    const T* const a = left[step].ofLane[lane].v;
    sum[column] = fma(a[1], y, fma(a[0], x, sum[column]));
    sum[2 + column] = fma(a[3], y, fma(a[2], x, sum[2 + column]));
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) from.v[i] -= sum[i];
  return from;
}

// As minusProduct, but in every arithmetic the products are summed from zero. So terms that are too
// small to move `from` one by one still count.
template <class T, class Left, int Steps>
__device__ __forceinline__ MmaTile<T> minusRun(MmaTile<T> from, const Left (&left)[Steps],
                                               const Pair<T> (&right)[Steps]) {
  if constexpr (std::is_same_v<Left, Multiplier<double>>) {
    const MmaTile<T> run = minusProduct(MmaTile<T>{}, left, right);
#pragma unroll
    for (int i = 0; i < 4; ++i) from.v[i] += run.v[i];
    return from;
  } else {
    return minusProduct(from, left, right);
  }
}

template <class T, bool TensorCores>
using MultiplierOf = std::conditional_t<TensorCores, Multiplier<T>, PlainMultiplier<T>>;

}  // namespace batchlin::cuda
