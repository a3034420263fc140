// Large float16 products on Hopper, a thread block to each portion: the copy engine fills a ring of
// stages straight from the operands, and two warpgroups multiply them with wgmma.
//
// Tensor cores round toward zero, so a sum may not grow large in their hands. At intervals its top
// eight bits move to a bfloat16 total, exactly, and they go on with the rest.
#include <cuda_bf16.h>

#include <cmath>

#include "cuda/matmul/bulk_operand.h"
#include "cuda/matmul/image.cuh"
#include "cuda/product/packed_product.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// Past this, the rest that the tensor cores keep would itself cost too much accuracy.
constexpr int kMostTerms = 1 << 15;
constexpr int kBoxBytes = kBox * kBox * sizeof(__half);
constexpr int kSwizzleBytes = 1024;

template <int Rows, int Columns, int Stages, int Blocks>
struct BulkTile : SumTile<float, Rows, Columns, kMmaRows, Columns> {
  static constexpr int kStages = Stages, kBlocks = Blocks;
  static constexpr int kLeftBytes = Rows / kBox * kBoxBytes;
  static constexpr int kStageBytes = kLeftBytes + Columns / kBox * kBoxBytes;
};

struct BulkJob {
  BulkOperand left, right;
  int chain;  // Slabs between two moves to the totals.
};

// One thread starts the copies of `Boxes` boxes of rows.
template <bool AlongRows, int Boxes>
__device__ __forceinline__ void fetchRows(std::byte* to, const BulkOperand& operand, int index,
                                          int top, int term, PhaseBarrier& full) {
#pragma unroll
  for (int box = 0; box < Boxes; ++box) {
    const int row = top + box * kBox;
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(sharedAddress(to + box * kBoxBytes)),
        "l"(&operand.map), "r"(AlongRows ? term : row), "r"(AlongRows ? row : term),
        "r"(operand.shared ? 0 : index), "r"(full.address())
        : "memory");
  }
}

// Of the 16 terms from `term` in a run of boxes.
template <bool AlongRows>
__device__ __forceinline__ uint64_t describeTerms(const std::byte* boxes, int term) {
  constexpr int kTermBytes = (AlongRows ? 1 : kBox) * sizeof(__half);
  return wgmma::describeSwizzled(boxes, kBoxBytes) + term * kTermBytes / 16;
}

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
// An infinite sum stays where it is, as its total is the largest finite one.
__device__ __forceinline__ void moveToTotals(float& x, float& y, uint32_t& totals) {
  const float2 old = __bfloat1622float2(bitCast<__nv_bfloat162>(totals));
  asm("cvt.rn.satfinite.bf16x2.f32 %0, %1, %2;" : "=r"(totals) : "f"(old.y + y), "f"(old.x + x));
  const float2 now = __bfloat1622float2(bitCast<__nv_bfloat162>(totals));
  x += old.x - now.x;
  y += old.y - now.y;
}
#endif

template <class Tile, bool LeftAlongRows, bool RightAlongRows>
__global__ void __launch_bounds__(Tile::kThreads, Tile::kBlocks)
    multiplyBoxes(const __grid_constant__ MatmulParams p, const __grid_constant__ Portions all,
                  const __grid_constant__ BulkJob job) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  extern __shared__ __align__(128) std::byte memory[];
  __shared__ PhaseBarrier full[Tile::kStages], free[Tile::kStages];
  std::byte* const stages = memory + -sharedAddress(memory) % kSwizzleBytes;
  const Portion<Tile> portion(p, all);
  const int slabs = ceilDiv(portion.terms, kBox), warp = warpId();
  const auto fetch = [&](int stage, int slab) {
    std::byte* const to = stages + stage * Tile::kStageBytes;
    const int term = static_cast<int>(portion.firstTerm) + slab * kBox;
    HopperEngine::commit(full[stage], Tile::kStageBytes);
    fetchRows<LeftAlongRows, Tile::kRows / kBox>(to, job.left, portion.index, portion.top, term,
                                                 full[stage]);
    fetchRows<RightAlongRows, Tile::kColumns / kBox>(
        to + Tile::kLeftBytes, job.right, portion.index, portion.start, term, full[stage]);
  };
  if (threadIdx.x == 0) {
    for (int stage = 0; stage < Tile::kStages; ++stage) {
      full[stage].init(1);
      free[stage].init(Tile::kThreads / kWarpSize);
    }
    HopperEngine::fenceShared();
  }
  awaitEarlierKernels();
  if (threadIdx.x == 0) {
    for (int slab = 0; slab < min(slabs, Tile::kStages); ++slab) fetch(slab, slab);
  }
  __syncthreads();

  constexpr int kProducts = Tile::kColumns / kTile;  // Of a warpgroup, side by side.
  typename Tile::Sums sums{};
  auto& halves = reinterpret_cast<Fragment(&)[kProducts][kStrips]>(sums);
  uint32_t totals[Tile::kSums / 2] = {};
  RingCursor<Tile::kStages> at, before;
