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
  using Packing = PackingOf<Format>;

  const uint8_t* first;
  int columns;

  __device__ const uint8_t* block(int column) const {
    return first + column / Format::kWeights * Format::kBytes;
  }
  __device__ int code(int column) const {
    return column < columns ? Format::code(block(column), column % Format::kWeights)
                            : Format::kZero;
  }
  __device__ RowHead<Packing> head() const {
    if constexpr (RowHead<Packing>::kHalfScales) {
      return headOfHalves();
    } else {
      return columns > 0 ? headOfIntegers() : RowHead<Packing>{};
    }
  }

 private:
  // A group's weights are step * (level - code) + centre.
  struct Group {
    float step = 0, centre = 0;
    int code = 0;
  };

  __device__ static float valueOf(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
  __device__ static float valueOf(uint32_t bits) { return __uint_as_float(bits); }
  __device__ static uint32_t bitsOf(float x) { return __half_as_ushort(__float2half_rn(x)); }

  __device__ Group groupAt(int column) const {
    if (column >= columns) return {};
    const uint8_t* const own = block(column);
    const float step =
        valueOf(Format::factorBits(own)) * Format::scale(own, column % Format::kWeights);
    if constexpr (Packing::kScales == Scales::Centred) {
      const float offset = valueOf(Format::minimumFactorBits(own));
      const float code = fminf(fmaxf(rintf(-offset / step), 0), (1 << Format::kBits) - 1);
      return {step, fmaf(step, code, offset), static_cast<int>(code)};
    } else {
      return {step};
    }
  }

  __device__ RowHead<Packing> headOfHalves() const {
    using Head = RowHead<Packing>;
    Group groups[Head::kGroups];
    float largest = 0;
#pragma unroll
    for (int g = 0; g < Head::kGroups; ++g) {
      groups[g] = groupAt(g * Packing::kGroup);
      largest = fmaxf(largest, fmaxf(fabsf(groups[g].step), fabsf(groups[g].centre) / 128));
    }
    // So that the largest weight still fits FP16.
    const PowerOfTwo scale(largest, 7);
    Head head{};
    head.words[Head::kScaleWords] = __float_as_uint(scale.inverse());
#pragma unroll
    for (int g = 0; g < Head::kGroups; ++g) {
      head.words[g / 2] |= bitsOf(groups[g].step * scale.value()) << 16 * (g % 2);
      if constexpr (Packing::kScales == Scales::Centred) {
        const uint32_t centre = bitsOf(groups[g].centre * scale.value());
        head.words[Head::kCentresAt + g / 2] |= centre << 16 * (g % 2);
        head.words[Head::kCodesAt + g / 4] |= groups[g].code << 8 * (g % 4);
      }
    }
    return head;
  }

  __device__ RowHead<Packing> headOfIntegers() const {
    using Head = RowHead<Packing>;
    Head head{};
#pragma unroll
    for (int g = 0; g < 4 * Head::kScaleWords; ++g) {
      uint32_t byte = Format::scale(first, g * Format::kGroup);
      if constexpr (Packing::kScales == Scales::Nibbles) {
        byte |= Format::minimum(first, g * Format::kGroup) << 4;
      } else {
        byte += 128;
      }
      head.words[g / 4] |= byte << 8 * (g % 4);
    }
    const uint32_t second = Format::kHasMinimums ? Format::minimumFactorBits(first) : 0;
    head.words[Head::kScaleWords] = Format::factorBits(first) | second << 16;
    return head;
  }
};

template <class Format>
__device__ __forceinline__ uint4 tableOf() {
  uint32_t words[4] = {};
#pragma unroll
  for (int code = 0; code < 16; ++code) {
    words[code / 4] |= (Format::level(code) + 128u) << 8 * (code % 4);
  }
  return bitCast<uint4>(words);
}

// A warp to each slab. `shape` and `packed` start at the first of these rows.
template <class Format>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    packSlabs(WeightsShape shape, std::byte* packed, const uint8_t* blocks) {
  using Slab = LaneSlab<PackingOf<Format>>;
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
    if constexpr (Slab::kSummed) {
      for (int e = 0; e < 2 && source.columns > 0; ++e) {
        const int group = laneId() % 4 * 2 + e;
        slab.minimums |= Format::minimum(source.first, group * Format::kGroup) << 8 * (2 * r + e);
      }
    }
  }
  if constexpr (PackingOf<Format>::kHasTable) slab.table = tableOf<Format>();
  // The four lanes of a row store the same heads, and all the same table.
  slab.store(packed + index * Slab::kBytes);
}

// A warp to each strip, once to find each row's largest weight and once to write the row.
template <class Packing>
__global__ void __launch_bounds__(kWarpSize)
    promoteStrips(const std::byte* strips, int slabs, __half* values, float* scales) {
  awaitEarlierKernels();
  const auto forStrip = [&](auto visit) {
#pragma unroll 1
    for (int s = 0; s < slabs; ++s) {
      LaneSlab<Packing> slab;
      slab.load(strips + (int64_t{blockIdx.x} * slabs + s) * LaneSlab<Packing>::kBytes);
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

// A kernel may start once all blocks of the one before it have ended, when their stores need not
// yet show. Those after this one see the slabs without a wait of their own.
__global__ void settleSlabs() { awaitEarlierKernels(); }

size_t slabBytes(const WeightsShape& shape) {
  const size_t each =
      withPacking(shape.format, [&]<class Packing>() { return LaneSlab<Packing>::kBytes; });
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
    launch<settleSlabs>(context, {1, 1});
    if (!shape.promoted) return;
    // Rows past the last strip stay unwritten. Each meets only outputs that are dropped.
    const Promoted promoted = promotedOf(shape);
    launch<promoteStrips<PackingOf<Format>>>(
        context, {strips, kWarpSize}, static_cast<const std::byte*>(first), slabsOf(shape),
        reinterpret_cast<__half*>(bytes + promoted.valuesAt) + firstRow * promoted.pitch,
        reinterpret_cast<float*>(bytes + promoted.scalesAt) + firstRow);
  });
}

}  // namespace batchlin::cuda
