// Quantised weights times many tokens on any card's tensor cores. The weights are never expanded in
// memory.
//
// A thread block takes 128 rows, a tile of tokens and a share of k. Each warp loads its slabs
// straight to registers and decodes them there, as the left operand; all share x through a ring of
// stages in shared memory.
#include <algorithm>

#include "cuda/common/launch.cuh"
#include "cuda/linear/activations.cuh"
#include "cuda/linear/gemm_job.h"
#include "cuda/linear/slab.cuh"
#include "cuda/product/packed_product.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = kStrips * kWarpSize;
// Slabs that L2 is asked for ahead of time. More would hold up the kernel that narrows x.
constexpr int kAhead = 2;

template <int Tokens>
struct StageRing {
  using Engine = PortableEngine;
  static constexpr int kBlocks = Tokens / kBlock;
  static constexpr int kBytes = stageBytes(Tokens);
  static constexpr int kSlots = std::min(kStrips, (Engine::kSharedBytes - 128) / kBytes);
  // A slot is filled again this many stages after its use, when other warps have most likely left.
  static constexpr int kLag = kSlots / 2 - 1;
  static_assert(kLag >= 0);

  alignas(128) std::byte slots[kSlots][kBytes];
  PhaseBarrier full[kSlots], free[kSlots];

  __device__ void init() {
    for (int slot = 0; slot < kSlots; ++slot) {
      full[slot].init(Engine::kCopyArrivals);
      free[slot].init(kThreads);
    }
  }

  // A whole warp starts to fill the slot of stage `index`, once the stage before it there is done
  // with.
  __device__ void fill(int index, const std::byte* stages) {
    const int slot = index % kSlots;
    free[slot].wait((index / kSlots & 1) ^ 1);
    Engine::copy(slots[slot], stages + int64_t{index} * kBytes, kBytes, full[slot]);
    Engine::commit(full[slot], kBytes);
  }
};

// sum = weights * x, or with `accumulate` that is added. The sum is a Fragment for each 16 tokens:
// its v[4h + 2r + e] is row g + 8r and token 8h + 2t + e.
template <int Blocks, int Steps>
__device__ __forceinline__ void multiplySteps(Fragment (&sum)[Blocks], const Part (&weights)[Steps],
                                              const std::byte* x, bool accumulate) {
#pragma unroll
  for (int i = 0; i < Steps * Blocks; ++i) {
    if (i < Blocks && !accumulate) sum[i] = {};
    mma(sum[i % Blocks], weights[i / Blocks],
        reinterpret_cast<const StoredPart*>(x)[i].load<Side::Right>());
  }
}

// sums += the slab times the stage.
template <class Packing, int Blocks>
__device__ __forceinline__ void addSlab(Fragment (&sums)[Blocks], const LaneSlab<Packing>& slab,
                                        const std::byte* stage, PhaseBarrier& free) {
  constexpr int kStepBytes = Blocks * kPartBytes;
  constexpr int kAtOnce = 4;
  Fragment product[Blocks];
  const auto addProduct = [&](float first, float second) {
#pragma unroll
    for (int i = 0; i < 8 * Blocks; ++i) {
      float& sum = sums[i / 8].v[i % 8];
      sum = fmaf(i & 2 ? second : first, product[i / 8].v[i % 8], sum);
    }
  };

  Part minimums[1];
  if constexpr (Packing::kMinimums == Minimums::Summed) {
    minimums[0] = slab.minimumOperand();
    multiplySteps(product, minimums, stage + kSteps * kStepBytes, false);
  } else if constexpr (Packing::kMinimums == Minimums::Spread) {
#pragma unroll
    for (int first = 0; first < kSteps; first += kAtOnce) {
      Part spread[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) spread[i] = slab.minimumOperand(first + i);
      multiplySteps(product, spread, stage + first * kStepBytes, first > 0);
    }
    // Or the compiler would hold the whole stage in registers, for its second use.
    asm volatile("" ::: "memory");
  }
  // Each run of steps is decoded while the one before is multiplied.
#pragma unroll
  for (int first = 0; first < kSteps; first += kAtOnce) {
    Part weights[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) weights[i] = slab.operand(first + i);
    if (first == 0 && Packing::kMinimums != Minimums::None) {
      addProduct(-slab.heads[0].minimumFactor(), -slab.heads[1].minimumFactor());
    }
    multiplySteps(product, weights, stage + first * kStepBytes, first > 0);
  }
  free.arrive();
  addProduct(slab.heads[0].factor(), slab.heads[1].factor());
}

// Each step is a loop of its own, so that its loads overlap.
template <int Blocks>
__device__ __forceinline__ void storeSums(const LinearParams& p, const GemmJob& job,
                                          Fragment (&sums)[Blocks], int64_t firstToken, int64_t top,
                                          int split) {
  const int64_t ownRow = top + laneId() / 4;
  const int64_t ownToken = firstToken + laneId() % 4 * 2;
  const int tokensLeft =
      min(job.rowsEnd(firstToken / (Blocks * kBlock), p.m) - ownToken, int64_t{job.tokens});
  const int rowsLeft = min(p.shape.n - ownRow, int64_t{kBlock});
  // Calls visit(sum, token, row) for those inside the result, counting from the lane's first.
  const auto forSums = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < 8 * Blocks; ++i) {
      const int token = i / 4 * 8 + i % 2, row = i / 2 % 2 * 8;
      if (token < tokensLeft && row < rowsLeft) visit(sums[i / 8].v[i % 8], token, row);
    }
  };
  const auto storeTo = [&](auto* first, int64_t pitch) {
    first += ownToken * pitch + ownRow;
    forSums([&](float sum, int token, int row) { first[token * pitch + row] = sum; });
  };
  const auto addResidual = [&](const auto* first) {
    const int64_t down = p.residual.rowStride, across = p.residual.columnStride;
    first += ownToken * down + ownRow * across;
    forSums(
        [&](float& sum, int token, int row) { sum += float{first[token * down + row * across]}; });
  };
  if (job.parts)
    return storeTo(job.parts + split * job.tokenTiles * job.tokens * job.pitch, job.pitch);

