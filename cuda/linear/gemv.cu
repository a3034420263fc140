// Quantised weights times two to eight tokens at a time, in one launch. Bound by reading the
// weights.
//
// A thread block takes a run of 16-row strips, and its warps share k. A warp narrows one slab's
// width of x, under a scale of its own, and multiplies that by each strip's slab in turn. Slabs go
// straight to registers, one ahead of their use.
#include <algorithm>

#include "cuda/common/launch.cuh"
#include "cuda/linear/activations.cuh"
#include "cuda/linear/slab.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kMostWarps = 16;
constexpr int kTokens = 8;
// Slabs that L2 is asked for ahead of those in registers.
constexpr int kAhead = 2;

// One token's stretch of x. Its size is an odd multiple of 16 bytes, against bank conflicts.
struct alignas(16) Stretch {
  __half x[kSlab];
  __half sums[kBlock];
  float unscale;

  __device__ void take(const LaneActivations& lane) {
    const PowerOfTwo scale(lane.largest(), kActivationTop);
    const LaneActivations::Narrow narrow = lane.narrow(scale.value());
    reinterpret_cast<uint4*>(x)[laneId()] = narrow.halves;
    if (laneId() % 4 < 2) sums[laneId() % 2 * 8 + laneId() / 4] = narrow.sum;
    if (laneId() == 0) unscale = scale.inverse();
  }
};

// Shared memory holds [warp][token] stretches, then [warp][strip][token][row] sums.
struct GemvJob {
  int tokens;  // To a block, as is `strips`.
  int strips;
  unsigned tokenGroups;
  bool plain;
};

template <bool Plain>
__device__ __forceinline__ void narrowStretches(const LinearParams& p, Stretch* stretches,
                                                int64_t firstToken, int tokens, int slab) {
  constexpr int kAtOnce = Plain ? 4 : 1;
  __syncwarp();
#pragma unroll 1
  for (int first = 0; first < tokens; first += kAtOnce) {
    FetchedActivations fetched[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i < tokens) fetched[i].template fetch<Plain>(p, firstToken + first + i, slab);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i < tokens) stretches[first + i].take(LaneActivations(fetched[i]));
    }
  }
  __syncwarp();
}

// Adds one slab's product to sums[token][row]. Lanes of tokens that are not there read the first's.
template <class Packing>
__device__ __forceinline__ void addSlab(float* sums, const LaneSlab<Packing>& slab,
                                        const Stretch* stretches, int tokens, bool first) {
  const auto of = [&](int token) -> const Stretch& {
    return stretches[token < tokens ? token : 0];
  };
  const __half* const line = of(laneId() % 8).x + laneId() / 8 * 8;
  float even[4] = {}, odd[4] = {}, offsets[4] = {};
#pragma unroll
  for (int step = 0; step < kSteps; step += 2) {
    const uint4 x = loadMatrices(line + step * kBlock);
    mma16x8(even, slab.operand(step), x.x, x.y);
    mma16x8(odd, slab.operand(step + 1), x.z, x.w);
    if constexpr (Packing::kMinimums == Minimums::Spread) {
      mma16x8(offsets, slab.minimumOperand(step), x.x, x.y);
      mma16x8(offsets, slab.minimumOperand(step + 1), x.z, x.w);
    }
  }
  if constexpr (Packing::kMinimums == Minimums::Summed) {
    const auto* const groups =
        reinterpret_cast<const uint32_t*>(of(laneId() / 4).sums) + laneId() % 4;
    mma16x8(offsets, slab.minimumOperand(), groups[0], groups[4]);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const auto& head = slab.heads[i / 2];
    const int token = laneId() % 4 * 2 + i % 2;
    float product = head.factor() * (even[i] + odd[i]);
    if (Packing::kMinimums != Minimums::None) {
      product = fmaf(-head.minimumFactor(), offsets[i], product);
    }
    float& sum = sums[token * kBlock + i / 2 * 8 + laneId() / 4];
    if (token < tokens) sum = fmaf(product, stretches[token].unscale, first ? 0 : sum);
  }
}

// A warp's walk over its slabs: down the strips, then on along k.
struct SlabWalk {
  int strip, slab;

  __device__ void advance(int strips, int warps) {
    if (++strip < strips) return;
    strip = 0;
    slab += warps;
  }
};

