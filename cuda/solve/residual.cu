// Residuals are summed in twice float64's precision, so that what they show is the error of x and
// not their own. Reading A bounds the kernel either way.
#include "cuda/solve/residual.h"

#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kWarps = 16;
constexpr int kThreads = kWarps * kWarpSize;

struct RowSum {
  double high = 0, low = 0, squares = 0;

  __device__ void add(const RowSum& other) {
    const double sum = __dadd_rn(high, other.high), taken = sum - high;
    low += (high - (sum - taken)) + (other.high - taken) + other.low;
    high = sum;
    squares += other.squares;
  }

  __device__ void addProduct(double a, double b) {
    const double product = __dmul_rn(a, b);
    add({product, fma(a, b, -product), product * product});
  }

  __device__ void joinLanes() {
    for (int apart = 1; apart < kWarpSize; apart *= 2) {
      add({__shfl_xor_sync(kAllLanes, high, apart), __shfl_xor_sync(kAllLanes, low, apart),
           __shfl_xor_sync(kAllLanes, squares, apart)});
    }
  }
};

// As integers, numbers without a sign keep their order, and NaN is the greatest.
__device__ void raise(double* most, double value) {
  atomicMax(reinterpret_cast<unsigned long long*>(most), __double_as_longlong(value) & INT64_MAX);
}

// A block takes 32 rows of one right-hand side. A row of A is partly a row of the stored triangle,
// which one warp sums, and partly a column, which one lane of every warp sums.
template <class T>
__global__ void __launch_bounds__(kThreads) sumResiduals(Refinement<T> work, bool fromZero) {
  __shared__ double parts[3][kWarps + 1][kWarpSize];
  const int n = work.systems.batch.n, runs = ceilDiv(n, kWarpSize), warp = warpId();
  const int64_t k = work.systems.k, side = blockIdx.x / runs, member = side / k, column = side % k;
  const int top = blockIdx.x % runs * kWarpSize, rows = min(n - top, kWarpSize);
  const SpdSystems<T> own = work.systems.slice(member, 1);
  const BatchOf<T>& one = own.batch;
  const double* const scales = work.scales + member * n;
  const T* const x = own.x + column;
  const auto share = [&](int from, int row, const RowSum& sum) {
    parts[0][from][row] = sum.high, parts[1][from][row] = sum.low,
    parts[2][from][row] = sum.squares;
  };
  awaitEarlierKernels();
  if (!fromZero && work.units[side] == 0) return;

  const int row = min(top + laneId(), n - 1);
  RowSum total;
  if (!fromZero) {
    for (int line = top + warp; line < top + rows; line += kWarps) {
      RowSum sum;
      const double scale = -scales[line];
#pragma unroll 4
      for (int at = one.triangleBegin(line) + laneId(); at < one.triangleEnd(line);
           at += kWarpSize) {
        sum.addProduct(one.a[int64_t{line} * n + at] * scale, x[at * k]);
      }
      sum.joinLanes();
      if (laneId() == 0) share(kWarps, line - top, sum);
    }
    RowSum sum;
    const double scale = -scales[row];
    const int end = one.upper ? top + rows : n;
#pragma unroll 4
    for (int line = (one.upper ? 0 : top) + warp; line < end; line += kWarps) {
      const bool stored = one.upper ? line < row : line > row;
      sum.addProduct((stored ? one.a[int64_t{line} * n + row] : 0) * scale, x[line * k]);
    }
    share(warp, laneId(), sum);
    __syncthreads();
  }
  if (threadIdx.x >= rows) return;
  for (int from = 0; from <= kWarps && !fromZero; ++from) {
    total.add(
        {parts[0][from][threadIdx.x], parts[1][from][threadIdx.x], parts[2][from][threadIdx.x]});
  }
  total.addProduct(own.b[row * k + column], scales[row]);
  const double residual = total.high + total.low;
  work.residuals[(member * n + row) * k + column] = residual;
  raise(&work.sizes[side].largest, residual);
  raise(&work.sizes[side].terms, sqrt(total.squares));
}

template <class T, bool Apply>
__global__ void __launch_bounds__(kThreads) convert(Refinement<T> work) {
  awaitEarlierKernels();
  const SpdSystems<T>& systems = work.systems;
  const int64_t at = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (at >= systems.batch.count * systems.unknowns()) return;
  const double unit = work.units[at / systems.unknowns() * systems.k + at % systems.k];
  if (!Apply) work.corrections[at] = unit == 0 ? 0 : work.residuals[at] / unit;
  if (Apply && unit != 0)
    systems.x[at] += work.corrections[at] * unit * work.scales[at / systems.k];
}

template <class T>
LaunchShape forUnknowns(const Refinement<T>& work) {
  return {ceilDiv(work.systems.batch.count * work.systems.unknowns(), kThreads), kThreads};
}

}  // namespace

template <class T>
void findResiduals(const Context& context, const Refinement<T>& work, bool fromZero) {
  const int64_t sides = work.systems.batch.count * work.systems.k;
  check(cudaMemsetAsync(work.sizes, 0, sides * sizeof(ResidualSize), context.stream),
        "clearing memory");
  launch<sumResiduals<T>>(context, {sides * ceilDiv(work.systems.batch.n, kWarpSize), kThreads},
                          work, fromZero);
}

template <class T>
void narrowResiduals(const Context& context, const Refinement<T>& work) {
  launch<convert<T, false>>(context, forUnknowns(work), work);
}

template <class T>
void applyCorrections(const Context& context, const Refinement<T>& work) {
  launch<convert<T, true>>(context, forUnknowns(work), work);
}

template void findResiduals(const Context&, const Refinement<float>&, bool);
template void findResiduals(const Context&, const Refinement<double>&, bool);
template void narrowResiduals(const Context&, const Refinement<float>&);
template void narrowResiduals(const Context&, const Refinement<double>&);
template void applyCorrections(const Context&, const Refinement<float>&);
template void applyCorrections(const Context&, const Refinement<double>&);

}  // namespace batchlin::cuda