#pragma unroll
  for (int i = 0; i < 8 * Blocks; ++i)
    sums[i / 8].v[i % 8] *= job.unscales[ownToken + i / 4 * 8 + i % 2];
  if (p.residual.data && p.residual.dtype == Dtype::Float16) {
    addResidual(static_cast<const __half*>(p.residual.data));
  } else if (p.residual.data) {
    addResidual(static_cast<const float*>(p.residual.data));
  }
  if (p.dtype == Dtype::Float16) {
    storeTo(static_cast<__half*>(p.out), p.outPitch);
  } else {
    storeTo(static_cast<float*>(p.out), p.outPitch);
  }
}

// Small tiles leave half of the registers to the kernels that follow.
template <class Packing, class Ring>
__global__ void __launch_bounds__(kThreads, Ring::kBlocks == 1 ? 2 : 1)
    multiplyTile(const __grid_constant__ LinearParams p, const __grid_constant__ GemmJob job) {
  constexpr int kBytes = LaneSlab<Packing>::kBytes;
  extern __shared__ __align__(128) std::byte memory[];
  auto& ring = *reinterpret_cast<Ring*>(memory);
  // Tokens vary fastest, so that blocks in flight share their weights in L2. Routed tiles can
  // share only x, and have no splits.
  const unsigned tokenTiles = job.tokenTiles, rowTiles = job.pitch / kTile;
  const bool routed = job.routing.experts;
  const unsigned tokenTile = routed ? blockIdx.x / rowTiles : blockIdx.x % tokenTiles;
  const unsigned rowTile = routed ? blockIdx.x % rowTiles : blockIdx.x / tokenTiles / job.splits;
  const int split = blockIdx.x / tokenTiles % job.splits;
  const int warp = warpId();
  const int64_t strip = int64_t{rowTile} * kStrips + warp;
  if (routed) awaitEarlierKernels();
  if (!job.routing.uses(tokenTile)) return;
  const int64_t slabs = slabsOf(p.shape);
  const int first = slabs * split / job.splits;
  const int count = slabs * (split + 1) / job.splits - first;
  const std::byte* const weights =
      slabAt<Packing>(p, min(strip, ceilDiv(p.shape.n, kBlock) - 1), first) +
      job.routing.offsetOf(tokenTile);
  const std::byte* const stages = job.x + (tokenTile * slabs + first) * Ring::kBytes;

  if (threadIdx.x == 0) ring.init();
  for (int i = 0; i < min(kAhead, count); ++i) prefetchSlab<Packing>(weights + i * kBytes);
  __syncthreads();
  awaitEarlierKernels();
  admitNextKernel();

  Fragment sums[Ring::kBlocks] = {};
  LaneSlab<Packing> next;
  next.load(weights);
  if (warp < min(Ring::kSlots, count)) ring.fill(warp, stages);
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const LaneSlab<Packing> slab = next;
    if (i + 1 < count) next.load(weights + int64_t{i + 1} * kBytes);
    if (i + kAhead < count) prefetchSlab<Packing>(weights + int64_t{i + kAhead} * kBytes);
    const int slot = i % Ring::kSlots;
    ring.full[slot].wait(i / Ring::kSlots & 1);
    addSlab(sums, slab, ring.slots[slot], ring.free[slot]);
    const int wanted = i - Ring::kLag + Ring::kSlots;
    if (warp == i % kStrips && i >= Ring::kLag && wanted < count) ring.fill(wanted, stages);
  }
  storeSums(p, job, sums, int64_t{tokenTile} * job.tokens, strip * kBlock, split);
}

template <int Tokens>
void launchTiles(const Context& context, const LinearParams& p, const GemmJob& job) {
  using Ring = StageRing<Tokens>;
  const int64_t blocks = ceilDiv(p.shape.n, kTile) * job.splits * job.tokenTiles;
  // Blocks start early, wherever there is room. Taking over half of the shared memory keeps two
  // from sharing a multiprocessor while another has none.
  const size_t sharedBytes =
      std::max<size_t>(sizeof(Ring), context.facts.sharedMemoryPerBlock / 2 + 1024);
  withPacking(p.shape.format, [&]<class Packing>() {
    launch<multiplyTile<Packing, Ring>>(context, {blocks, kThreads, sharedBytes}, p, job);
  });
}

}  // namespace

void multiplyStagesPortably(const Context& context, const LinearParams& p, const GemmJob& job) {
  if (job.tokens == 16) return launchTiles<16>(context, p, job);
  launchTiles<64>(context, p, job);
}

}  // namespace batchlin::cuda
