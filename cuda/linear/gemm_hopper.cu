// Quantised weights times many tokens on Hopper. A thread block stays on each multiprocessor for
// all its units: the copy engine fills a ring of slabs and a ring of x, and two warpgroups decode
// the slabs in registers, as the left operand of wgmma.
#include <algorithm>

#include "cuda/common/launch.cuh"
#include "cuda/linear/gemm_staging.cuh"
#include "cuda/linear/whole_weights.cuh"
#include "cuda/matmul/tensor_map.h"
#include "cuda/product/packed_product.cuh"

namespace batchlin::cuda {
namespace {

static_assert(kRunSteps * kBlock == kBox, "A box of x meets a run of steps.");

// Two warps fetch, but only a whole warpgroup can give up registers.
constexpr int kThreads = (kStrips + kGroupWarps) * kWarpSize;
// Slabs on their way. With more, the first comes later and the multiplying never catches up.
constexpr int kMostSlots = 3;

// True in one lane. Unlike a test of its number, this spares the copy engine's instructions a loop
// over lanes.
[[maybe_unused]] __device__ __forceinline__ bool isElected() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

// `Readers` arrivals free a slot.
template <int Slots, int Bytes, int Readers>
struct Ring {
  using Cursor = RingCursor<Slots>;

  PhaseBarrier full[Slots], free[Slots];

  __device__ void init() {
#pragma unroll
    for (int slot = 0; slot < Slots; ++slot) {
      full[slot].init(1);
      free[slot].init(Readers);
    }
  }
  // A whole warp waits for the slot, and one lane calls start(barrier) for the copies that fill it.
  template <class Start>
  __device__ void fill(Cursor at, Start start) {
    free[at.index].wait(at.parity ^ 1);
    HopperEngine::commit(full[at.index], Bytes);
    if (isElected()) start(full[at.index].address());
  }
  // Waits for the next slot, and gives its index.
  __device__ int take(Cursor& at) {
    const int slot = at.index;
    full[slot].wait(at.parity);
    at.advance();
    return slot;
  }
};

template <class Packing, int Tokens>
struct Shared {
  using Slab = LaneSlab<Packing>;
  using WarpRoom = typename WholeWeights<Packing>::Room;
  static constexpr int kBlocks = Tokens / kBlock;
  static constexpr int kBoxBytes = Tokens * kBox * sizeof(__half);
  // Stages of x to a slab.
  static constexpr int kStages = Tokens > 64 ? 2 : 1, kStageBoxes = kRuns / kStages;
  static constexpr int kStageBytes = kStageBoxes * kBoxBytes, kTileBytes = kStrips * Slab::kBytes;
  static constexpr int kRoom = HopperEngine::kSharedBytes - 256 -
                               kStrips * static_cast<int>(sizeof(WarpRoom)) -
                               2 * static_cast<int>(sizeof(Staging<kBlocks>));
  static constexpr int kSlabSlots =
      std::min(kRoom / (kStages * kStageBytes + kTileBytes), kMostSlots);
  static constexpr int kXSlots =
      std::min((kRoom - kSlabSlots * kTileBytes) / kStageBytes, kMostSlots* kStages);
  using XRing = Ring<kXSlots, kStageBytes, kStrips>;
  // Lane by lane, which racecheck can follow.
  using SlabRing = Ring<kSlabSlots, kTileBytes, kStrips * kWarpSize>;

  std::byte x[kXSlots][kStageBoxes][kBoxBytes];
  std::byte slabs[kSlabSlots][kStrips][Slab::kBytes];
  Staging<kBlocks> staging[2];
  WarpRoom rooms[kStrips];
  XRing xRing;
  SlabRing slabRing;
};

struct HopperJob : GemmJob {
  Units units;
  CUtensorMap map;  // Of x.