template <class Packing>
__global__ void __launch_bounds__(kMostWarps* kWarpSize, 1)
    multiplyStrips(const __grid_constant__ LinearParams p, GemvJob job) {
  extern __shared__ Stretch allStretches[];
  const int warp = warpId(), warps = blockDim.x / kWarpSize;
  const int slabs = slabsOf(p.shape);
  const int64_t firstToken = int64_t{blockIdx.x % job.tokenGroups} * job.tokens;
  const int tokens = min(p.m - firstToken, int64_t{job.tokens});
  const int64_t firstStrip = int64_t{blockIdx.x / job.tokenGroups} * job.strips;
  const int strips = min(ceilDiv(p.shape.n, kBlock) - firstStrip, int64_t{job.strips});
  const int stripSums = job.tokens * kBlock;
  Stretch* const stretches = allStretches + warp * job.tokens;
  auto* const allSums = reinterpret_cast<float*>(allStretches + warps * job.tokens);
  admitNextKernel();
  // The strips from `turn` on belong to the second matrix.
  const int turn =
      p.second ? min(max(p.secondFrom / kBlock - firstStrip, int64_t{0}), int64_t{strips}) : strips;
  const std::byte* const before = slabAt<Packing>(p, firstStrip, 0);
  const std::byte* const after = slabAt<Packing>(p, firstStrip + turn, -turn * slabs);
  const auto address = [&](SlabWalk at) {
    return (at.strip < turn ? before : after) +
           int64_t{at.strip * slabs + at.slab} * LaneSlab<Packing>::kBytes;
  };

  SlabWalk used{0, warp}, loaded = used, asked = used;
  const auto ask = [&] {
    if (asked.slab < slabs) prefetchSlab<Packing>(address(asked));
    asked.advance(strips, warps);
  };
  for (int i = 0; i < 1 + kAhead; ++i) ask();
  awaitEarlierKernels();

  LaneSlab<Packing> next;
  next.load(address(loaded));
#pragma unroll 1
  for (; used.slab < slabs; used = loaded) {
    if (used.strip == 0 && job.plain) {
      narrowStretches<true>(p, stretches, firstToken, tokens, used.slab);
    } else if (used.strip == 0) {
      narrowStretches<false>(p, stretches, firstToken, tokens, used.slab);
    }
    const LaneSlab<Packing> slab = next;
    loaded.advance(strips, warps);
    if (loaded.slab < slabs) next.load(address(loaded));
    ask();
    addSlab(allSums + (warp * job.strips + used.strip) * stripSums, slab, stretches, tokens,
            used.slab == warp);
  }

  __syncthreads();
  for (int i = threadIdx.x; i < strips * stripSums; i += blockDim.x) {
    const int token = i % stripSums / kBlock;
    if (token >= tokens) continue;
    float total = 0;
#pragma unroll 8
    for (int w = 0; w < warps; ++w) total += allSums[w * job.strips * stripSums + i];
    storeOutput(p, firstToken + token, (firstStrip + i / stripSums) * kBlock + i % kBlock, total);
  }
}

}  // namespace

// The bits do not depend on how strips and tokens are shared out.
void multiplyByGemv(const Context& context, const LinearParams& p) {
  const int warps = std::min(slabsOf(p.shape), kMostWarps);
  const int64_t groups = ceilDiv(p.m, kTokens);
  const int tokens = static_cast<int>((p.m + groups - 1) / groups);
  const int64_t strips = ceilDiv(p.shape.n, kBlock);

  // As few strips to a block as make one wave of blocks, where shared memory allows.
  const int together = kMostWarps / warps;
  const int64_t places = std::max<int64_t>(together * context.facts.multiprocessors / groups, 1);
  const size_t stretchBytes = warps * tokens * sizeof(Stretch);
  const size_t stripBytes = warps * tokens * kBlock * sizeof(float);
  const int64_t most = (context.facts.sharedMemoryPerBlock / together - stretchBytes) / stripBytes;
  const int64_t waves = (strips + places * most - 1) / (places * most);
  const int each = static_cast<int>((strips + places * waves - 1) / (places * waves));

  const GemvJob job{tokens, each, static_cast<unsigned>(groups), isPlain(p)};
  const LaunchShape shape{ceilDiv(strips, each) * groups, warps * kWarpSize,
                          stretchBytes + each * stripBytes};
  withPacking(p.shape.format,
              [&]<class Packing>() { launch<multiplyStrips<Packing>>(context, shape, p, job); });
}

}  // namespace batchlin::cuda
