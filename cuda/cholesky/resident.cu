// Cholesky with one thread block per matrix, the whole triangle in shared memory.
//
// Reads one triangle of a[batch][n][n]; writes the factor and info[batch]. Leaves are FP32 and the
// rest runs on tensor cores. It needs few registers, so that several matrices share a
// multiprocessor and one's chain of pivots hides behind another's memory traffic.
#include "cuda/cholesky/routes.h"
#include "cuda/cholesky/square.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/common/strip_view.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kNoFailure = INT32_MAX;

// Shared memory holds the records, a scratch patch per strip, a scale per row, and the verdict.
constexpr size_t sharedBytes(int strips) {
  return (cellsBefore(strips) + strips) * sizeof(Cell) + strips * kBlock * sizeof(float) +
         sizeof(int);
}

template <bool Direct>
struct ResidentIo {
  StripView<Direct> view;
  const float* scales;
  Patch& scratch;
  int& firstFailure;
  int row, n;

  __device__ float2 rowScales() const {
    return {scales[row + fragmentRow(0)], scales[row + fragmentRow(1)]};
  }
  __device__ void prepare(Fragment& f, int block) const {
    f.scaleRows(rowScales());
    f.scaleColumns(*reinterpret_cast<const float4*>(scales + block * kBlock + fragmentColumn()));
  }
  __device__ void store(Fragment f, int block) const {
    f.scaleRows(inverseScales(rowScales()));
    view.store(f, block, scratch);
  }
  __device__ void share(const SplitBlock&, int) const {}
  __device__ void shareLeaf(const SplitBlock&, bool, const SplitBlock&) const {}
  __device__ float pivotFloor() const { return 0; }
  __device__ void fail(int failure) const {
    if (row + failure < n) atomicMin(&firstFailure, row + failure);
  }
};

template <int Parts, bool Direct>
__global__ void __launch_bounds__(kMaxThreads) choleskyResident(Batch batch) {
  extern __shared__ Cell cells[];
  const int strips = blockDim.x / kWarpSize;
  const int strip = warpId();
  const int row = strip * kBlock;
  Cell* const record = cells + cellsBefore(strip);
  Patch& scratch = cells[cellsBefore(strips) + strip].input;
  auto* const scales = reinterpret_cast<float*>(cells + cellsBefore(strips) + strips);
  int& firstFailure = *reinterpret_cast<int*>(scales + strips * kBlock);
  const Batch one = batch.slice(blockIdx.x, 1);
  const int n = batch.n;
  const StripView<Direct> view(one.a, one.factor, n, batch.upper, row, 0);

  awaitEarlierKernels();
  const int own = row + laneId() % kBlock;
  const float ownDiagonal = own < n ? one.a[own * n + own] : 1;
#pragma unroll 1
  for (int block = 0; block <= strip; ++block) {
    view.copyTo(record[block].input, block);
  }
  if (laneId() < kBlock) scales[own] = rowScale(ownDiagonal);
  if (threadIdx.x == 0) firstFailure = kNoFailure;
  __syncthreads();
  awaitCopies();

  ResidentIo<Direct> io{view, scales, scratch, firstFailure, row, n};
  Fragment diagonal = record[strip].input.load();
  io.prepare(diagonal, strip);
  factorStrip<Parts>(cells, scratch, strip, strips, diagonal, io);
  zeroBesideDiagonal<Direct>(one.factor, n, batch.upper, row, 0, n);

  __syncthreads();
  const bool failed = firstFailure != kNoFailure;
  if (threadIdx.x == 0) *one.info = failed ? firstFailure + 1 : 0;
  if (failed) {
    for (int i = threadIdx.x; i < n * n; i += blockDim.x) one.factor[i] = quietNaN();
  }
}

}  // namespace

void factorResident(const Context& context, const Batch& batch) {
  const int strips = ceilDiv(batch.n, kBlock);
  if (strips > kMaxThreads / kWarpSize) {
    throw Error(ErrorCode::Option,
                "n = " + std::to_string(batch.n) + " is too large to stay in shared memory");
  }
  const LaunchShape shape{batch.count, strips * kWarpSize, sharedBytes(strips)};
  withFlag(batch.direct(),
           [&]<bool Direct>() { launch<choleskyResident<kSplit, Direct>>(context, shape, batch); });
}

}  // namespace batchlin::cuda
