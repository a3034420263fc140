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
constexpr int kOut = kMostMapInputs;  // The place of out among the operands.

// The offsets of a thread's elements in each operand. Those past the end repeat its first element,
// so that loads need no guard.
template <int Count>
struct Share {
  static constexpr int kCount = Count;
  const MapParams& params;
  const int64_t first;

  __device__ bool has(int i) const { return first + i * kThreads < params.axes.count; }
  __device__ int64_t index(int i) const { return has(i) ? first + i * kThreads : first; }
  __device__ int64_t stride(int operand, int axis) const {
    return operand == kOut ? params.out.strides[axis] : params.inputs[operand].strides[axis];
  }
};

// One axis. No offset is kept, which leaves the registers for 32 bytes of each input in flight.
template <class T>
struct FlatShare : Share<32 / sizeof(T)> {
  __device__ FlatShare(const MapParams& params, int64_t first)
      : Share<32 / sizeof(T)>{params, first} {}
  __device__ int64_t offset(int operand, int i) const {
    return this->index(i) * this->stride(operand, 0);
  }
};

// Any axes. An element's divisions serve all operands.
struct StridedShare : Share<4> {
  int64_t offsets[kOut + 1][kCount] = {};

  __device__ StridedShare(const MapParams& params, int64_t first) : Share{params, first} {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      unravel(params.axes, index(i), [&](int axis, int64_t position) {
#pragma unroll
        for (int at = 0; at <= kOut; ++at) offsets[at][i] += position * stride(at, axis);
      });
    }
  }
  __device__ int64_t offset(int operand, int i) const { return offsets[operand][i]; }
};

template <class T, class Mine>
__global__ void __launch_bounds__(kThreads, 3) mapKernel(const __grid_constant__ MapParams params) {
  awaitEarlierKernels();
  constexpr int kCount = Mine::kCount;
  const int64_t first = int64_t{blockIdx.x} * (kThreads * kCount) + threadIdx.x;
  if (first >= params.axes.count) return;
  const Mine mine(params, first);

  T values[kMostMapInputs][kCount] = {};
#pragma unroll
  for (int at = 0; at < kMostMapInputs; ++at) {
    if (at >= inputsOf(params.op)) continue;
    loadElements(
        params.inputs[at], [&](int i) { return mine.offset(at, i); }, values[at]);
  }
  withMapOp(params.op, [&](auto tag) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values[0][i] = mapped<decltype(tag)::kOp>(values[0][i], values[1][i], values[2][i]);
    }
  });
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (mine.has(i)) storeElement(params.out, mine.offset(kOut, i), values[0][i]);
  }
}

template <class T, class Mine>
void launchMap(const Context& context, const MapParams& params) {
  const int64_t blocks = ceilDiv(params.axes.count, kThreads * Mine::kCount);
  launch<mapKernel<T, Mine>>(context, {blocks, kThreads}, params);
}

template <class T>
void mapAs(const Context& context, const MapParams& params) {
  (params.axes.rank == 1 ? launchMap<T, FlatShare<T>> : launchMap<T, StridedShare>)(context,
                                                                                    params);
}

}  // namespace

void map(const Context& context, const MapParams& params) {
  (params.wide() ? mapAs<double> : mapAs<float>)(context, params);
}

}  // namespace batchlin::cuda
