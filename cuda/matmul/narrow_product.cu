// The tensor-core product, a thread block to each 128 x 128 tile of the result.
//
// Eight warps multiply with the engines that Cholesky uses, and finish the tile from their
// registers. The others fill a ring of slots: they copy operands that were narrowed beforehand, or
// make a gated one on the spot, so that it never lies in memory. A tile that range.cuh cannot vouch
// for is not written, but marked for the plain kernel.
#include <type_traits>

#include "cuda/matmul/narrow_finish.cuh"
#include "cuda/runtime/grid_steps.h"

namespace batchlin::cuda {
namespace {

template <class EngineType, int Parts, bool Gated>
struct Ring {
  using Engine = EngineType;
  static constexpr int kParts = Parts;
  static constexpr bool kGated = Gated;
  static constexpr int kSlots = 3;
  static constexpr int kBytes = Engine::kOperandBytes;
  static constexpr int kSlices = kBytes / sliceBytes(kParts);
  static_assert(kSlices * sliceBytes(kParts) == kBytes);
  // Whole warpgroups, so that they can hand spare registers to the workers.
  static constexpr int kThreads = (kStrips + (kGated ? kStrips : 4)) * kWarpSize;

  alignas(128) std::byte slots[kSlots][2 * kBytes];
  PhaseBarrier full[kSlots], free[kSlots];