  // Calls visit(unit) for each of this block's.
  template <class Visit>
  __device__ void forUnits(Visit visit) const {
    if (routing.experts) awaitEarlierKernels();
#pragma unroll 1
    for (int index = blockIdx.x; index < units.count(); index += gridDim.x) {
      const Unit unit = units[index];
      if (routing.uses(unit.tokenTile)) visit(unit);
    }
  }
};

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
constexpr int kEarlySlabs = 1;

// Weights need no wait for earlier kernels: see pack.cu.
template <class Packing, int Tokens>
__device__ __forceinline__ void fetchSlabs(const LinearParams& p, const HopperJob& job,
                                           Shared<Packing, Tokens>& shared) {
  constexpr int kBytes = LaneSlab<Packing>::kBytes;
  typename Shared<Packing, Tokens>::SlabRing::Cursor at;
  // Weights that one tile of tokens reads are not read again.
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
  if (job.tokenTiles == 1)
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  job.forUnits([&](const Unit& unit) {
    const int64_t strip =
        min(int64_t{unit.rowTile} * kStrips + laneId(), ceilDiv(p.shape.n, kBlock) - 1);
    const auto own = reinterpret_cast<uintptr_t>(slabAt<Packing>(p, strip, unit.first) +
                                                 job.routing.offsetOf(unit.tokenTile));
    uintptr_t strips[kStrips];
#pragma unroll
    for (int i = 0; i < kStrips; ++i) strips[i] = __shfl_sync(kAllLanes, own, i);
#pragma unroll 1
    for (int slab = 0; slab < unit.slabs; ++slab, at.advance()) {
      // More would hold up the kernel that narrows x.
      if (job.x && slab == kEarlySlabs) awaitEarlierKernels();
      shared.slabRing.fill(at, [&](uint32_t full) {
#pragma unroll
        for (int i = 0; i < kStrips; ++i) {
          asm volatile(
              "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
              "[%0], [%1], %2, [%3], %4;" ::"r"(sharedAddress(shared.slabs[at.index][i])),
              "l"(strips[i] + int64_t{slab} * kBytes), "n"(kBytes), "r"(full), "l"(policy)
              : "memory");
        }
      });
    }
  });
}

template <class Memory>
__device__ __forceinline__ void fetchX(const HopperJob& job, Memory& shared) {
  if (laneId() == 0) asm volatile("prefetch.tensormap [%0];" ::"l"(&job.map));
  typename Memory::XRing::Cursor at;
  job.forUnits([&](const Unit& unit) {
    const int token = unit.tokenTile * job.tokens, end = (unit.first + unit.slabs) * kSlab;
    awaitEarlierKernels();
#pragma unroll 1
    for (int column = unit.first * kSlab; column < end; column += Memory::kStageBoxes * kBox) {
      shared.xRing.fill(at, [&](uint32_t full) {
#pragma unroll
        for (int box = 0; box < Memory::kStageBoxes; ++box) {
          asm volatile(
              "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
              "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(sharedAddress(shared.x[at.index][box])),
              "l"(&job.map), "r"(column + box * kBox), "r"(token), "r"(0), "r"(full)
              : "memory");
        }
      });
      at.advance();
    }
  });
}

template <int Blocks>
__device__ __forceinline__ void multiplyStep(Fragment (&d)[Blocks], const Part& a, uint64_t b,
                                             int accumulate) {
  if constexpr (Blocks == 1) {
    float* const v = d[0].v;
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %13, 0; wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9, %10, %11}, %12, p, 1, 1, 0; }"
        : "+f"(v[0]), "+f"(v[1]), "+f"(v[2]), "+f"(v[3]), "+f"(v[4]), "+f"(v[5]), "+f"(v[6]),
          "+f"(v[7])
        : "r"(a.x), "r"(a.z), "r"(a.y), "r"(a.w), "l"(b), "r"(accumulate));
  } else {
    wgmma::multiply(d, a, b, accumulate);
  }
}

// The warpgroups start their slabs in turn, so that one multiplies while the other adds and
// decodes.
struct Turns {
  int group;

  __device__ void await() const { asm volatile("bar.sync %0, 256;" ::"r"(1 + group)); }
  __device__ void pass() const { asm volatile("bar.arrive %0, 256;" ::"r"(2 - group)); }
};

