// Large float16 products on Hopper. A thread block stays on each multiprocessor for all its
// portions: the copy engine fills a ring of stages straight from the operands, and two warpgroups
// multiply them with wgmma. Two blocks may pair up for a tile of twice the rows, and then each
// fetches half of the right operand for both.
//
// Tensor cores round toward zero, so a sum may not grow large in their hands. At intervals its top
// eight bits move to a bfloat16 total, exactly, and they go on with the rest.
#include <cuda_bf16.h>

#include <cmath>
#include <utility>

#include "cuda/matmul/block_pair.cuh"
#include "cuda/matmul/bulk_operand.h"
#include "cuda/matmul/image.cuh"
#include "cuda/matmul/warp_rows.cuh"
#include "cuda/product/packed_product.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// Past this, the rest that the tensor cores keep would itself cost too much accuracy.
constexpr int kMostTerms = 1 << 15;
constexpr int kPacedTermsFrom = 2048;
constexpr int kBoxBytes = kBox * kBox * sizeof(__half);
constexpr int kSwizzleBytes = 1024;

constexpr int kRows = 128;
constexpr int kFetchers = 128;  // A whole warpgroup, as only those can give up registers.

template <int Columns, int Stages>
struct BulkTile : SumTile<float, kRows, Columns, kMmaRows, Columns> {
  static constexpr int kStages = Stages, kCluster = Columns > kRows ? 2 : 1;
  static constexpr int kLeftBytes = kRows / kBox * kBoxBytes;
  static constexpr int kStageBytes = kLeftBytes + Columns / kBox * kBoxBytes;
};

template <class Tile>
struct Ring {
  std::byte stages[Tile::kStages][Tile::kStageBytes];
  typename WarpRows<Tile>::Staging staging[kRows / kMmaRows];
  Orders<Cut, Tile::kStages> orders;
  PhaseBarrier full[Tile::kStages], free[Tile::kStages];
};

struct BulkJob {
  BulkOperand left, right;
  int chain;  // Slabs between two moves to the totals.
  // Warps store their own rows. Otherwise a block has one portion, whose image takes the stages.
  bool stays;
  bool paired;
  // Portions at an edge take as long as the others. Where k is long, blocks that share an operand
  // would otherwise drift so far apart that L2 no longer holds it for them.
  bool paced;
};

// The boxes of a portion's slab. Those that would hold no row are left out.
struct Boxes {
  int left, right;
  int leftOffset;  // Within a stage. A symmetric product may find its left rows among the right.

  template <class Tile>
  __device__ Boxes(const MatmulParams& p, const Portion<Tile>& portion)
      : left(ceilDiv(portion.rows, kBox)), right(ceilDiv(portion.columns, kBox)), leftOffset(0) {
    const int64_t skipped = portion.top - portion.start;
    if (!p.symmetric || skipped < 0 || skipped + portion.rows > portion.columns) return;
    left = 0, leftOffset = Tile::kLeftBytes + static_cast<int>(skipped) / kBox * kBoxBytes;
  }
};

// One thread starts the copies of some boxes of rows, or of every other one `forBoth` of a pair.
template <bool AlongRows, int MostBoxes>
__device__ __forceinline__ void fetchRows(std::byte* to, const BulkOperand& operand, int index,
                                          int top, int boxes, int term, PhaseBarrier& full,
                                          bool forBoth) {
#pragma unroll
  for (int box = 0; box < MostBoxes; ++box) {
    if (box >= boxes) break;
    const int row = top + box * kBox;
#define BATCHLIN_FETCH(kind, mask)                                                                \
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes" kind \
               " [%0], [%1, {%2, %3, %4}], [%5]" mask                                             \
               ";" ::"r"(sharedAddress(to + box * kBoxBytes)),                                    \
               "l"(&operand.map), "r"(AlongRows ? term : row), "r"(AlongRows ? row : term),       \
               "r"(operand.shared ? 0 : index), "r"(full.address()), "h"(uint16_t{3})             \
               : "memory")
    if (!forBoth) {
      BATCHLIN_FETCH("", "");
    } else if (box % 2 == blockIdx.x % 2) {
      BATCHLIN_FETCH(".multicast::cluster", ", %6");
    }
#undef BATCHLIN_FETCH
  }
}

