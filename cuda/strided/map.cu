// The generic map: one operation on each element of strided operands, as MapParams defines it.
//
// A thread takes a few elements, a block's width apart, and reads them all before it writes any.
// Bound by memory traffic. Operands that collapse to one axis need no division to be addressed.
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/strided/elements.cuh"
#include "cuda/strided/strided.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kPerThread = 4;
constexpr int kOut = kMostMapInputs;  // The place of out's offsets, after those of the inputs.

using Offsets = int64_t[kMostMapInputs + 1][kPerThread];

// A thread's places past the end repeat its first element, so that loads need no guard.
template <bool Flat>
__device__ __forceinline__ void locate(const MapParams& params, int64_t first, Offsets& offsets) {
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const int64_t index = first + i * kThreads < params.axes.count ? first + i * kThreads : first;
    const auto advance = [&](int axis, int64_t position) {
#pragma unroll
      for (int at = 0; at < kMostMapInputs; ++at) {
        offsets[at][i] += position * params.inputs[at].strides[axis];
      }
      offsets[kOut][i] += position * params.out.strides[axis];
    };
    if constexpr (Flat) {
      advance(0, index);
    } else {
      unravel(params.axes, index, advance);
    }
  }
}

template <class T, bool Flat>
__global__ void __launch_bounds__(kThreads) mapKernel(const __grid_constant__ MapParams params) {
  awaitEarlierKernels();
  const int64_t first = int64_t{blockIdx.x} * (kThreads * kPerThread) + threadIdx.x;
  if (first >= params.axes.count) return;
  Offsets offsets = {};
  locate<Flat>(params, first, offsets);

  T values[kMostMapInputs][kPerThread] = {};
#pragma unroll
  for (int at = 0; at < kMostMapInputs; ++at) {
    if (at < inputsOf(params.op)) loadElements(params.inputs[at], offsets[at], values[at]);
  }
  withMapOp(params.op, [&](auto tag) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      values[0][i] = mapped<decltype(tag)::kOp>(values[0][i], values[1][i], values[2][i]);
    }
  });
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (first + i * kThreads < params.axes.count) {
      storeElement(params.out, offsets[kOut][i], values[0][i]);
    }
  }
}

}  // namespace

void map(const Context& context, const MapParams& params) {
  const LaunchShape shape{ceilDiv(params.axes.count, kThreads * kPerThread), kThreads};
  withFlag(params.axes.rank == 1, [&]<bool Flat>() {
    if (params.wide()) {
      launch<mapKernel<double, Flat>>(context, shape, params);
    } else {
      launch<mapKernel<float, Flat>>(context, shape, params);
    }
  });
}

}  // namespace batchlin::cuda
