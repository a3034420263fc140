// Lays out the workspace of the tensor-core route and queues its steps.
#include "cuda/matmul/narrow_job.h"
#include "cuda/runtime/cublas_lt.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// Past this the float32 sum of the stages could lose more than the contract allows.
constexpr int64_t kLargestDepth = 1 << 17;

}  // namespace

void multiplyOnTensorCores(const Context& context, const MatmulParams& p, Members members) {
  requirePlan(p.dtype != Dtype::Float64 && p.k >= 1 && p.k <= kLargestDepth,
              "the tensor-core route takes float32 and float16, with k from 1 to 131072");
  NarrowJob job{members,
                p.plan.precision == Precision::Full ? kSplit : kHalf,
                static_cast<int>(ceilDiv(p.k, kTile)),
                {p.m, isShared(p.a) && isShared(p.gate) ? 1 : members.count, nullptr, nullptr},
                {p.n, isShared(p.b) ? 1 : members.count, nullptr, nullptr},
                nullptr};
  const int64_t aTiles = job.a.copies * job.a.tiles(), bTiles = job.b.copies * job.b.tiles();
  const int64_t ownTiles = p.symmetric ? 0 : bTiles;  // Of b, which may be a.
  const size_t rangeBytes = (aTiles + ownTiles) * kTile * sizeof(RowRange);
  const Workspace small(context.pool, rangeBytes + job.outputTiles() * sizeof(int));
  const Workspace a(context.pool, p.gate.data ? 0 : aTiles * job.tileRowBytes());
  const Workspace b(context.pool, ownTiles * job.tileRowBytes());
  job.a.ranges = reinterpret_cast<RowRange*>(small.data());
  job.b.ranges = job.a.ranges + aTiles * kTile;
  job.redo = reinterpret_cast<int*>(small.data() + rangeBytes);
  job.a.values = a.data();
  job.b.values = b.data();
  if (p.symmetric) job.b = job.a;
  check(cudaMemsetAsync(small.data(), 0, rangeBytes, context.stream), "clearing memory");

  narrowOperands(context, p, job);
  if (p.plan.cublasLt) {
    const int64_t rows = aTiles * kTile, columns = bTiles * kTile, depth = job.depthTiles * kTile;
    const Workspace product(context.pool, rows * columns * sizeof(float));
    auto* const sums = reinterpret_cast<float*>(product.data());
    context.cublasLt.multiply(context, {Operand::Float16, rows, columns, depth, job.a.values, depth,
                                        job.b.values, depth, sums, columns, false, 1});
    finishNarrow(context, p, job, sums);
  } else {
    multiplyNarrow(context, p, job);
  }
  multiplyPlainly(context, p, members, job.redo);
}

}  // namespace batchlin::cuda