// A warp that multiplies, and its places in the rings.
template <class Packing, int Tokens>
class Multiplier {
  using Memory = Shared<Packing, Tokens>;
  static constexpr int kBlocks = Memory::kBlocks, kStages = Memory::kStages;
  static constexpr int kHalfSteps = kSteps / 2;
  // The most slabs in one product, as tensor cores round toward zero.
  static constexpr int kChain = 8;

 public:
  __device__ Multiplier(Memory& shared, int warp) : shared_(shared), warp_(warp) {}

  // Half a slab is decoded while the one before is multiplied. Other instructions take time from
  // wgmma, so slabs that need no factors share a product.
  __device__ void sum(const Unit& unit, Turns turns, Fragment (&sums)[kBlocks]) {
    using Weights = WholeWeights<Packing>;
    Fragment product[kBlocks] = {};
    float2 factors{1, 1};
    int slot = 0;
    bool complete = false;
    const auto addProduct = [&] {
      wgmma::await(product);
#pragma unroll
      for (int i = 0; i < 8 * kBlocks; ++i) {
        float& sum = sums[i / 8].v[i % 8];
        sum = fmaf(i & 2 ? factors.y : factors.x, product[i / 8].v[i % 8], sum);
        if (!Weights::kAlwaysScaled) product[i / 8].v[i % 8] = 0;
      }
    };
#pragma unroll 1
    for (int i = 0; i < unit.slabs; ++i) {
      const Weights weights(takeSlab(), shared_.rooms[warp_]);
      Part front[kHalfSteps], back[kHalfSteps];
      decode(weights, 0, front);
      if (complete || weights.isScaled()) {
        addProduct();
        wgmma::tie(product);
        factors = weights.factors();
      }
      complete = weights.isScaled() || i % kChain == kChain - 1;
      int before = slot;
      slot = shared_.xRing.take(xAt_);
      wgmma::begin();
      if (unit.idleGroup < 0) turns.await();
      multiply(product, front, shared_.x[slot][0], !Weights::kAlwaysScaled);
      if (unit.idleGroup < 0) turns.pass();
      wgmma::awaitAllButLast();
      if (i > 0) release(before);

      decode(weights, kRuns / 2, back);
      before = slot;
      if (kStages == 2) slot = shared_.xRing.take(xAt_);
      wgmma::begin();
      multiply(product, back, shared_.x[slot][kRuns / 2 % Memory::kStageBoxes], true);
      wgmma::awaitAllButLast();
      if (kStages == 2) release(before);
    }
    addProduct();
    release(slot);
  }

  __device__ void skip(const Unit& unit) {
#pragma unroll 1
    for (int i = 0; i < unit.slabs; ++i) {
      shared_.slabRing.free[shared_.slabRing.take(slabAt_)].arrive();
      for (int stage = 0; stage < kStages; ++stage) release(shared_.xRing.take(xAt_));
    }
  }

 private:
  __device__ LaneSlab<Packing> takeSlab() {
    LaneSlab<Packing> slab;
    const int slot = shared_.slabRing.take(slabAt_);
    slab.loadShared(shared_.slabs[slot][warp_]);
    HopperEngine::fenceShared();  // Or the next copy could overtake those reads.
    shared_.slabRing.free[slot].arrive();
    return slab;
  }

  __device__ void release(int slot) const {
    if (laneId() == 0) shared_.xRing.free[slot].arrive();
  }

  __device__ static void decode(const WholeWeights<Packing>& weights, int run,
                                Part (&operands)[kHalfSteps]) {
    weights.decode(run, operands);
    weights.decode(run + 1, operands + kRunSteps);
    // The operands must be complete before the fence.
#pragma unroll
    for (Part& w : operands) asm volatile("" : "+r"(w.x), "+r"(w.y), "+r"(w.z), "+r"(w.w));
  }

