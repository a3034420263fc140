// The two ends of every route of linear: x on its way to FP16, and the sums on their way out.
#pragma once

#include "cuda/common/operand.cuh"
#include "cuda/linear/routes.h"

namespace batchlin::cuda {

// The power of two that takes `largest` into [2^top, 2^(top + 1)), as far as a float allows.
class PowerOfTwo {
 public:
  __device__ PowerOfTwo(float largest, int top) {
    exponent_ = min(top + 127 - (__float_as_int(largest) >> 23 & 0xff), 126);
  }

  __device__ float value() const { return __int_as_float((127 + exponent_) << 23); }
  __device__ float inverse() const { return __int_as_float((127 - exponent_) << 23); }

 private:
  int exponent_;
};

// x is scaled to below 2^10, so that the sum of a group of 32 fits FP16 too.
constexpr int kActivationTop = 9;

// Whether x has no gate, and eight of its elements are one or two loads.
inline bool isPlain(const LinearParams& p) {
  return !p.gate.data && p.x.columnStride == 1 && p.x.rowStride % 8 == 0 &&
         reinterpret_cast<uintptr_t>(p.x.data) % 16 == 0;
}

// A lane's eight adjacent columns of one slab's width of one row of x, or zeros past its edges.
// Nothing here waits for a plain load, so several can be in flight.
struct FetchedActivations {
  uint4 front{}, back{};
  bool halves = false;  // All eight are in `front`.

  template <bool Plain>
  __device__ void fetch(const LinearParams& p, int64_t token, int slab) {
    const int column = slab * kSlab + laneId() * 8;
    halves = Plain && p.x.dtype == Dtype::Float16;
    if (token >= p.m || column >= p.shape.k) return;
    const int64_t index = token * p.x.rowStride + column;
    if (halves) {
      front = static_cast<const uint4*>(p.x.data)[index / 8];
    } else if (Plain) {
      front = static_cast<const uint4*>(p.x.data)[index / 4];
      back = static_cast<const uint4*>(p.x.data)[index / 4 + 1];
    } else {
      const GatedView view{MatrixView(p.x), MatrixView(p.gate), p.activation};
      front = bitCast<uint4>(view.four(token, column, p.shape.k));
      back = bitCast<uint4>(view.four(token, column + 4, p.shape.k));
    }
  }
};

class LaneActivations {
 public:
  __device__ explicit LaneActivations(const FetchedActivations& fetched) {
    const uint32_t pairs[4] = {fetched.front.x, fetched.front.y, fetched.front.z, fetched.front.w};
    const uint4 words[2] = {fetched.front, fetched.back};
    memcpy(x_, words, sizeof x_);
    if (!fetched.halves) return;
#pragma unroll
    for (int i = 0; i < 4; ++i) x_[i] = __half22float2(bitCast<__half2>(pairs[i]));
  }

  // Of the whole warp's.
  __device__ float largest() const {
    float own = 0;
#pragma unroll
    for (const float2& x : x_) own = fmaxf(own, fmaxf(fabsf(x.x), fabsf(x.y)));
    return __int_as_float(__reduce_max_sync(kAllLanes, __float_as_int(own)));
  }

  struct Narrow {
    uint4 halves;
    // Of the lane's group, as rounded: the high part in its first lane, the low in its second.
    __half sum;
  };

  __device__ Narrow narrow(float scale) const {
    __half2 pairs[4];
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      pairs[i] = __floats2half2_rn(x_[i].x * scale, x_[i].y * scale);
      sum += __low2float(pairs[i]) + __high2float(pairs[i]);
    }
    sum += __shfl_xor_sync(kAllLanes, sum, 1);
    sum += __shfl_xor_sync(kAllLanes, sum, 2);
    const __half high = __float2half_rn(sum);
    return {bitCast<uint4>(pairs),
            laneId() % 2 == 0 ? high : __float2half_rn(sum - __half2float(high))};
  }

 private:
  float2 x_[4];
};

// An element of the result, with its residual fetched. One past the edges is dropped.
class Output {
 public:
  __device__ Output(const LinearParams& p, int64_t token, int64_t row, bool wanted = true)
      : half_(p.dtype == Dtype::Float16) {
    if (!wanted || token >= p.m || row >= p.shape.n) return;
    to_ = static_cast<std::byte*>(p.out) + (token * p.outPitch + row) * (half_ ? 2 : 4);
    if (p.residual.data) residual_ = MatrixView(p.residual).at<float>(token, row);
  }

  __device__ void store(float sum) const {
    if (to_) storeAs(to_, half_ ? Dtype::Float16 : Dtype::Float32, 0, sum + residual_);
  }

 private:
  bool half_;
  void* to_ = nullptr;
  float residual_ = -0.0f;
};

__device__ __forceinline__ void storeOutput(const LinearParams& p, int64_t token, int64_t row,
                                            float sum) {
  Output(p, token, row).store(sum);
}

}  // namespace batchlin::cuda
