// Runs the steps of native/core/lu_step.h, with a thread, a warp or a block to an item.
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/lu/lu.h"
#include "cuda/runtime/plan_check.h"
#include "native/core/lu_step.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
// The longest spans for a thread, and for a warp.
constexpr int64_t kThreadSpan = 16, kWarpSpan = 512;

struct Team {
  static constexpr int kRun = 1;
  int lane, size;

  template <class V, class Op>
  __device__ V all(V value, Op op) const {
    struct Words {
      uint32_t of[sizeof(V) / 4];
    };
    __shared__ Words ofWarps[kThreads / kWarpSize];
    if (size == 1) return value;
#pragma unroll 1
    for (int step = 1; step < kWarpSize; step *= 2) {
      Words other = bitCast<Words>(value);
      for (uint32_t& word : other.of) word = __shfl_xor_sync(kAllLanes, word, step);
      value = op(value, bitCast<V>(other));
    }
    if (size == kWarpSize) return value;
    __syncthreads();
    if (laneId() == 0) ofWarps[lane / kWarpSize] = bitCast<Words>(value);
    __syncthreads();
    value = bitCast<V>(ofWarps[0]);
#pragma unroll 1
    for (int warp = 1; warp < kThreads / kWarpSize; ++warp) {
      value = op(value, bitCast<V>(ofWarps[warp]));
    }
    return value;
  }

  __device__ void sync() const {
    if (size == kWarpSize) __syncwarp();
    if (size == kThreads) __syncthreads();
  }

  __device__ void raise(int32_t* flag) const { *flag = 1; }
};

template <class T, class Step>
__global__ void __launch_bounds__(kThreads)
    runStep(const __grid_constant__ Step step, int64_t items, int size) {
  const int64_t item = int64_t{blockIdx.x} * (kThreads / size) + threadIdx.x / size;
  awaitEarlierKernels();
  if (item < items) step.template run<T>(item, Team{static_cast<int>(threadIdx.x % size), size});
}

}  // namespace

void luStep(const Context& context, const LuStep& any) {
  const auto run = [&]<class Step>(const Step& step) {
    const int64_t span = step.span(), items = step.items();
    const int size = span <= kThreadSpan ? 1 : span <= kWarpSpan ? kWarpSize : kThreads;
    withFloatType(any.dtype, [&]<class T>() {
      launch<runStep<T, Step>>(context, {ceilDiv(items, kThreads / size), kThreads}, step, items,
                               size);
    });
  };
  std::visit(run, any.step);
}

}  // namespace batchlin::cuda