  __device__ static void multiply(Fragment (&product)[kBlocks], const Part (&operands)[kHalfSteps],
                                  const std::byte* boxes, bool accumulate) {
    const uint64_t x = wgmma::describeSwizzled(boxes, Memory::kBoxBytes);
#pragma unroll
    for (int step = 0; step < kHalfSteps; ++step) {
      const int offset =
          step / kRunSteps * Memory::kBoxBytes + step % kRunSteps * kBlock * sizeof(__half);
      multiplyStep(product, operands[step], x + offset / 16, accumulate || step > 0);
    }
    wgmma::commit();
  }

  Memory& shared_;
  const int warp_;
  typename Memory::XRing::Cursor xAt_;
  typename Memory::SlabRing::Cursor slabAt_;
};

template <class Packing, int Tokens>
__device__ __forceinline__ void multiplyUnits(const LinearParams& p, const HopperJob& job,
                                              Shared<Packing, Tokens>& shared, int warp) {
  Multiplier multiplier(shared, warp);
  const Turns turns{warp / kGroupWarps};
  if (turns.group == 1) turns.pass();
  job.forUnits([&](const Unit& unit) {
    if (unit.idleGroup == turns.group) return multiplier.skip(unit);
    Fragment sums[Tokens / kBlock] = {};
    multiplier.sum(unit, turns, sums);
    awaitEarlierKernels();
    if (job.splits > 1 && !joinSplits(job, unit, warp, sums)) return;
    shared.staging[turns.group].store(p, job, unit, warp, sums);
  });
  if (turns.group == 0) turns.await();
}
#endif

template <class Packing, int Tokens>
__global__ void __launch_bounds__(kThreads, 1)
    multiplyRows(const __grid_constant__ LinearParams p, const __grid_constant__ HopperJob job) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  extern __shared__ __align__(1024) std::byte memory[];  // The swizzle's period.
  auto& shared = *reinterpret_cast<Shared<Packing, Tokens>*>(memory);
  const int warp = warpId();
  if (warp == 0 && isElected()) shared.xRing.init();
  if (warp == 1 && isElected()) shared.slabRing.init();
  HopperEngine::fenceShared();
  __syncthreads();
  admitNextKernel();
  if (warp >= kStrips) {
    shrinkRegisters<40>();
    if (warp == kStrips) fetchSlabs(p, job, shared);
    if (warp == kStrips + 1) fetchX(job, shared);
  } else {
    growRegisters<232>();
    multiplyUnits(p, job, shared, warp);
  }
#else
  __trap();  // Reached only if the driver is told to ignore the machine code for this card.
#endif
}

template <int Tokens>
void launchUnits(const Context& context, const LinearParams& p, const HopperJob& job) {
  const int blocks = std::min(job.units.count(), context.facts.multiprocessors);
  withPacking(p.shape.format, [&]<class Packing>() {
    const LaunchShape shape{blocks, kThreads, sizeof(Shared<Packing, Tokens>)};
    launch<multiplyRows<Packing, Tokens>>(context, shape, p, job);
  });
}

}  // namespace

void multiplyRowsOnHopper(const Context& context, const LinearParams& p, const GemmJob& job) {
  const int64_t rows = job.tokenTiles * job.tokens, width = int64_t{slabsOf(p.shape)} * kSlab;
  requirePlan(rows <= INT32_MAX, "x has too many rows");
  requirePlan(job.splits == 1 || job.tokenTiles * job.pitch / kBlock <= kCounters,
              "it has too many tiles to split k");
  const HalfLines x =
      job.x ? HalfLines{reinterpret_cast<const __half*>(job.x), width, rows, 1, width}
            : HalfLines{static_cast<const __half*>(p.x.data), p.shape.k, p.m, 1, p.x.rowStride};
  const HopperJob whole{job, Units(p, job, context.facts.multiprocessors), mapOf(x, job.tokens)};
  if (job.tokens == 16) return launchUnits<16>(context, p, whole);
  if (job.tokens == 64) return launchUnits<64>(context, p, whole);
  launchUnits<128>(context, p, whole);
}

}  // namespace batchlin::cuda
