// Repacks GGUF blocks into slabs, and promotes slabs to FP16 rows. Both run once, at upload.
#include "cuda/common/launch.cuh"
#include "cuda/linear/activations.cuh"
#include "cuda/linear/slab.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kWarps = 4;

// One row's blocks within a slab. Whatever lies past the weights' edges reads as a zero.
template <class Format>
struct SourceRow {
  const uint8_t* first;
  int columns;

  __device__ const uint8_t* block(int column) const {
    return first + column / Format::kWeights * Format::kBytes;
  }
  __device__ int code(int column) const {
    return column < columns ? Format::code(block(column), column % Format::kWeights)
                            : Format::kZero;
  }
  __device__ float factor(int column) const {
    return column < columns ? __half2float(__ushort_as_half(Format::factorBits(block(column)))) : 0;
  }

  __device__ RowHead<Format> head() const {
    using Head = RowHead<Format>;
    Head head{};
    uint32_t& last = head.words[Head::kScaleWords];
    if constexpr (Head::kHalfScales) {
      float largest = 0;
      for (int column = 0; column < kSlab; column += Format::kGroup) {
        largest = fmaxf(largest, fabsf(factor(column)));
      }
      // So that the largest code times the largest scale still fits FP16.
      const PowerOfTwo scale(largest, 7);
      last = __float_as_uint(scale.inverse());
#pragma unroll
      for (int g = 0; g < Head::kGroups; ++g) {
        const __half relative = __float2half_rn(factor(g * Format::kGroup) * scale.value());
        head.words[g / 2] |= uint32_t{__half_as_ushort(relative)} << 16 * (g % 2);
      }
    } else {
#pragma unroll
      for (int g = 0; g < 4 * Head::kScaleWords; ++g) {
        const uint32_t biased = 128 + (columns > 0 ? Format::scale(first, g * Format::kGroup) : 0);
        head.words[g / 4] |= biased << 8 * (g % 4);
      }
      if (columns > 0) last = Format::factorBits(first);
      if constexpr (Format::kHasMinimums) {
        if (columns > 0) last |= uint32_t{Format::minimumFactorBits(first)} << 16;
      }
    }
    return head;
  }
};

// A warp to each slab. `shape` and `packed` start at the first of these rows.
template <class Format>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    packSlabs(WeightsShape shape, std::byte* packed, const uint8_t* blocks) {
  using Slab = LaneSlab<Format>;
  awaitEarlierKernels();
  const int64_t index = int64_t{blockIdx.x} * kWarps + warpId();
  const int64_t top = index / slabsOf(shape) * kBlock;
  const int64_t left = index % slabsOf(shape) * kSlab;
  if (top >= shape.n) return;

  Slab slab{};
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int64_t row = top + 8 * r + laneId() / 4;
    const SourceRow<Format> source{
        blocks + (row * shape.k + left) / Format::kWeights * Format::kBytes,
        row < shape.n ? static_cast<int>(min(shape.k - left, int64_t{kSlab})) : 0};
    slab.heads[r] = source.head();
#pragma unroll
    for (int pair = r; pair < kLanePairs; pair += 2) {
      const int column = pair / 2 * 8 + laneId() % 4 * 2;
      const int first = source.code(column), second = source.code(column + 1);
      slab.low.add(pair, first, second);
      slab.high.add(pair, first >> Slab::kLowBits, second >> Slab::kLowBits);
    }
    if constexpr (Format::kHasMinimums) {
      for (int e = 0; e < 2 && source.columns > 0; ++e) {
        const int group = laneId() % 4 * 2 + e;
        slab.minimums |= Format::minimum(source.first, group * Format::kGroup) << 8 * (2 * r + e);
      }
    }
  }
  // The four lanes of a row store the same heads.
  slab.store(packed + index * Slab::kBytes);
}

// A warp to each strip, once to find each row's largest weight and once to write the row.
template <class Format>
__global__ void __launch_bounds__(kWarpSize)
    promoteStrips(const std::byte* strips, int slabs, __half* values, float* scales) {
  awaitEarlierKernels();
  const auto forStrip = [&](auto visit) {
#pragma unroll 1
    for (int s = 0; s < slabs; ++s) {
      LaneSlab<Format> slab;
      slab.load(strips + (int64_t{blockIdx.x} * slabs + s) * LaneSlab<Format>::kBytes);
      forWeights(slab, [&](int r, int column, float w) { visit(r, s * kSlab + column, w); });
    }
  };
  float largest[2] = {};
  forStrip([&](int r, int, float w) { largest[r] = fmaxf(largest[r], fabsf(w)); });
  const int64_t top = int64_t{blockIdx.x} * kBlock + laneId() / 4;
  float factors[2];
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    for (int step = 1; step < 4; step *= 2) {
      largest[r] = fmaxf(largest[r], __shfl_xor_sync(kAllLanes, largest[r], step));
    }
    const PowerOfTwo scale(largest[r], 14);
    factors[r] = scale.value();
    scales[top + 8 * r] = scale.inverse();
  }
  forStrip([&](int r, int column, float w) {
    values[(top + 8 * r) * slabs * kSlab + column] = __float2half_rn(w * factors[r]);
  });
}

size_t slabBytes(const WeightsShape& shape) {
  const size_t each =
      withFormat(shape.format, [&]<class Format>() { return LaneSlab<Format>::kBytes; });
  return ceilDiv(shape.n, kBlock) * slabsOf(shape) * each;
}

}  // namespace

Promoted promotedOf(const WeightsShape& shape) {
  constexpr int kAlignment = 256;  // cuBLASLt's.
  const int64_t rows = ceilDiv(shape.n, kTile) * kTile, pitch = int64_t{slabsOf(shape)} * kSlab;
  const size_t valuesAt = ceilDiv(slabBytes(shape), kAlignment) * kAlignment;
  const size_t scalesAt = valuesAt + rows * pitch * sizeof(__half);
  return {valuesAt, scalesAt, scalesAt + rows * sizeof(float), rows, pitch};
}

size_t packedBytes(const WeightsShape& shape) {
  return shape.promoted ? promotedOf(shape).end : slabBytes(shape);
}

void packWeights(const Context& context, const WeightsShape& shape, void* packed,
                 const void* blocks, int64_t firstRow, int64_t rows) {
  requirePlan(firstRow % kBlock == 0 && (rows % kBlock == 0 || firstRow + rows == shape.n),
              "weights are packed 16 rows at a time");
  auto* const bytes = static_cast<std::byte*>(packed);
  std::byte* const first = bytes + slabBytes({shape.format, firstRow, shape.k});
  const int64_t strips = ceilDiv(rows, kBlock);
  withFormat(shape.format, [&]<class Format>() {
    launch<packSlabs<Format>>(
        context, {ceilDiv(strips * slabsOf(shape), kWarps), kWarps * kWarpSize},
        WeightsShape{shape.format, rows, shape.k}, first, static_cast<const uint8_t*>(blocks));
    if (!shape.promoted) return;
    // Rows past the last strip stay unwritten. Each meets only outputs that are dropped.
    const Promoted promoted = promotedOf(shape);
    launch<promoteStrips<Format>>(
        context, {strips, kWarpSize}, static_cast<const std::byte*>(first), slabsOf(shape),
        reinterpret_cast<__half*>(bytes + promoted.valuesAt) + firstRow * promoted.pitch,
        reinterpret_cast<float*>(bytes + promoted.scalesAt) + firstRow);
  });
}

}  // namespace batchlin::cuda
