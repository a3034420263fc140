// Products with a few rows or columns, such as a matrix times a vector: k is shared among threads.
//
// A thread block makes a run of outputs along the longer side. Threads lie along k or along that
// side, whichever the larger operand has adjacent in memory. Bound by memory traffic.
#include <type_traits>

#include "cuda/matmul/member.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 512;
// Terms that are summed in T before they join a float64 sum, and runs before that joins the total.
constexpr int kRun = 8;
constexpr int kChain = 64;

struct ThinJob {
  Members members;
  bool tall;    // The longer side is m.
  bool alongK;  // Adjacent threads take adjacent k.
  int outputs;  // To a block: a power of two.
};

template <class T, class View>
__global__ void __launch_bounds__(kThreads,
                                  sizeof(T) == 4 || std::is_same_v<View, BareView> ? 2 : 1)
    multiplyByDots(const __grid_constant__ MatmulParams p, ThinJob job) {
  __shared__ double sums[kThreads];
  const int sharers = kThreads / job.outputs;
  const int output = job.alongK ? threadIdx.x / sharers : threadIdx.x % job.outputs;
  const int sharer = job.alongK ? threadIdx.x % sharers : threadIdx.x / job.outputs;
  const int64_t longSide = job.tall ? p.m : p.n, shortSide = job.tall ? p.n : p.m;
  const int64_t runs = ceilDiv(longSide, job.outputs);
  const int64_t member = job.members.first + blockIdx.x / shortSide / runs;
  const int64_t along = blockIdx.x / shortSide % runs * job.outputs + output;
  const int64_t across = blockIdx.x % shortSide;
  const int64_t row = job.tall ? along : across, column = job.tall ? across : along;
  const View a(operandOf(p, Side::Left, member)), b(operandOf(p, Side::Right, member));
  awaitEarlierKernels();

  double sum = 0, total = 0;
  int runsDone = 0;
  for (int64_t first = sharer; along < longSide && first < p.k; first += kRun * sharers) {
    T left[kRun], right[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const int64_t k = first + i * sharers;
      right[i] = k < p.k ? b.template at<T>(column, k) : 0;
      left[i] = k < p.k ? a.template at<T>(row, k) : 0;
    }
    T part = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i) part = fma(left[i], right[i], part);
    sum += part;
    if (++runsDone % kChain == 0) {
      total += sum;
      sum = 0;
    }
  }

  double& own = sums[sharer * job.outputs + output];
  own = total + sum;
  for (int half = sharers / 2; half > 0; half /= 2) {
    __syncthreads();
    if (sharer < half) own += (&own)[half * job.outputs];
  }
  if (sharer == 0) Epilogue(p, member).store(row, column, static_cast<T>(own));
}

}  // namespace

void multiplyThin(const Context& context, const MatmulParams& p, Members members) {
  ThinJob job{members, p.m > p.n, false, 16};
  const Matrices& larger = job.tall ? p.a : p.b;
  const int64_t longSide = job.tall ? p.m : p.n;
  job.alongK = larger.columnStride == 1;
  // No more sharers than k gives a run of terms each, and no more outputs than there are.
  if (job.alongK) job.outputs = 2;
  while (job.outputs < kThreads && kThreads / job.outputs * kRun > 2 * p.k) job.outputs *= 2;
  while (job.outputs > 1 && job.outputs / 2 >= longSide) job.outputs /= 2;
  const int64_t blocks = members.count * ceilDiv(longSide, job.outputs) * (job.tall ? p.n : p.m);
  withOperands(p, [&]<class T, class View>() {
    launch<multiplyByDots<T, View>>(context, {blocks, kThreads}, p, job);
  });
}

}  // namespace batchlin::cuda