#pragma unroll 1
  for (int slab = 0; slab < slabs;) {
    if (slab > 0) {
#pragma unroll
      for (int i = 0; i < Tile::kSums; i += 2) {
        moveToTotals(Tile::at(sums, i), Tile::at(sums, i + 1), totals[i / 2]);
      }
    }
    const int end = min(slab + job.chain, slabs);
#pragma unroll
    for (int half = 0; half < kProducts; ++half) wgmma::tie(halves[half]);
#pragma unroll 1
    do {
      const std::byte* const stage = stages + at.index * Tile::kStageBytes;
      full[at.index].wait(at.parity);
      wgmma::begin();
#pragma unroll
      for (int i = 0; i < kBox / kBlock * kProducts; ++i) {
        const int term = i / kProducts * kBlock, half = i % kProducts;
        wgmma::addOriented<!LeftAlongRows, !RightAlongRows>(
            halves[half], describeTerms<LeftAlongRows>(stage + warp / 4 * kBoxBytes, term),
            describeTerms<RightAlongRows>(stage + Tile::kLeftBytes + half * 2 * kBoxBytes, term));
      }
      wgmma::commit();
      wgmma::awaitAllButLast();
      // The stage before this one has been read, and takes the next slab to come.
      const int next = slab - 1 + Tile::kStages;
      if (slab > 0 && next < slabs) {
        if (laneId() == 0) free[before.index].arrive();
        if (warp == 0) free[before.index].wait(before.parity);
        if (threadIdx.x == 0) fetch(before.index, next);
        __syncwarp();
      }
      before = at;
      at.advance();
    } while (++slab < end);
#pragma unroll
    for (int half = 0; half < kProducts; ++half) wgmma::await(halves[half]);
  }
  if (slabs > job.chain) {
#pragma unroll
    for (int i = 0; i < Tile::kSums; i += 2) {
      const float2 total = __bfloat1622float2(bitCast<__nv_bfloat162>(totals[i / 2]));
      Tile::at(sums, i) += total.x;
      Tile::at(sums, i + 1) += total.y;
    }
  }
  __syncthreads();
  storePortion<__half>(p, all, portion, sums, stages);
#else
  __trap();  // Reached only if the driver is told to ignore the machine code for this card.
#endif
}

template <class Tile>
void multiplyByTile(const Context& context, const MatmulParams& p, Members members) {
  static_assert(Tile::kImageBytes <= Tile::kStages * Tile::kStageBytes);
  const OutStrides out = OutStrides::dense(p);
  const Portions all(p, members, out, kBox, p.plan.tileRows > p.plan.tileColumns);
  requirePlan(all.splits.terms <= kMostTerms, "the bulk route needs more splits for this k");
  Workspace leftCopy(context.pool, 0), rightCopy(context.pool, 0);
  BulkJob job;
  job.left = describeForBulk(context, p, members, all.left, leftCopy);
  job.right = p.symmetric ? job.left : describeForBulk(context, p, members, all.right, rightCopy);
  // Tensor cores lose about one rounding for 16 terms.
  job.chain = static_cast<int>(std::max(std::sqrt(p.k), 16.0) * kBlock / kBox);
  const LaunchShape shape{all.blocks(), Tile::kThreads,
                          Tile::kStages * Tile::kStageBytes + kSwizzleBytes};
  multiplyInSplits(context, p, members, out, all.splits, [&](const MatmulParams& params) {
    withFlag(all.left.alongRows, [&]<bool Left>() {
      withFlag(all.right.alongRows, [&]<bool Right>() {
        launch<multiplyBoxes<Tile, Left, Right>>(context, shape, params, all, job);
      });
    });
  });
}

}  // namespace

void multiplyBulk(const Context& context, const MatmulParams& p, Members members) {
  requirePlan(p.plan.hopper, "the bulk route needs wgmma");
  requirePlan(p.a.dtype == Dtype::Float16, "the bulk route takes float16 operands");
  requirePlan(p.k >= 1 && std::max({p.m, p.n, p.k}) <= INT32_MAX / 2,
              "the bulk route takes sides from 1 to 2^30");
  const auto [shorter, longer] = std::minmax(p.plan.tileRows, p.plan.tileColumns);
  requirePlan(shorter == 128 && (longer == 128 || longer == 256), "there is no such tile");
  if (longer == 128) return multiplyByTile<BulkTile<128, 128, 3, 2>>(context, p, members);
  multiplyByTile<BulkTile<128, 256, 4, 1>>(context, p, members);
}

}  // namespace batchlin::cuda
