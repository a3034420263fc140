// The tensor-core product of two packed 128-row operands, and the copies that feed it.
//
// An operand is a run of slices (geometry.h), made of StoredParts, so it travels from global to
// shared memory as a plain run of bytes. Eight warps each get a 16 x 128 strip of the
// product. One stage's sum starts from zero and is folded into the strip by ordinary adds, which
// keeps the tensor cores' rounding toward zero from building up.
//
// An engine is one way to do this: Hopper's, or the portable one for compute capability 8.0 and up.
#pragma once

#include "cuda/product/wgmma.cuh"

namespace batchlin::cuda {

using Strip = Fragment[kStrips];

// Writes a warp's block into a slice.
template <int Parts>
__device__ __forceinline__ void pack(std::byte* slice, int strip, const SplitBlock& block) {
  StoredPart* const parts = reinterpret_cast<StoredPart*>(slice) + strip;
  parts[0].store(block.hi);
  if (Parts == kSplit) parts[kStrips].store(block.lo);
}

template <int Parts, Side Of>
__device__ __forceinline__ SplitBlock unpack(const std::byte* operand, int slice, int strip) {
  const StoredPart* const parts =
      reinterpret_cast<const StoredPart*>(operand + slice * sliceBytes(Parts)) + strip;
  return {parts[0].load<Of>(), Parts == kSplit ? parts[kStrips].load<Of>() : Part{}};
}

// c -= a * transpose(b), in fewer additions than a ProductSum takes. The small terms come first.
template <int Parts>
__device__ __forceinline__ void subtractProduct(Fragment& c, const SplitBlock& a,
                                                const SplitBlock& b) {
  Fragment sum{};
  if (Parts == kSplit) mma(sum, a.hi, b.lo), mma(sum, a.lo, b.hi);
  mma(sum, a.hi, b.hi);
  c -= sum;
}

// Nothing to do while a product runs.
struct Idle {
  __device__ void operator()() const {}
};

// One stage of a product, in shared memory.
struct Stage {
  const std::byte* a;
  const std::byte* b;
  bool lowerOnly;  // Blocks right of the strip's diagonal one are not needed.
};

// c -= a * transpose(b), for a stage of fewer slices than an engine takes.
template <int Parts>
__device__ __forceinline__ void subtractSlices(Strip& c, const Stage& stage, int slices,
                                               int strip) {
#pragma unroll 1
  for (int s = 0; s < slices; ++s) {
    const SplitBlock a = unpack<Parts, Side::Left>(stage.a, s, strip);
#pragma unroll
    for (int block = 0; block < kStrips; ++block) {
      // Tested only now and then, so that the products of several blocks overlap.
      if ((block == 1 || block == 4) && stage.lowerOnly && block > strip) break;
      subtractProduct<Parts>(c[block], a, unpack<Parts, Side::Right>(stage.b, s, block));
    }
  }
}

// mma.sync fed by cp.async.
struct PortableEngine {
  static constexpr bool kCompiled = true;
  static constexpr int kSharedBytes = kPortableSharedBytes;
  static constexpr int kSlots = 2;
  static constexpr int kOperandBytes = 16 * 1024;
  static constexpr int kCopyArrivals = kWarpSize;

  // A whole warp makes any number of copies, then commits their bytes; the barrier ends its phase
  // once they have come.
  __device__ static void copy(void* to, const void* from, int bytes, PhaseBarrier&) {
#pragma unroll 4
    for (int at = laneId() * 16; at < bytes; at += kWarpSize * 16) {
      copyAsync16(static_cast<std::byte*>(to) + at, static_cast<const std::byte*>(from) + at);
    }
  }
  __device__ static void commit(PhaseBarrier& barrier, int) { barrier.arriveAfterCopies(); }
  __device__ static void fenceShared() {}
  __device__ static void fenceGlobal() {}

