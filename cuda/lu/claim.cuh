// How threads agree on a pivot: each row makes a claim, and the strongest wins.
#pragma once

#include <limits>

#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

// The bits of a magnitude order as it does, with NaN above all. Of equals the lower tag wins.
struct alignas(16) Claim {
  uint32_t high = 0, low = 0;  // float32 has only the first.
  uint32_t tag = kNobody;      // The row's place, and below that which line holds it.

  static constexpr uint32_t kNobody = ~0u;
  static constexpr int kHolderBits = 10;

  __device__ static uint32_t tagOf(int place, int holder) { return place << kHolderBits | holder; }
  __device__ static Claim of(float x, uint32_t tag) {
    return {__float_as_uint(x) & INT32_MAX, 0, tag};
  }
  __device__ static Claim of(double x, uint32_t tag) {
    const auto bits = bitCast<uint64_t>(x);
    return {static_cast<uint32_t>(bits >> 32) & INT32_MAX, static_cast<uint32_t>(bits), tag};
  }

  __device__ int place() const { return tag >> kHolderBits; }
  __device__ int holder() const { return tag & ((1 << kHolderBits) - 1); }
  __device__ bool beats(const Claim& other) const {
    return (high > other.high) |
           (high == other.high) & ((low > other.low) | (low == other.low) & (tag < other.tag));
  }
};

template <int Lanes, bool Least = false>
__device__ __forceinline__ uint32_t extremeOfLanes(uint32_t x) {
  if constexpr (Lanes == kWarpSize) {
    return Least ? __reduce_min_sync(kAllLanes, x) : __reduce_max_sync(kAllLanes, x);
  } else {
#pragma unroll
    for (int step = 1; step < Lanes; step *= 2) {
      const uint32_t other = __shfl_xor_sync(kAllLanes, x, step);
      x = Least ? min(x, other) : max(x, other);
    }
    return x;
  }
}

// The strongest claim of each `Lanes` lanes. All of a warp makes the call.
template <class T, int Lanes = kWarpSize>
__device__ __forceinline__ Claim strongest(const Claim& own) {
  if constexpr (Lanes < kWarpSize) {
    // Such lanes have only shuffles, so they first compare top bits, with their numbers below. If
    // that settles it, only the tag is set.
    const uint32_t key = maskInto(own.high, ~(kWarpSize - 1u), laneId()),
                   top = extremeOfLanes<Lanes>(key);
    const uint32_t tag = __shfl_sync(kAllLanes, own.tag, top);
    const int leaders = __popc(__ballot_sync(kAllLanes, (key ^ top) < kWarpSize));
    if (leaders == kWarpSize / Lanes) [[likely]]
      return {0, 0, tag};
  }
  Claim best{extremeOfLanes<Lanes>(own.high)};
  bool leads = own.high == best.high;
  if constexpr (sizeof(T) == 8) {
    best.low = extremeOfLanes<Lanes>(leads ? own.low : 0);
    leads = leads && own.low == best.low;
  }
  best.tag = extremeOfLanes<Lanes, true>(leads ? own.tag : Claim::kNobody);
  return best;
}

// Blocks take their places in the order in which they start. So those of the earliest unfinished
// panel are running, or are the next to start, however the card orders its blocks.
__device__ __forceinline__ unsigned drawPlace(unsigned* tickets) {
  __shared__ unsigned drawn;
  if (threadIdx.x == 0) drawn = atomicInc(tickets, gridDim.x - 1);
  __syncthreads();
  return __shfl_sync(kAllLanes, drawn, 0);
}

template <class T>
__device__ __forceinline__ bool failsAsPivot(T x) {
  return x == 0 || !isfinite(x);
}

// Divides the entries under a pivot by it, with one reciprocal and no branch. The correction makes
// a quotient exact where it can be, so that equal rows cancel. Under a zero there are only zeros,
// which are divided by the least normal number instead. That is lost in any other divisor.
template <class T>
class PivotDivider {
 public:
  __device__ explicit PivotDivider(T pivot) {
    scale_ = inverseRootOfSize(pivot);
    divisor_ = fma(pivot, scale_, std::numeric_limits<T>::min());
    reciprocal_ = reciprocalOf(divisor_);
  }

  __device__ T operator()(T x) const {
    const T scaled = x * scale_, rough = scaled * reciprocal_;
    return fma(fma(-rough, divisor_, scaled), reciprocal_, rough);
  }

 private:
  // A power of two that takes a number about halfway to 1, where its reciprocal is normal. A
  // dividend times it lies between itself and its quotient.
  __device__ static float inverseRootOfSize(float x) {
    return __uint_as_float(0x5f000000 - (__float_as_uint(x) & 0x7f000000) / 2);
  }
  __device__ static double inverseRootOfSize(double x) {
    return __hiloint2double(0x5fe00000 - (__double2hiint(x) & 0x7fe00000) / 2, 0);
  }

  __device__ static float reciprocalOf(float x) { return roughReciprocal(x); }
  __device__ static double reciprocalOf(double x) {
    double rough;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(rough) : "d"(x));
    const double error = fma(-x, rough, 1.0);
    return fma(rough, fma(error, error, error), rough);
  }

  T scale_, divisor_, reciprocal_;
};

}  // namespace batchlin::cuda