// Of the 16 terms from `term` in a run of boxes.
template <bool AlongRows>
__device__ __forceinline__ uint64_t describeTerms(const std::byte* boxes, int term) {
  constexpr int kTermBytes = (AlongRows ? 1 : kBox) * sizeof(__half);
  return wgmma::describeSwizzled(boxes, kBoxBytes) + term * kTermBytes / 16;
}

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
// A block's own part of a portion. In a pair, that may have no rows.
__device__ __forceinline__ Cut ownPart(const MatmulParams& p, const Portions& all, bool paired,
                                       unsigned number) {
  Cut portion(p, all, number);
  if (!paired) return portion;
  const int upper = ceilDiv(portion.rows, 2 * kBox) * kBox;
  if (blockIdx.x % 2 == 0) {
    portion.rows = min(portion.rows, upper);
  } else {
    portion.top += upper, portion.rows = max(portion.rows - upper, 0);
  }
  return portion;
}

// An infinite sum stays where it is, as its total is the largest finite one.
__device__ __forceinline__ void moveToTotals(float& x, float& y, uint32_t& totals) {
  const float2 old = __bfloat1622float2(bitCast<__nv_bfloat162>(totals));
  asm("cvt.rn.satfinite.bf16x2.f32 %0, %1, %2;" : "=r"(totals) : "f"(old.y + y), "f"(old.x + x));
  const float2 now = __bfloat1622float2(bitCast<__nv_bfloat162>(totals));
  x += old.x - now.x;
  y += old.y - now.y;
}

template <class Tile, bool LeftAlongRows, bool RightAlongRows>
__device__ __forceinline__ void fetchPortion(const MatmulParams& p, const BulkJob& job,
                                             const Portion<Tile>& portion, Ring<Tile>& ring,
                                             RingCursor<Tile::kStages>& at) {
  const Boxes boxes(p, portion);
#pragma unroll 1
  for (int first = 0; first < portion.terms; first += kBox, at.advance()) {
    ring.free[at.index].wait(at.parity ^ 1);
    if (laneId() != 0) continue;
    std::byte* const to = ring.stages[at.index];
    PhaseBarrier& full = ring.full[at.index];
    const int term = static_cast<int>(portion.firstTerm) + first;
    HopperEngine::commit(full, (boxes.left + boxes.right) * kBoxBytes);
    fetchRows<LeftAlongRows, kRows / kBox>(to, job.left, portion.index, portion.top, boxes.left,
                                           term, full, false);
    fetchRows<RightAlongRows, Tile::kColumns / kBox>(to + Tile::kLeftBytes, job.right,
                                                     portion.index, portion.start, boxes.right,
                                                     term, full, Tile::kCluster > 1 && job.paired);
  }
  __syncwarp();
}

// A warp has read a stage.
template <class Tile>
__device__ __forceinline__ void release(const BulkJob& job, Ring<Tile>& ring, int stage) {
  if (Tile::kCluster > 1 && job.paired) {
    if (laneId() < 2) arriveIn(laneId(), ring.free[stage]);
  } else if (laneId() == 0) {
    ring.free[stage].arrive();
  }
  __syncwarp();
}

