// The workspace of a split product, and the kernel that adds its parts.
#include <algorithm>

#include "cuda/common/divisor.h"
#include "cuda/matmul/member.cuh"
#include "cuda/matmul/splits.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kMostSplits = 4096;
constexpr int kMostSharers = 32;
constexpr int kInFlight = 4;
// So that a kernel counts the terms of its run in an int.
constexpr int64_t kMostTerms = 1 << 30;

struct Parts {
  Members members;
  OutStrides out;
  int splits;
  int outputs;  // To a block. The rest of its threads share their parts.
  Divisor elements, n;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    addParts(const __grid_constant__ MatmulParams p, Parts job, const T* parts) {
  __shared__ T sums[kThreads];
  const int sharers = kThreads / job.outputs, sharer = threadIdx.x / job.outputs;
  const auto [index, element] =
      job.elements.divide(blockIdx.x * job.outputs + threadIdx.x % job.outputs);
  const bool inside = index < job.members.count;
  const int64_t step = job.elements.value();
  const T* const own = parts + int64_t{index} * job.splits * step + element;
  awaitEarlierKernels();

  T sum = 0;
  for (int first = sharer; inside && first < job.splits; first += kInFlight * sharers) {
    T x[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      x[i] = first + i * sharers < job.splits ? own[(first + i * sharers) * step] : 0;
    }
    sum += (x[0] + x[1]) + (x[2] + x[3]);
  }
  sum = addSharers(sums + threadIdx.x, sum, sharer, sharers, job.outputs);
  if (!inside || sharer != 0) return;
  const auto [row, column] = job.n.divide(element);
  const int64_t member = job.members.first + index;
  storeAs(p.out, p.dtype, member * job.out.member + row * job.out.row + column,
          Epilogue(p, member).finish(row, column, sum));
}

}  // namespace

Splits::Splits(const MatmulParams& p, int unit) {
  requirePlan(p.plan.splits <= kMostSplits, "there are too many splits");
  const int64_t even = ceilDiv(ceilDiv(p.k, static_cast<int>(p.plan.splits)), unit) * unit;
  terms = static_cast<int>(std::clamp<int64_t>(even, unit, kMostTerms));
  count = static_cast<int>(std::max<int64_t>(ceilDiv(p.k, terms), 1));
}

void multiplyInSplits(const Context& context, const MatmulParams& p, Members members,
                      OutStrides out, const Splits& splits,
                      const std::function<void(const MatmulParams&)>& multiply) {
  if (splits.count == 1) return multiply(p);
  const int64_t outputs = members.count * p.m * p.n;
  requirePlan(outputs <= INT32_MAX - kThreads, "the result is too large to be split");
  MatmulParams ofParts = p;
  ofParts.dtype = p.dtype == Dtype::Float64 ? Dtype::Float64 : Dtype::Float32;
  const Workspace parts(context.pool, outputs * splits.count * sizeOf(ofParts.dtype));
  ofParts.out = parts.data();
  ofParts.alpha = 1;
  ofParts.residual = {};
  multiply(ofParts);

  const int sharers =
      std::min<int>(std::bit_ceil<unsigned>(ceilDiv(splits.count, 2 * kInFlight)), kMostSharers);
  const Parts job{members, out, splits.count, kThreads / sharers, Divisor(p.m * p.n), Divisor(p.n)};
  withSumType(p, [&]<class T>() {
    launch<addParts<T>>(context, {ceilDiv(outputs, job.outputs), kThreads}, p, job,
                        reinterpret_cast<const T*>(parts.data()));
  });
}

}  // namespace batchlin::cuda
