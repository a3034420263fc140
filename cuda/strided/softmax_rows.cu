// softmax of float64 rows of 17 to 1024 terms: part of a warp to a row, held in registers.
//
// Reads and writes each element once. A float64 exponential takes most of the instructions that
// the memory leaves time for, so there are none to spare for a way through shared memory.
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/strided/indexing.cuh"
#include "cuda/strided/routes.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kFewestHeld = 8, kMostHeld = 32;  // The terms that a thread has room for.
constexpr int kShortest = 17;                   // So that a row's lanes fill a sector.

// Every lane gets the same bits, as both of a pair merge the same two values.
template <class Merge>
__device__ __forceinline__ double acrossLanes(double value, int lanes, Merge merge) {
#pragma unroll 1
  for (int gap = lanes / 2; gap > 0; gap /= 2) {
    value = merge(value, __shfl_xor_sync(kAllLanes, value, gap));
  }
  return value;
}

// A row fills more than half of what its lanes can hold.
template <int Held>
__global__ void __launch_bounds__(kThreads)
    softmaxRowsKernel(const double* from, double* to, int64_t rows, int length, int laneBits) {
  const int lanes = Held > kFewestHeld ? kWarpSize : 1 << laneBits;
  const int64_t row = (int64_t{blockIdx.x} * kThreads + threadIdx.x) >> laneBits;
  const int lane = threadIdx.x & (lanes - 1);
  const int left = row < rows ? length - lane : 0;  // From this thread's first term on.
  const int64_t start = min(row, rows - 1) * length;
  from += start;
  to += start + lane;
  awaitEarlierKernels();

  double terms[Held], largest = -HUGE_VAL, sum = 0;
  // Places outside repeat the last term. Loads that had guards would wait for one another.
#pragma unroll
  for (int i = 0; i < Held; ++i) {
    terms[i] = from[i < Held / 2 ? lane + i * lanes : min(lane + i * lanes, length - 1)];
  }
  // A NaN is passed over here, and reaches the sum.
  const auto larger = [](double a, double b) { return b > a ? b : a; };
#pragma unroll
  for (const double term : terms) largest = larger(largest, term);
  largest = acrossLanes(largest, lanes, larger);
#pragma unroll
  for (int i = 0; i < Held; ++i) {
    if (i < Held / 2 || i * lanes < left) sum += terms[i] = exp(terms[i] - largest);
  }
  const double factor = 1 / acrossLanes(sum, lanes, [](double a, double b) { return a + b; });
#pragma unroll
  for (int i = 0; i < Held; ++i) {
    if (i * lanes < left) to[i * lanes] = terms[i] * factor;
  }
}

template <int Held = kFewestHeld>
void launchRows(const Context& context, const LineParams& p) {
  if constexpr (Held < kMostHeld) {
    if (p.length > Held * kWarpSize) return launchRows<2 * Held>(context, p);
  }
  const int laneBits = std::bit_width<uint64_t>(partsOf(p.length, Held) - 1);
  launch<softmaxRowsKernel<Held>>(context, {partsOf(p.slabs, kThreads >> laneBits), kThreads},
                                  static_cast<const double*>(p.x), static_cast<double*>(p.out),
                                  p.slabs, static_cast<int>(p.length), laneBits);
}

}  // namespace

bool trySoftmaxOfRows(const Context& context, const LineParams& params) {
  if (params.type != Element::Float64 || params.width > 1) return false;
  if (params.length < kShortest || params.length > kMostHeld * kWarpSize) return false;
  launchRows(context, params);
  return true;
}

}  // namespace batchlin::cuda
