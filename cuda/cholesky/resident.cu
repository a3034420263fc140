// Cholesky with one thread block per matrix, the whole triangle in shared memory.
//
// Reads one triangle of a[batch][n][n]; writes the factor and info[batch]. Leaves are FP32 and the
// rest runs on tensor cores. Several matrices share a multiprocessor, so that one's chain of pivots
// hides behind another's memory traffic.
#include "cuda/cholesky/other_triangle.cuh"
#include "cuda/cholesky/pivot_floor.h"
#include "cuda/cholesky/routes.h"
#include "cuda/cholesky/square.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/common/strip_writer.cuh"

namespace batchlin::cuda {
namespace {

// The most warps that a multiprocessor holds, which sets the registers that each may use: 96, or 80
// for many small matrices. Fewer would spill. 18 strips are all that any card's shared memory
// takes.
constexpr int kRoomyWarps = 20;
constexpr int kLeanWarps = 24;
constexpr int kNoFailure = INT32_MAX;

template <Layout Of>
using Scratch = typename StripWriter<Of>::Scratch;

// Shared memory holds the square, a scratch per strip, a scale per row, and the verdict.
template <Layout Of>
constexpr size_t sharedBytes(int strips) {
  return Square::bytes(strips) + strips * (sizeof(Scratch<Of>) + kBlock * sizeof(float)) +
         sizeof(int);
}

template <int Parts, Layout Of, int Warps>
struct ResidentIo {
  static constexpr int kUnroll = Warps == kLeanWarps ? 1 : 2;

  StripWriter<Of> writer;
  const float* scales;
  Scratch<Of>& scratch;
  int& firstFailure;
  int row, n;

  __device__ float2 rowScales() const {
    return {scales[row + fragmentRow(0)], scales[row + fragmentRow(1)]};
  }
  __device__ void prepare(Fragment& f, int block) const {
    f.scaleRows(rowScales());
    f.scaleColumns(*reinterpret_cast<const float4*>(scales + block * kBlock + fragmentColumn()));
  }
  __device__ void store(Fragment f, int block, bool last) {
    f.scaleRows(inverseScales(rowScales()));
    writer.store(f, block, last, scratch);
  }
  __device__ bool shares() const { return false; }
  __device__ void share(const Square&) const {}
  __device__ float pivotFloor() const {
    return cuda::pivotFloor(Parts == kSplit ? Precision::Full : Precision::Float16);
  }
  __device__ void fail(int failure) const {
    if (row + failure < n) atomicMin(&firstFailure, row + failure);
  }
};

// Returns info.
template <int Parts, Layout Of, int Warps>
__device__ __forceinline__ int factorMatrix(const Batch& one) {
  extern __shared__ Cell cells[];
  const int strips = blockDim.x / kWarpSize;
  const int strip = warpId();
  const int row = strip * kBlock;
  const int n = one.n;
  const Square square{cells, strips};
  Cell* const mine = square.cellsOf(strip);
  auto* const scratches = reinterpret_cast<Scratch<Of>*>(square.leafOf(strips).scales);
  Scratch<Of>& scratch = scratches[strip];
  auto* const scales = reinterpret_cast<float*>(scratches + strips);
  int& firstFailure = *reinterpret_cast<int*>(scales + strips * kBlock);

  const int own = row + laneId() % kBlock;
  const float ownDiagonal = own < n ? one.a[own * n + own] : 1;
  const StripReader<Of> input(one.a, n, row, 0);
#pragma unroll 1
  for (int block = 0; block <= strip; ++block) input.copyTo(mine[block].input, block);
  if (laneId() < kBlock) scales[own] = rowScale(ownDiagonal);
  if (threadIdx.x == 0) firstFailure = kNoFailure;
  __syncthreads();
  awaitCopies();

  ResidentIo<Parts, Of, Warps> io{{one.factor, n, row, 0}, scales, scratch, firstFailure, row, n};
  Fragment diagonal = mine[strip].input.load();
  io.prepare(diagonal, strip);
  factorStrip<Parts>(square, strip, diagonal, io);
  if constexpr (Of == Layout::Aligned) {
    zeroRightOfDiagonal(one, row);
  } else {
    zeroOtherTriangle<false>(one, row, min(row + kBlock, n), 0, n);
  }
  __syncthreads();
  return firstFailure == kNoFailure ? 0 : firstFailure + 1;
}

template <int Parts, Layout Of, int Warps>
__global__ void __launch_bounds__(Warps* kWarpSize, 1) choleskyResident(Batch batch) {
  const Batch one = batch.slice(blockIdx.x, 1);
  awaitEarlierKernels();
  int info = factorMatrix<Parts, Of, Warps>(one);
  if (Parts == kHalf && info != 0) {
    __syncthreads();
    info = factorMatrix<kSplit, Of, Warps>(one);
  }
  if (threadIdx.x == 0) *one.info = info;
  if (info != 0) {
    for (int i = threadIdx.x; i < one.n * one.n; i += blockDim.x) one.factor[i] = quietNaN();
  }
}

// Whether fewer registers would let more of the batch run at once.
bool needsMoreWarps(const DeviceFacts& facts, const LaunchShape& shape) {
  const int warps = shape.threads / kWarpSize;
  const int64_t blocks = kRoomyWarps / warps;
  return shape.blocks > blocks * facts.multiprocessors && kLeanWarps / warps > blocks &&
         (blocks + 1) * static_cast<int64_t>(shape.sharedBytes) <= facts.sharedMemoryPerBlock;
}

}  // namespace

void factorResident(const Context& context, const Batch& batch, Precision precision) {
  const int strips = ceilDiv(batch.n, kBlock);
  if (strips > kRoomyWarps) {
    throw Error(ErrorCode::Option,
                "n = " + std::to_string(batch.n) + " is too large to stay in shared memory");
  }
  withLayout(batch.layout(), [&]<Layout Of>() {
    const LaunchShape shape{batch.count, strips * kWarpSize, sharedBytes<Of>(strips)};
    withFlag(precision == Precision::Full, [&]<bool Split>() {
      constexpr int kParts = Split ? kSplit : kHalf;
      // The other layouts lose as much to spilled registers as they gain from more warps.
      if constexpr (Of == Layout::Aligned) {
        if (needsMoreWarps(context.facts, shape)) {
          return launch<choleskyResident<kParts, Of, kLeanWarps>>(context, shape, batch);
        }
      }
      launch<choleskyResident<kParts, Of, kRoomyWarps>>(context, shape, batch);
    });
  });
}

}  // namespace batchlin::cuda
