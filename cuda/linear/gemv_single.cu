// Quantised weights times rows of x one by one, each perhaps with an expert of its own. Bound by
// reading the weights.
//
// A thread block takes a run of 16-row strips, and its warps share k. A warp narrows one slab's
// width of x and multiplies that by each strip's slab in turn.
#include <algorithm>

#include "cuda/common/divisor.h"
#include "cuda/common/launch.cuh"
#include "cuda/linear/integer_slab.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kMostWarps = 16;
// The largest blocks to a multiprocessor. A warp has one slab in flight, so it takes this many.
constexpr int kResident = 2;

// Shared memory holds a stretch for each warp, then [strip][warp][lane] pairs of sums.
struct SingleJob {
  // A matrix is cut into runs of `strips`, of which the first `longer` have one more.
  int strips, longer;
  // Neighbouring blocks take the runs of one matrix, or if `across` one run of each. Tokens that
  // chose the same expert then meet in L2.
  bool across;
  Divisor neighbours;
  Divisor slabs, share;
  int stretches;  // Of all the rows of x that make one of the result.
  Rows x, gate;
  uint4 table;
  Routing routing;
  Mixing mixing;
};

// Adds up what the warps have left for each output. Two warps take a strip, a thread to each sum of
// a lane.
__device__ __forceinline__ void storeStrips(const LinearParams& p, const float2* cells, int token,
                                            int64_t top, int strips, int warp) {
  const int warps = blockDim.x / kWarpSize;
  if (warp >= 2 * strips) return NamedBarrier<1>::arrive(warps);
#pragma unroll 1
  for (int half = warp; half < 2 * strips; half += warps) {
    const int strip = half >> 1, cell = (half & 1) * kWarpSize + laneId();
    const Output output(p, token, top + strip * kBlock + (cell & 1) * 8 + (cell >> 3),
                        (cell & 6) == 0);
    const auto* const parts = reinterpret_cast<const float*>(cells + strip * blockDim.x) + cell;
    if (half == warp) NamedBarrier<1>::wait(warps);
    float total = 0;
#pragma unroll 8
    for (int w = 0; w < warps; ++w) total += parts[w * 2 * kWarpSize];
    total += __shfl_xor_sync(kAllLanes, total, 2);
    output.store(total + __shfl_xor_sync(kAllLanes, total, 4));
  }
}