// Over the first `Columns` columns of the tile.
template <class Tile, int Columns, bool LeftAlongRows, bool RightAlongRows>
__device__ __forceinline__ void sumSlabs(typename Tile::Sums& sums, const BulkJob& job, int terms,
                                         int ownBox, Ring<Tile>& ring,
                                         RingCursor<Tile::kStages>& at) {
  auto& blocks = reinterpret_cast<Fragment(&)[Columns / kBlock]>(sums);
  constexpr int kSums = Columns / 2;
  uint32_t totals[kSums / 2] = {};
  const auto addStep = [&](int term) {
    const std::byte* const stage = ring.stages[at.index];
    wgmma::addOriented<!LeftAlongRows, !RightAlongRows>(
        blocks, describeTerms<LeftAlongRows>(stage + ownBox, term),
        describeTerms<RightAlongRows>(stage + Tile::kLeftBytes, term));
  };
  // A last slab that lacks a step or more has a loop of its own.
  const int slabs = (terms + kBlock - 1) / kBox;
#pragma unroll 1
  for (int slab = 0; slab < slabs;) {
    const int chainEnd = slab + job.chain, end = min(chainEnd, slabs);
    int before = -1;
    wgmma::tie(blocks);
#pragma unroll 1
    do {
      ring.full[at.index].wait(at.parity);
      wgmma::begin();
#pragma unroll
      for (int term = 0; term < kBox; term += kBlock) addStep(term);
      wgmma::commit();
      wgmma::awaitAllButLast();
      if (before >= 0) release(job, ring, before);
      before = at.index;
      at.advance();
    } while (++slab < end);
    wgmma::await(blocks);
    release(job, ring, before);
    if (chainEnd * kBox >= terms) break;
#pragma unroll
    for (int i = 0; i < kSums; i += 2) {
      moveToTotals(Tile::at(sums, i), Tile::at(sums, i + 1), totals[i / 2]);
    }
  }
  if (slabs * kBox < terms) {
    ring.full[at.index].wait(at.parity);
    wgmma::tie(blocks);
#pragma unroll 1
    for (int term = 0; slabs * kBox + term < terms; term += kBlock) {
      wgmma::begin();
      addStep(term);
      wgmma::commit();
    }
    wgmma::await(blocks);
    release(job, ring, at.index);
    at.advance();
  }
  if (job.chain * kBox >= terms) return;
#pragma unroll
  for (int i = 0; i < kSums; i += 2) {
    const float2 total = __bfloat1622float2(bitCast<__nv_bfloat162>(totals[i / 2]));
    Tile::at(sums, i) += total.x;
    Tile::at(sums, i + 1) += total.y;
  }
}

// Unless it is paced, a portion at an edge costs only what its boxes do.
template <class Tile, bool LeftAlongRows, bool RightAlongRows>
__device__ __forceinline__ void sumPortion(const MatmulParams& p, const Portion<Tile>& portion,
                                           typename Tile::Sums& sums, const BulkJob& job,
                                           Ring<Tile>& ring, RingCursor<Tile::kStages>& at) {
  const Boxes boxes(p, portion);
  const int slabs = ceilDiv(portion.terms, kBox), group = portion.warpTop / kBox;
  if (group * kBox >= portion.rows && !job.paced) {
#pragma unroll 1
    for (int slab = 0; slab < slabs; ++slab, at.advance()) {
      ring.full[at.index].wait(at.parity);
      release(job, ring, at.index);
    }
    return;
  }
  const auto sumBy = [&]<int Count>() {
    if constexpr (Count * kBox <= Tile::kColumns) {
      if (boxes.right != Count && !job.paced) return false;
      sumSlabs<Tile, Count * kBox, LeftAlongRows, RightAlongRows>(
          sums, job, portion.terms, boxes.leftOffset + group * kBoxBytes, ring, at);
      return true;
    }
    return false;
  };
  [&]<int... Counts>(std::integer_sequence<int, Counts...>) {
    (void)(sumBy.template operator()<Counts>() || ...);
  }
  (std::integer_sequence<int, 4, 3, 2, 1>());
}
#endif

template <class Tile, bool LeftAlongRows, bool RightAlongRows>
__global__ void BATCHLIN_CLUSTER_OF(Tile::kCluster) __launch_bounds__(Tile::kThreads + kFetchers, 1)
    multiplyBoxes(const __grid_constant__ MatmulParams p, const __grid_constant__ Portions all,
                  const __grid_constant__ BulkJob job) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  extern __shared__ __align__(128) std::byte memory[];
  auto& ring = *reinterpret_cast<Ring<Tile>*>(memory + -sharedAddress(memory) % kSwizzleBytes);
  constexpr int kWarps = Tile::kThreads / kWarpSize;
  const bool paired = Tile::kCluster > 1 && job.paired;
  if (threadIdx.x < Tile::kStages) {
    ring.full[threadIdx.x].init(1);
    ring.free[threadIdx.x].init(kWarps << paired);
    HopperEngine::fenceShared();
  }
  __syncthreads();
  if (paired) syncPair();
  awaitEarlierKernels();
  RingCursor<Tile::kStages> at;
  const int warp = warpId();
  if (warp >= kWarps) {
    shrinkRegisters<40>();
#pragma unroll 1
    for (Rounds rounds(all, paired); warp == kWarps && rounds.any(); rounds.advance()) {
      if (ring.orders.areDue(rounds)) {
        ring.orders.renew(all, rounds, laneId(),
                          [&](unsigned number) { return ownPart(p, all, paired, number); });
        __syncwarp();
      }
      fetchPortion<Tile, LeftAlongRows, RightAlongRows>(p, job, Portion<Tile>(ring.orders[rounds]),
                                                        ring, at);
    }
  } else {
    growRegisters<232>();
#pragma unroll 1
    for (Rounds rounds(all, paired); rounds.any(); rounds.advance()) {
      typename Tile::Sums sums{};
      ring.full[at.index].wait(at.parity);
      // The warpgroups take turns at the upper rows, which may be the only ones.
      const auto ownPortion = [&] {
        Portion<Tile> portion(ring.orders[rounds]);
        portion.warpTop ^= rounds.count() % 2 * kBox;
        return portion;
      };
      sumPortion<Tile, LeftAlongRows, RightAlongRows>(p, ownPortion(), sums, job, ring, at);
      const Portion<Tile> portion = ownPortion();
      if (job.stays) {
        WarpRows<Tile>(p, all, portion).store(sums, ring.staging[warp]);
      } else {
        syncTile<Tile>();
        storePortion<__half>(p, all, portion, sums, ring.stages);
      }
    }
  }
  if (paired) syncPair();
