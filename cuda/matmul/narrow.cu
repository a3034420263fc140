// The two passes over the operands that come before a tensor-core product: the first finds each
// row's largest entry, and the second counts what range.cuh asks about and writes the FP16 parts.
//
// A thread block takes one tile of either operand, a warp to each strip. Bound by memory traffic.
#include "cuda/matmul/range.cuh"
#include "cuda/product/packed_product.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = kStrips * kWarpSize;
constexpr int kAtOnce = 4;  // Blocks.

class SurveyedStrip {
 public:
  // The second pass runs backwards, so that it starts on what the first left in L2.
  __device__ SurveyedStrip(const MatmulParams& p, const NarrowJob& job, int64_t block)
      : p_(p),
        job_(job),
        left_(block / job.depthTiles < job.a.copies * job.a.tiles()),
        operand_(left_ ? job.a : job.b),
        tile_(block / job.depthTiles - (left_ ? 0 : job.a.copies * job.a.tiles())),
        column_(block % job.depthTiles * kTile),
        view_(operandOf(p, left_ ? Side::Left : Side::Right,
                        job.members.first + tile_ / operand_.tiles())) {}

  // Calls visit(fragment, block) for each block.
  template <class Visit>
  __device__ void forBlocks(Visit visit) const {
#pragma unroll 1
    for (int first = 0; first < kStrips; first += kAtOnce) {
      FetchedBlocks<kAtOnce> blocks;
      blocks.fetch(view_, tile_ % operand_.tiles() * kTile + strip() * kBlock, operand_.rows,
                   column_ + first * kBlock, static_cast<int>(p_.k));
      blocks.finish(view_);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) visit(blocks.values[i], first + i);
    }
  }

  __device__ RowRange& range(int r) const { return operand_.ranges[row(r)]; }

  __device__ void store(const SplitBlock& parts, int block) const {
    if (!operand_.values) return;
    const int slice = column_ / kBlock + block;
    if (p_.plan.cublasLt) {
      const auto at = [&](int r) {
        const int64_t index = row(r) * job_.depthTiles * kTile + slice * kBlock + fragmentColumn();
        return reinterpret_cast<uint2*>(operand_.values) + index / 4;
      };
      *at(0) = {parts.hi.x, parts.hi.y};
      *at(1) = {parts.hi.z, parts.hi.w};
      return;
    }
    std::byte* const to =
        operand_.values + tile_ * job_.tileRowBytes() + slice * sliceBytes(job_.parts);
    if (job_.parts == kSplit) {
      pack<kSplit>(to, strip(), parts);
    } else {
      pack<kHalf>(to, strip(), parts);
    }
  }

 private:
  __device__ static int strip() { return threadIdx.x / kWarpSize; }
  __device__ int64_t row(int r) const { return tile_ * kTile + strip() * kBlock + fragmentRow(r); }

  const MatmulParams& p_;
  const NarrowJob& job_;
  bool left_;
  const NarrowOperand& operand_;
  int64_t tile_;  // Counted through all the copies.
  int column_;
  GatedView view_;
};

// Over the four lanes that share a row.
template <class Combine>
__device__ __forceinline__ int acrossRow(int x, Combine combine) {
  x = combine(x, __shfl_xor_sync(kAllLanes, x, 1));
  return combine(x, __shfl_xor_sync(kAllLanes, x, 2));
}

__global__ void __launch_bounds__(kThreads, 2)
    findLargest(const __grid_constant__ MatmulParams p, const __grid_constant__ NarrowJob job) {
  const SurveyedStrip strip(p, job, blockIdx.x);
  awaitEarlierKernels();
  int largest[2] = {};
  strip.forBlocks([&](const Fragment& f, int) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      largest[i / 4] = max(largest[i / 4], __float_as_int(f.at(i / 4, i % 4)) & INT32_MAX);
    }
  });
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int ofRow = acrossRow(largest[r], [](int x, int y) { return max(x, y); });
    if (laneId() % 4 == 0) atomicMax(&strip.range(r).largest, ofRow);
  }
}

__global__ void __launch_bounds__(kThreads, 2)
    countAndSplit(const __grid_constant__ MatmulParams p, const __grid_constant__ NarrowJob job) {
  const SurveyedStrip strip(p, job, gridDim.x - 1 - blockIdx.x);
  awaitEarlierKernels();
  const float scales[2] = {scaleOf({strip.range(0).largest}), scaleOf({strip.range(1).largest})};
  int solid[2] = {}, faint[2] = {};
  strip.forBlocks([&](Fragment f, int block) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      float& x = f.at(i / 4, i % 4);
      const bool zero = x == 0;
      x *= scales[i / 4];
      solid[i / 4] += fabsf(x) >= kSolid;
      faint[i / 4] += !zero && fabsf(x) < kFaint;
    }
    strip.store(split(f), block);
  });
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int counts = acrossRow(solid[r] | faint[r] << 16, [](int x, int y) { return x + y; });
    if (laneId() % 4 != 0) continue;
    atomicAdd(&strip.range(r).solid, counts & 0xffff);
    if (counts >> 16 != 0) atomicAdd(&strip.range(r).faint, counts >> 16);
  }
}

}  // namespace

void narrowOperands(const Context& context, const MatmulParams& p, const NarrowJob& job) {
  const int64_t tiles =
      job.a.copies * job.a.tiles() + (p.symmetric ? 0 : job.b.copies * job.b.tiles());
  launch<findLargest>(context, {tiles * job.depthTiles, kThreads}, p, job);
  launch<countAndSplit>(context, {tiles * job.depthTiles, kThreads}, p, job);
}

}  // namespace batchlin::cuda