  // c -= a * transpose(b). Once the stage has been read, `free` gets an arrival for each lane.
  // `meanwhile` may change c before that, and is hidden behind the product where the engine can.
  template <int Parts, class Work = Idle>
  __device__ static void subtract(Strip& c, const Stage& stage, int strip, PhaseBarrier& free,
                                  Work meanwhile = {}) {
    meanwhile();
    constexpr int kSlices = kOperandBytes / sliceBytes(Parts);
    SplitBlock a[kSlices];
#pragma unroll
    for (int s = 0; s < kSlices; ++s) a[s] = unpack<Parts, Side::Left>(stage.a, s, strip);
#pragma unroll
    for (int block = 0; block < kStrips; ++block) {
      if (stage.lowerOnly && block > strip) continue;
      ProductSum<Parts> sum;
#pragma unroll
      for (int s = kSlices - 1; s >= 0; --s) {
        sum.add(a[s], unpack<Parts, Side::Right>(stage.b, s, block));
      }
      c[block] -= sum.total();
    }
    free.arrive();
  }
};

// wgmma fed by the bulk copy engine.
struct HopperEngine {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  static constexpr bool kCompiled = true;
#else
  static constexpr bool kCompiled = false;
#endif
  static constexpr int kSharedBytes = 227 * 1024;
  static constexpr int kSlots = 3;
  static constexpr int kOperandBytes = 32 * 1024;
  static constexpr int kCopyArrivals = 1;
  static constexpr int kStripsTogether = 4;  // A warpgroup multiplies as one.

  __device__ static void copy(void* to, const void* from, int bytes, PhaseBarrier& barrier) {
    if (laneId() != 0) return;
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(sharedAddress(to)),
        "l"(from), "r"(bytes), "r"(barrier.address())
        : "memory");
  }
  __device__ static void commit(PhaseBarrier& barrier, int bytes) {
    if (laneId() != 0) return;
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier.address()),
                 "r"(bytes)
                 : "memory");
  }
  // The copy engine sees ordinary accesses only across these fences.
  __device__ static void fenceShared() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __device__ static void fenceGlobal() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

  template <int Parts, class Work = Idle>
  __device__ static void subtract(Strip& c, const Stage& stage, int strip, PhaseBarrier& free,
                                  Work meanwhile = {}) {
    const uint64_t a = wgmma::describe(stage.a + (strip & kStripsTogether) * kPartBytes);
    const uint64_t b = wgmma::describe(stage.b);
    if (stage.lowerOnly && strip < kStripsTogether) {
      subtractBlocks<Parts, kStrips / 2>(c, a, b, free, meanwhile);
    } else {
      subtractBlocks<Parts, kStrips>(c, a, b, free, meanwhile);
    }
  }

 private:
  template <int Parts, int Blocks, class Work>
  __device__ static void subtractBlocks(Strip& c, uint64_t a, uint64_t b, PhaseBarrier& free,
                                        Work meanwhile) {
    constexpr int kSlices = kOperandBytes / sliceBytes(Parts);
    constexpr int kSlice = sliceBytes(Parts) / 16;
    constexpr int kLo = kStrips * kPartBytes / 16;
    Fragment sum[Blocks];
    wgmma::claim(sum);
    wgmma::begin();
    // Small terms first: the cross terms, then the columns from last to first, as a factor's early
    // columns tend to be its largest.
    if (Parts == kSplit) {
#pragma unroll
      for (int s = 0; s < kSlices; ++s) {
        wgmma::multiply(sum, a + s * kSlice, b + s * kSlice + kLo, s > 0);
        wgmma::multiply(sum, a + s * kSlice + kLo, b + s * kSlice, true);
      }
    }
#pragma unroll
    for (int s = kSlices - 1; s >= 0; --s) {
      wgmma::multiply(sum, a + s * kSlice, b + s * kSlice, Parts == kSplit || s < kSlices - 1);
    }
    wgmma::commit();
    meanwhile();
    wgmma::await(sum);
    if (laneId() == 0) free.arrive(kWarpSize);
#pragma unroll
    for (int block = 0; block < Blocks; ++block) c[block] -= sum[block];
  }
};

}  // namespace batchlin::cuda
