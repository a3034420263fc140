// Products with a few rows or columns, such as a matrix times a vector: k is shared among threads.
//
// It takes operands of any types, with a gate. Neighbouring threads lie along k or along the longer
// side, whichever the larger operand has adjacent in memory. Bound by memory traffic.
#include <algorithm>
#include <bit>
#include <type_traits>

#include "cuda/matmul/member.cuh"
#include "cuda/matmul/splits.h"
#include "cuda/matmul/thin_few.h"
#include "cuda/runtime/grid_steps.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
// A sum has three levels: terms in a run, runs in a chain, and the chains.
constexpr int kRun = 8;
constexpr int kChain = 64;
// Each term has loads of its own, so it takes as long as this many operations.
constexpr double kTermFlops = 16;

// A block's threads are [unit][sharer][output]. A unit is a few neighbouring outputs along the
// longer side. Each count is a power of two.
struct ThinJob {
  Members members;
  Splits splits;
  bool tall;  // The longer side is m.
  int outputBits, sharerBits;
  int64_t unitsAlong;
  unsigned firstBlock = 0;
};

template <class T, class View>
__global__ void __launch_bounds__(kThreads,
                                  sizeof(T) == 4 || std::is_same_v<View, BareView> ? 4 : 2)
    multiplyByDots(const __grid_constant__ MatmulParams p, const __grid_constant__ ThinJob job) {
  __shared__ T sums[kThreads];
  const int outputs = 1 << job.outputBits, sharers = 1 << job.sharerBits;
  const int sharer = (threadIdx.x >> job.outputBits) & (sharers - 1);
  const unsigned block = job.firstBlock + blockIdx.x;
  const int split = block % job.splits.count;
  const int64_t unit = (int64_t{block / job.splits.count} * kThreads + threadIdx.x) >>
                       (job.outputBits + job.sharerBits);
  const int64_t longSide = job.tall ? p.m : p.n, shortSide = job.tall ? p.n : p.m;
  const int64_t line = unit / shortSide, across = unit - line * shortSide;
  const int64_t index = line / job.unitsAlong, member = job.members.first + index;
  const int64_t along = (line - index * job.unitsAlong) * outputs + (threadIdx.x & (outputs - 1));
  const int64_t row = job.tall ? along : across, column = job.tall ? across : along;
  const bool inside = along < longSide && index < job.members.count;
  const int64_t begin = int64_t{split} * job.splits.terms;
  const int terms = inside ? min(p.k - begin, int64_t{job.splits.terms}) : 0;
  const View a(operandOf(p, Side::Left, member)), b(operandOf(p, Side::Right, member));
  awaitEarlierKernels();

  T chain = 0, total = 0;
  int runs = 0;
  for (int first = sharer; first < terms; first += kRun * sharers) {
    T left[kRun], right[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const int term = first + i * sharers;
      right[i] = term < terms ? b.template at<T>(column, begin + term) : 0;
      left[i] = term < terms ? a.template at<T>(row, begin + term) : 0;
    }
    T run = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i) run = fma(left[i], right[i], run);
    chain += run;
    if (++runs % kChain == 0) {
      total += chain;
      chain = 0;
    }
  }

  total = addSharers(sums + threadIdx.x, total + chain, sharer, sharers, outputs);
  if (!inside || sharer != 0) return;
  Epilogue(p, member, job.splits.matrixOf(job.members, index, split)).store(row, column, total);
}

int bitsToCover(int64_t count) { return std::bit_width<uint64_t>(std::max<int64_t>(count, 1) - 1); }

}  // namespace

void multiplyThin(const Context& context, const MatmulParams& p, Members members) {
  if (tryFewSums(context, p, members)) return;
  ThinJob job{members, Splits(p, kWarpSize), p.m > p.n, 0, 0, 0};
  const int64_t longSide = std::max(p.m, p.n);
  if ((job.tall ? p.a : p.b).columnStride != 1) {
    job.outputBits = bitsToCover(std::min<int64_t>(longSide, kWarpSize));
  }
  // No more sharers than there are runs.
  const int64_t runs = ceilDiv(std::min<int64_t>(p.k, job.splits.terms), kRun);
  job.sharerBits = bitsToCover(std::min<int64_t>(runs, kThreads >> job.outputBits));
  job.unitsAlong = ceilDiv(longSide, 1 << job.outputBits);
  const int64_t units = members.count * job.unitsAlong * std::min(p.m, p.n);
  const int64_t blocks =
      ceilDiv(units, kThreads >> (job.outputBits + job.sharerBits)) * job.splits.count;
  requirePlan(blocks <= INT32_MAX, "the result is too large");
  const GridWork work{blocks, kTermFlops * members.count * p.m * p.n * p.k, sizeOf(p.dtype)};
  const auto multiply = [&](const MatmulParams& params) {
    forGridSteps(context, p.watch, work, [&](unsigned first, int64_t count) {
      job.firstBlock = first;
      withOperands(p, [&]<class T, class View>() {
        launch<multiplyByDots<T, View>>(context, {count, kThreads}, params, job);
      });
    });
  };
  multiplyInSplits(context, p, members, OutStrides::dense(p), job.splits, multiply);
}

}  // namespace batchlin::cuda
