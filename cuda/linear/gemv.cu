// Quantised weights times up to eight tokens at a time, in one launch. Bound by reading the
// weights.
//
// A thread block takes a few strips of 16 rows, and its warps share k. Each warp narrows its own
// stretch of x, under a scale of its own, and multiplies slabs that go straight to registers.
#include "cuda/common/launch.cuh"
#include "cuda/linear/activations.cuh"
#include "cuda/linear/slab.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kTokens = 8;
// Narrowing x is shared by this many strips.
constexpr int kBlockStrips = 2;

// A warp's stretch of x. Rows are an odd multiple of 16 bytes, against bank conflicts.
struct Stretch {
  struct alignas(16) Row {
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

  Row rows[kTokens];

  template <bool Plain>
  __device__ void fill(const LinearParams& p, int64_t firstToken, int tokens, int slab) {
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
        if (first + i < tokens) rows[first + i].take(LaneActivations(fetched[i]));
      }
    }
    __syncwarp();
  }
};

template <class Format, bool Plain>
__global__ void __launch_bounds__(kWarps* kWarpSize, 2)
    multiplyStrips(const __grid_constant__ LinearParams p) {
  __shared__ Stretch stretches[kWarps];
  __shared__ float partSums[kWarps][kBlockStrips][4][kWarpSize];
  const int warp = warpId();
  const int slabs = slabsOf(p.shape);
  const unsigned groups = ceilDiv(p.m, kTokens);
  const int64_t firstToken = int64_t{blockIdx.x % groups} * kTokens;
  const int tokens = min(p.m - firstToken, int64_t{kTokens});
  const int64_t firstStrip = int64_t{blockIdx.x / groups} * kBlockStrips;
  const std::byte* strips[kBlockStrips];
#pragma unroll
  for (int s = 0; s < kBlockStrips; ++s) {
    strips[s] = slabAt<Format>(p, min(firstStrip + s, ceilDiv(p.shape.n, kBlock) - 1), 0);
  }
  const auto prefetch = [&](int slab) {
    for (const std::byte* strip : strips) {
      if (slab < slabs) prefetchSlab<Format>(strip + slab * LaneSlab<Format>::kBytes);
    }
  };
  admitNextKernel();
  prefetch(warp);
  prefetch(warp + kWarps);
  awaitEarlierKernels();

  Stretch& stretch = stretches[warp];
  // Lanes of tokens that are not there read the first's, and their sums are dropped.
  const auto rowOf = [&](int token) -> const Stretch::Row& {
    return stretch.rows[token < tokens ? token : 0];
  };
  float sums[kBlockStrips][4] = {};
#pragma unroll 1
  for (int slab = warp; slab < slabs; slab += kWarps) {
    LaneSlab<Format> weights[kBlockStrips];
#pragma unroll
    for (int s = 0; s < kBlockStrips; ++s)
      weights[s].load(strips[s] + slab * LaneSlab<Format>::kBytes);
    prefetch(slab + 2 * kWarps);
    stretch.fill<Plain>(p, firstToken, tokens, slab);

    const __half* const line = rowOf(laneId() % 8).x + laneId() / 8 * 8;
    float products[kBlockStrips][4] = {};
#pragma unroll
    for (int step = 0; step < kSteps; step += 2) {
      const uint4 x = loadMatrices(line + step * kBlock);
#pragma unroll
      for (int s = 0; s < kBlockStrips; ++s) {
        mma16x8(products[s], weights[s].operand(step), x.x, x.y);
        mma16x8(products[s], weights[s].operand(step + 1), x.z, x.w);
      }
    }
    const auto* const groupSums =
        reinterpret_cast<const uint32_t*>(rowOf(laneId() / 4).sums) + laneId() % 4;
#pragma unroll
    for (int s = 0; s < kBlockStrips; ++s) {
      float offsets[4] = {};
      if (Format::kHasMinimums)
        mma16x8(offsets, weights[s].minimumOperand(), groupSums[0], groupSums[4]);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const auto& head = weights[s].heads[i / 2];
        float product = head.factor() * products[s][i];
        if (Format::kHasMinimums) product = fmaf(-head.minimumFactor(), offsets[i], product);
        sums[s][i] = fmaf(product, rowOf(laneId() % 4 * 2 + i % 2).unscale, sums[s][i]);
      }
    }
  }

#pragma unroll
  for (int i = 0; i < 4 * kBlockStrips; ++i)
    partSums[warp][i / 4][i % 4][laneId()] = sums[i / 4][i % 4];
  __syncthreads();
  static_assert(kWarps == 4 * kBlockStrips, "each warp finishes one register of one strip");
  float total = 0;
#pragma unroll
  for (const auto& ofWarp : partSums) total += ofWarp[warp / 4][warp % 4][laneId()];
  storeOutput(p, firstToken + laneId() % 4 * 2 + warp % 2,
              firstStrip * kBlock + warp / 2 * 8 + laneId() / 4, total);
}

}  // namespace

void multiplyByGemv(const Context& context, const LinearParams& p) {
  const int64_t blocks = ceilDiv(p.shape.n, kBlockStrips * kBlock) * ceilDiv(p.m, kTokens);
  withFormat(p.shape.format, [&]<class Format>() {
    withFlag(isPlain(p), [&]<bool Plain>() {
      launch<multiplyStrips<Format, Plain>>(context, {blocks, kWarps * kWarpSize}, p);
    });
  });
}

}  // namespace batchlin::cuda