#else
  __trap();  // Reached only if the driver is told to ignore the machine code for this card.
#endif
}

template <class Tile>
bool multiplyIfPlanned(const Context& context, const MatmulParams& p, Members members) {
  static_assert(sizeof(Ring<Tile>) + kSwizzleBytes <= HopperEngine::kSharedBytes);
  static_assert(Tile::kImageBytes <= Tile::kStages * Tile::kStageBytes);
  const bool paired = Tile::kCluster > 1 && p.plan.tileRows == 2 * kRows;
  if (p.plan.tileRows != kRows << paired || p.plan.tileColumns != Tile::kColumns) return false;
  const OutStrides out = OutStrides::dense(p);
  const Portions all(p, members, out, kBox, false);
  requirePlan(all.splits.terms <= kMostTerms, "the bulk route needs more splits for this k");
  Workspace leftCopy(context.pool, 0), rightCopy(context.pool, 0);
  BulkJob job;
  job.paired = paired;
  job.paced = p.k >= kPacedTermsFrom && all.tiles.value() > 2 && p.symmetric == all.mirrors;
  job.left = describeForBulk(context, p, members, all.left, leftCopy);
  job.right = p.symmetric ? job.left : describeForBulk(context, p, members, all.right, rightCopy);
  // Tensor cores lose about one rounding for 16 terms.
  job.chain = static_cast<int>(std::max(std::sqrt(p.k), 16.0) * kBlock / kBox);
  multiplyInSplits(context, p, members, out, all.splits, [&](const MatmulParams& params) {
    job.stays = WarpRows<Tile>::takes(params, all);
    const int64_t wanted = ceilDiv(all.blocks() << paired, Tile::kCluster) * Tile::kCluster;
    const int64_t most = context.facts.multiprocessors / Tile::kCluster * Tile::kCluster;
    const LaunchShape shape{job.stays ? std::min(wanted, most) : wanted, Tile::kThreads + kFetchers,
                            sizeof(Ring<Tile>) + kSwizzleBytes};
    withFlag(all.left.alongRows, [&]<bool Left>() {
      withFlag(all.right.alongRows, [&]<bool Right>() {
        launch<multiplyBoxes<Tile, Left, Right>>(context, shape, params, all, job);
      });
    });
  });
  return true;
}

}  // namespace

void multiplyBulkFloat16(const Context& context, const MatmulParams& p, Members members) {
  requirePlan(p.k >= 1 && std::max({p.m, p.n, p.k}) <= INT32_MAX / 2,
              "the bulk route takes sides from 1 to 2^30");
  requirePlan(multiplyIfPlanned<BulkTile<64, 8>>(context, p, members) ||
                  multiplyIfPlanned<BulkTile<128, 6>>(context, p, members) ||
                  multiplyIfPlanned<BulkTile<192, 5>>(context, p, members) ||
                  multiplyIfPlanned<BulkTile<256, 4>>(context, p, members),
              "there is no such tile");
}

}  // namespace batchlin::cuda
