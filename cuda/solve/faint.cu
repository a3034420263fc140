// Scales the faint right-hand sides (faint.cuh) of a solve whose route does not do so itself.
//
// A block's threads are [member][row][column]. It takes a few neighbouring columns of its members.
#include <algorithm>
#include <bit>

#include "cuda/common/broadcast.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"
#include "cuda/solve/faint.cuh"
#include "cuda/solve/routes.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kRowsPerThread = 8;

struct Columns {
  int across, down;  // Threads of a member. Both are powers of two.
  bool* faint;       // [member][column]
};

// Before the solve it copies b to x, scaled where it is faint. After it, it scales those back.
template <class T, bool Before>
__global__ void __launch_bounds__(kThreads)
    scaleColumns(const __grid_constant__ SolveParams p, Columns job) {
  __shared__ bool solid[kThreads];
  const int team = threadIdx.x / (job.across * job.down), lane = threadIdx.x % job.across;
  const int top = threadIdx.x / job.across % job.down, slot = team * job.across + lane;
  const int64_t unit = int64_t{blockIdx.x} * (kThreads / (job.across * job.down)) + team;
  const int64_t units = ceilDiv(p.k, job.across), member = unit / units;
  const int64_t column = (unit - member * units) * job.across + lane;
  const bool inside = member < p.batch && column < p.k;
  const int64_t rows = inside ? p.n : 0;
  T* const x = static_cast<T*>(p.x) + member * p.n * p.k + column;
  bool* const faint = job.faint + member * p.k + column;
  solid[threadIdx.x] = false;
  __syncthreads();
  awaitEarlierKernels();

  if constexpr (Before) {
    const T* const b = static_cast<const T*>(p.b.data) + offsetOf(p, p.b, member) + column;
    Magnitude<T> largest;
    for (int64_t first = top; first < rows; first += kRowsPerThread * job.down) {
      T values[kRowsPerThread];
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i) {
        values[i] = first + i * job.down < rows ? b[(first + i * job.down) * p.k] : 0;
      }
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i) {
        largest.add(values[i]);
        if (first + i * job.down < rows) x[(first + i * job.down) * p.k] = values[i];
      }
    }
    if (!largest.isFaint()) solid[slot] = true;
    __syncthreads();
    if (inside && top == 0) *faint = !solid[slot];
  }
  if (!inside || (Before ? solid[slot] : !*faint)) return;
  for (int64_t row = top; row < rows; row += job.down) {
    x[row * p.k] *= Before ? kFaintScale<T> : 1 / kFaintScale<T>;
  }
}

}  // namespace

void solveWithFaintScaled(const Context& context, const SolveParams& p,
                          const std::function<void(const SolveParams&)>& solve) {
  const auto cover = [](int64_t count, int most) {
    return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(count, most)));
  };
  const Workspace faint(context.pool, p.batch * p.k * sizeof(bool));
  Columns job{cover(p.k, 8), 0, reinterpret_cast<bool*>(faint.data())};
  job.down = cover(ceilDiv(p.n, kRowsPerThread), kThreads / job.across);
  const LaunchShape shape{
      ceilDiv(p.batch * ceilDiv(p.k, job.across), kThreads / (job.across * job.down)), kThreads};
  withFloatType(p.dtype, [&]<class T>() {
    launch<scaleColumns<T, true>>(context, shape, p, job);
    solve(inPlace(p));
    launch<scaleColumns<T, false>>(context, shape, p, job);
  });
}

}  // namespace batchlin::cuda