  __device__ void init() {
    for (int slot = 0; slot < kSlots; ++slot) {
      full[slot].init(Engine::kCopyArrivals + (Gated ? kStrips * kWarpSize : 0));
      free[slot].init(kStrips * kWarpSize);
    }
    Engine::fenceShared();
  }
};

// One warp starts the copies of the stage that begins at `slice`, into a free slot.
template <class Ring>
__device__ __forceinline__ void copyStage(Ring& ring, int slot, const std::byte* a,
                                          const std::byte* b, int slice) {
  using Engine = typename Ring::Engine;
  const int skipped = slice * sliceBytes(Ring::kParts);
  if (!Ring::kGated) Engine::copy(ring.slots[slot], a + skipped, Ring::kBytes, ring.full[slot]);
  Engine::copy(ring.slots[slot] + Ring::kBytes, b + skipped, Ring::kBytes, ring.full[slot]);
  Engine::commit(ring.full[slot], (Ring::kGated ? 1 : 2) * Ring::kBytes);
}

// The loader for operands that were both narrowed beforehand: one warp.
template <class Ring>
__device__ __forceinline__ void loadPacked(const NarrowJob& job, const OutputTile& tile,
                                           Ring& ring) {
  const std::byte* const a = tile.values(job, job.a, tile.row);
  const std::byte* const b = tile.values(job, job.b, tile.column);
  RingCursor<Ring::kSlots> at;
  for (int slice = 0; slice < job.depthTiles * kStrips; slice += Ring::kSlices, at.advance()) {
    ring.free[at.index].wait(at.parity ^ 1);
    copyStage(ring, at.index, a, b, slice);
  }
}

// The loader for a gated operand: a warp to each strip, the first of which also copies b. Each turn
// fetches a few blocks while it narrows those of the turn before.
template <class Ring>
__device__ __forceinline__ void loadGated(const MatmulParams& p, const NarrowJob& job,
                                          const OutputTile& tile, Ring& ring, int strip) {
  constexpr int kAtOnce = 2;
  const int slices = job.depthTiles * kStrips;
  const std::byte* const b = tile.values(job, job.b, tile.column);
  const GatedView view = operandOf(p, Side::Left, job.members.first + tile.index);
  const RowRange* const ranges = tile.ranges(job.a, tile.row) + strip * kBlock;
  const float2 scales{scaleOf(ranges[fragmentRow(0)]), scaleOf(ranges[fragmentRow(1)])};

  RingCursor<Ring::kSlots> at;
  FetchedBlocks<kAtOnce> next{};
#pragma unroll 1
  for (int slice = -kAtOnce; slice < slices; slice += kAtOnce) {
    FetchedBlocks<kAtOnce> blocks = next;
    next.fetch(view, tile.row * kTile + strip * kBlock, p.m, (slice + kAtOnce) * kBlock,
               static_cast<int>(p.k));
    if (slice < 0) continue;

    const int within = slice % Ring::kSlices;
    blocks.finish(view);
    if (within == 0) {
      ring.free[at.index].wait(at.parity ^ 1);
      if (strip == 0) copyStage(ring, at.index, nullptr, b, slice);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      blocks.values[i].scaleRows(scales);
      pack<Ring::kParts>(ring.slots[at.index] + (within + i) * sliceBytes(Ring::kParts), strip,
                         split(blocks.values[i]));
    }
    if (within + kAtOnce == Ring::kSlices) {
      Ring::Engine::fenceShared();
      ring.full[at.index].arrive();
      at.advance();
    }
  }
}

template <class Ring>
__global__ void __launch_bounds__(Ring::kThreads, 1)
    multiplyTile(const __grid_constant__ MatmulParams p, const __grid_constant__ NarrowJob job) {
  if constexpr (Ring::Engine::kCompiled) {
    extern __shared__ __align__(128) std::byte memory[];
    auto& ring = *reinterpret_cast<Ring*>(memory);
    if (threadIdx.x == 0) ring.init();
    __syncthreads();
    const OutputTile tile(job);
    awaitEarlierKernels();
    if (tile.isMirrored(p)) return;

    const int warp = warpId();
    if (warp >= kStrips) {
      shrinkRegisters<Ring::kGated ? 104 : 72>();
      if constexpr (Ring::kGated) {
        loadGated(p, job, tile, ring, warp - kStrips);
      } else if (warp == kStrips) {
        loadPacked(job, tile, ring);
      }
      awaitCopies();
    } else {
      growRegisters<Ring::kGated ? 152 : 216>();
      Strip c{};
      RingCursor<Ring::kSlots> at;
      for (int left = job.depthTiles * kStrips / Ring::kSlices; left > 0; --left, at.advance()) {
        ring.full[at.index].wait(at.parity);
        const std::byte* const slot = ring.slots[at.index];
        Ring::Engine::template subtract<Ring::kParts>(c, {slot, slot + Ring::kBytes, false}, warp,
                                                      ring.free[at.index]);
      }
      // The engines subtract. From zero, which keeps a zero's sign positive.
#pragma unroll
      for (int i = 0; i < 8 * kStrips; ++i) c[i / 8].v[i % 8] = 0 - c[i / 8].v[i % 8];
      finishTile(p, job, tile, warp, c);
    }
  } else {
    __trap();  // Reached only if the driver is told to ignore the machine code for this card.
  }
}

__global__ void __launch_bounds__(kStrips* kWarpSize)
    finishProduct(const __grid_constant__ MatmulParams p, const __grid_constant__ NarrowJob job,
                  const float* product) {
  const OutputTile tile(job);
  const int strip = warpId();
  awaitEarlierKernels();
  if (tile.isMirrored(p)) return;
  Strip c;
#pragma unroll
  for (int i = 0; i < 2 * kStrips; ++i) {
    const int64_t row = tile.row * kTile + strip * kBlock + fragmentRow(i % 2);
    const int64_t index =
        (row * job.b.tiles() + tile.column) * kTile + i / 2 * kBlock + fragmentColumn();
    c[i / 2].setRow(i % 2, __ldcs(reinterpret_cast<const float4*>(product + index)));
  }
  finishTile(p, job, tile, strip, c);
}

}  // namespace

void multiplyNarrow(const Context& context, const MatmulParams& p, const NarrowJob& job) {
  const GridWork work{job.outputTiles(), 2.0 * job.members.count * p.m * p.n * p.k, sizeof(float)};
  NarrowJob step = job;
  withFlag(p.plan.hopper, [&]<bool Hopper>() {
    withFlag(job.parts == kSplit, [&]<bool Split>() {
      withFlag(p.gate.data != nullptr, [&]<bool Gated>() {
        using Engine = std::conditional_t<Hopper, HopperEngine, PortableEngine>;
        using Slots = Ring<Engine, Split ? kSplit : kHalf, Gated>;
        static_assert(sizeof(Slots) <= Engine::kSharedBytes);
        forGridSteps(context, p.watch, work, [&](unsigned first, int64_t count) {
          step.firstTile = first;
          launch<multiplyTile<Slots>>(context, {count, Slots::kThreads, sizeof(Slots)}, p, step);
        });
      });
    });
  });
}

void finishNarrow(const Context& context, const MatmulParams& p, const NarrowJob& job,
                  const float* product) {
  launch<finishProduct>(context, {job.outputTiles(), kStrips * kWarpSize}, p, job, product);
}

}  // namespace batchlin::cuda