template <class Packing, bool Gated>
__global__ void __launch_bounds__(kMostWarps* kWarpSize, kResident)
    multiplyRow(const __grid_constant__ LinearParams p, const __grid_constant__ SingleJob job) {
  using Slab = IntegerSlab<Packing>;
  extern __shared__ DigitStretch stretches[];
  const Routing& routing = job.routing;
  const Mixing& mixing = job.mixing;
  const int warp = warpId(), warps = blockDim.x / kWarpSize;
  const auto [slow, fast] = job.neighbours.divide(blockIdx.x);
  const int matrix = job.across ? fast : slow, run = job.across ? slow : fast;
  const bool second = p.second && matrix % 2 == 1;
  const int token = p.second ? matrix >> 1 : matrix;
  const int firstStrip = run * job.strips + min(run, job.longer);
  const int strips = job.strips + (run < job.longer);
  const int64_t stripBytes = int64_t{job.slabs.value()} * Slab::kBytes;
  const std::byte* const weights =
      static_cast<const std::byte*>(second ? p.second : p.weights) + firstStrip * stripBytes;
  DigitStretch& stretch = stretches[warp];
  auto* const cells = reinterpret_cast<float2*>(stretches + warps);
  stretch.init();

  // Where a stretch's operands lie, but for the expert's offset. The first is found before the
  // wait.
  struct Place {
    const std::byte *x, *gate, *weights;
    int row;
  };
  const auto placeOf = [&](int index) -> Place {
    const auto [choice, slab] = job.slabs.divide(index);
    const int row = token * mixing.count + choice, source = job.share.quotient(row);
    const int column = slab * kSlab + DigitStretch::ownColumn();
    return {column < p.shape.k ? job.x.at(source, column) : nullptr, job.gate.at(source, column),
            weights + int64_t{slab} * Slab::kBytes, row};
  };
  Place place = placeOf(warp);

  if (!routing.experts) prefetchSlab<Packing>(place.weights);
  awaitEarlierKernels();

#pragma unroll 1
  for (int index = warp;; place = placeOf(index)) {
    FetchedRuns values, gates;
    if (place.x) {
      values.fetch(job.x, place.x);
      if (Gated) gates.fetch(job.gate, place.gate);
    }
    float gain = 1, expertScale = 1;
    const std::byte* at = place.weights;
    if (routing.experts) {
      unsigned expert = routing.experts[place.row];
      if (Gated && mixing.weights) gain = mixing.weights[place.row];
      if (expert >= routing.count) {
        expert = 0, gain = quietNaN();
        if (Gated && mixing.fault) *mixing.fault = 1;
      }
      at += expert * routing.stride;
      if (Gated && mixing.scales) expertScale = mixing.scales[expert];
    }
    Slab slab;
    slab.load(at);

    float x[8];
    values.widen(job.x, x);
    if (Gated) {
      float gate[8];
      gates.widen(job.gate, gate);
      const auto apply = [&](Activation activation) {
#pragma unroll
        for (int i = 0; i < 8; ++i) x[i] *= activate(gate[i], activation);
      };
      p.activation == Activation::Silu ? apply(Activation::Silu) : apply(Activation::Gelu);
    }
    gain *= expertScale * stretch.take<Slab::kSummedGroup>(x);
    // Blocks that are admitted sooner slow this launch by more than they gain.
    if (index + warps >= job.stretches) admitNextKernel();

    float2* own = cells + threadIdx.x;
#pragma unroll 1
    for (int left = strips; left > 0; --left, own += blockDim.x) {
      const float2 parts = slab.times(stretch, job.table);
      if (left > 1) slab.load(at += stripBytes);
      const float2 before = index == warp ? float2{} : *own;
      *own = {fmaf(parts.x, gain, before.x), fmaf(parts.y, gain, before.y)};
    }
    if ((index += warps) >= job.stretches) break;
  }
  storeStrips(p, cells, token, int64_t{firstStrip} * kBlock + (second ? p.secondFrom : 0), strips,
              warp);
}

}  // namespace

// The bits do not depend on how strips are shared out.
void multiplySingly(const Context& context, const LinearParams& p, const Routing& routing,
                    const Mixing& mixing) {
  const int slabs = slabsOf(p.shape), stretches = slabs * mixing.count;
  const int warps = ceilDiv(stretches, ceilDiv(stretches, kMostWarps));
  const int64_t matrices = p.m / mixing.count * (p.second ? 2 : 1);
  const int64_t strips = ceilDiv(p.second ? p.secondFrom : p.shape.n, kBlock);

  // As few strips to a block as make one wave of blocks, where shared memory allows.
  const int together = kResident * kMostWarps / warps;
  const int64_t places = std::max<int64_t>(together * context.facts.multiprocessors / matrices, 1);
  const size_t stretchBytes = warps * sizeof(DigitStretch);
  const size_t stripBytes = warps * kWarpSize * sizeof(float2);
  const size_t room = context.facts.sharedMemoryPerBlock * 3 / 4 / together;  // L1 needs some.
  const int64_t most = (room - stretchBytes) / stripBytes;
  const int64_t runs = std::min((strips + places * most - 1) / (places * most) * places, strips);

  const bool severalTokens = p.m > std::max(routing.share, mixing.count);
  SingleJob job{.strips = static_cast<int>(strips / runs),
                .longer = static_cast<int>(strips % runs),
                .across = severalTokens,
                .neighbours = Divisor(severalTokens ? matrices : runs),
                .slabs = Divisor(slabs),
                .share = Divisor(routing.share),
                .stretches = stretches,
                .x = Rows(p.x),
                .gate = Rows(p.gate),
                .table = {},
                .routing = routing,
                .mixing = mixing};
  const LaunchShape shape{matrices * runs, warps * kWarpSize,
                          stretchBytes + (job.strips + (job.longer > 0)) * stripBytes};
  withFormat(p.shape.format, [&]<class Format>() {
    using Packing = PackingOf<Format>;
    if constexpr (Packing::kHasTable) job.table = splitTableOf<Format>();
    withFlag(p.gate.data,
             [&]<bool Gated>() { launch<multiplyRow<Packing, Gated>>(context, shape, p, job); });
  });
}

}  // namespace batchlin::cuda
