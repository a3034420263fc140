// The way from a float64 factor to its residues, and from those of the sums back: see residues.h.
// Both are nearly all in integers, for the sake of cards with slow FP64.
#include "cuda/cholesky/numerics.cuh"
#include "cuda/cholesky/residues.h"
#include "cuda/common/launch.cuh"
#include "cuda/triangular/window.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kWordBytes = sizeof(uint4), kWordsOfRow = kTile / kWordBytes;

// The sums wrap around where a scaled row's squares come to 1.3. Past 1 its pivot is negative.
constexpr float kMostSquares = 1.125f;

__device__ __forceinline__ Tiling<double, kTile> tilesOf(const BatchOf<double>& batch,
                                                         const double* all, int64_t matrix) {
  const int n = batch.n;
  return {const_cast<double*>(all) + matrix * batch.elements(), batch.upper ? 1 : n,
          batch.upper ? n : 1, n, n};
}

__device__ __forceinline__ Tiling<double, kTile> inputOf(const Residues& residues, int64_t matrix) {
  const BatchOf<double>& batch = residues.batch;
  return tilesOf(batch, residues.verdicts.scaled[matrix] ? batch.factor : batch.a, matrix);
}

__device__ __forceinline__ double powerOfTwo(int exponent) {
  return __hiloint2double((1023 + exponent) << 20, 0);
}

// A row that is bound to fail takes any scale.
__global__ void __launch_bounds__(kTile) scaleRows(const __grid_constant__ Residues residues) {
  admitNextKernel();
  awaitEarlierKernels();
  const int tile = blockIdx.x % residues.tiles, row = threadIdx.x;
  const Window<double> square = inputOf(residues, blockIdx.x / residues.tiles).tile(tile, tile);
  const double diagonal = row < square.rows ? *square.at(row, row) : 1;
  const int log2Ceiling = static_cast<int>((__double_as_longlong(diagonal) - 1) >> 52) - 1022;
  const int64_t own = int64_t{blockIdx.x} * kTile + row;
  residues.scales[own] = isPivot(diagonal) ? powerOfTwo((log2Ceiling + 1) >> 1) : 1;
  residues.squares[own] = 0;
}

// Takes an integer, raised by 2^63, to its residue nearest zero.
class IntegerReducer {
 public:
  constexpr IntegerReducer(uint32_t modulus = kModulus[0])
      : modulus_(modulus),
        inverse_(UINT32_MAX / modulus + 1),
        offset_(modulus - (uint64_t{1} << 63) % modulus + modulus / 2),
        centring_((128 - modulus / 2) * 0x01010101) {
    for (int i = 0; i < 8; ++i) weights_[i / 4] |= (uint64_t{1} << 8 * i) % modulus << i % 4 * 8;
  }

  __device__ uint32_t pack(const uint2* four) const {
    const uint32_t bytes = __byte_perm(__byte_perm(raised(four[0]), raised(four[1]), 0x40),
                                       __byte_perm(raised(four[2]), raised(four[3]), 0x40), 0x5410);
    return (bytes + centring_) ^ 0x80808080;
  }

 private:
  // The residue, plus half the modulus.
  __device__ uint32_t raised(uint2 x) const {
    const uint32_t sum = __dp4a(x.x, weights_[0], __dp4a(x.y, weights_[1], offset_));
    return sum - __umulhi(sum, inverse_) * modulus_;
  }

  uint32_t modulus_, inverse_, offset_, centring_;
  uint32_t weights_[2] = {};  // Of the eight bytes.
};

struct IntegerReducers {
  constexpr IntegerReducers() {
    for (int i = 0; i < kModuli; ++i) of[i] = kModulus[i];
  }

  IntegerReducer of[kModuli];
};

constexpr int kReducedRows = kThreads / kWordsOfRow, kReducersOfTile = kTile / kReducedRows;

// A thread makes one word of each plane. The order of a row's terms is free, so that word takes
// every eighth column.
__global__ void __launch_bounds__(kThreads)
    reduceTiles(const __grid_constant__ Residues residues,
                const __grid_constant__ IntegerReducers reducers) {
  const int width = residues.width, below = residues.rows() - width;
  const unsigned tile = blockIdx.x / kReducersOfTile, matrix = tile / width / below;
  const int tileColumn = residues.first + tile % width;
  const int tileRow = residues.first + width + tile / width % below;
  const int row = blockIdx.x % kReducersOfTile * kReducedRows + threadIdx.x / kWordsOfRow;
  const int word = threadIdx.x % kWordsOfRow;
  const Window<double> from =
      tilesOf(residues.batch, residues.batch.factor, matrix).tile(tileRow, tileColumn);
  const int64_t own = (int64_t{matrix} * residues.tiles + tileRow) * kTile + row;
  awaitEarlierKernels();

  double values[kWordBytes];
#pragma unroll
  for (int i = 0; i < kWordBytes; ++i) {
    values[i] = row < from.rows ? *from.at(row, word + i * kWordsOfRow) : 0;
  }
  const double scale =
      powerOfTwo(kIntegerBits + 1023 - (__double2hiint(residues.scales[own]) >> 20));
  uint2 integers[kWordBytes];
  float squares = 0;
#pragma unroll
  for (int i = 0; i < kWordBytes; ++i) {
    // NaN, and what is too large, give a magnitude of 2^63.
    const int64_t x = __double2ll_rn(values[i] * scale);
    const float rough = static_cast<int>(x >> 32) * (1.0f / (1 << (kIntegerBits - 32)));
    squares = fmaf(rough, rough, squares);
    integers[i] = {static_cast<uint32_t>(x), static_cast<uint32_t>(x >> 32) ^ 0x80000000};
  }
#pragma unroll
  for (int step = 1; step < kWordsOfRow; step *= 2) {
    squares += __shfl_xor_sync(kAllLanes, squares, step);
  }
  // The order of these adds only matters to a row that fails either way.
  if (word == 0) squares += atomicAdd(residues.squares + own, squares);

  std::byte* to = residues.factorPlane(matrix, 0, tileRow, tileColumn) + row * kTile +
                  (word ^ row % 8) * kWordBytes;
#pragma unroll 2
  for (int i = 0; i < kModuli; ++i, to += int64_t{residues.factorPlaces()} * kPlaneBytes) {
    const IntegerReducer& reducer = reducers.of[i];
    *reinterpret_cast<uint4*>(to) = {reducer.pack(integers), reducer.pack(integers + 4),
                                     reducer.pack(integers + 8), reducer.pack(integers + 12)};
  }
  if (squares > kMostSquares) {
    atomicMax(residues.verdicts.failure + matrix, residues.batch.n - tileRow * kTile - row);
  }
}

// A sum over the product M of the moduli is, but for a whole number, the sum of its residues times
// these weights. They have 92 bits: a limb of 32, whose overflow drops the whole number, and three
// of 20, which leave room for sixteen products with a byte.
class Rebuilder {
 public:
  constexpr Rebuilder() {
    using Wide = unsigned __int128;
    Wide product = 1;
    for (const int modulus : kModulus) product *= modulus;
    for (int i = 0; i < kModuli; ++i) {
      const int modulus = kModulus[i], others = product / modulus % modulus;
      int inverse = 1;
      while (inverse * others % modulus != 1) ++inverse;
      const Wide weight = ((Wide(inverse) << (32 + 3 * kLimbBits)) + modulus / 2) / modulus;
      for (int limb = 0; limb < 4; ++limb) {
        weights_[i][limb] = weight >> (3 - limb) * kLimbBits & (limb == 0 ? UINT32_MAX : kLimbMask);
      }
    }
    const double rounded = product,
                 toUnit = 0x1p-52 / static_cast<double>(Wide(1) << 2 * kIntegerBits);
    unit_ = rounded * toUnit;
    unitError_ = static_cast<__int128>(product - static_cast<Wide>(rounded)) / rounded;
  }

  // a, less the sum whose residues are this byte of the words, times two scales.
  __device__ double subtract(double a, const uint32_t (&words)[kModuli], int byte, double rowScale,
                             double columnScale) const {
    uint32_t limbs[4] = {};
#pragma unroll
    for (int i = 0; i < kModuli; ++i) {
      const uint32_t residue = __byte_perm(words[i], 0, 0x4440 + byte);
#pragma unroll
      for (int limb = 0; limb < 4; ++limb) limbs[limb] += residue * weights_[i][limb];
    }
    const uint64_t low = (uint64_t{limbs[2]} << kLimbBits) + limbs[3];
    const uint64_t high = (uint64_t{limbs[0]} << kLimbBits) + limbs[1] + (low >> 2 * kLimbBits);
    // Both parts are exact. The product of the scales alone could overflow.
    const double whole = static_cast<int64_t>(high << 12) >> 12;
    const double part = static_cast<int64_t>(low & ((uint64_t{1} << 2 * kLimbBits) - 1));
    const double rest = fma(whole, unitError_, part * 0x1p-40), unit = unit_ * columnScale;
    return fma(-rest * rowScale, unit, fma(-whole * rowScale, unit, a));
  }

 private:
  static constexpr int kLimbBits = 20;
  static constexpr uint32_t kLimbMask = (1 << kLimbBits) - 1;

  uint32_t weights_[kModuli][4] = {};
  double unit_ = 0, unitError_ = 0;  // What 2^-52 M stands for, and its relative rounding.
};

constexpr int kPatchesOfBlock = kThreads / kWarpSize;
constexpr int kRebuildersOfTile = kStrips * kPatchesAcross / kPatchesOfBlock;

// A warp to a patch.
__global__ void __launch_bounds__(kThreads, 5)
    subtractPatches(const __grid_constant__ Residues residues, PanelSquares tiles,
                    const __grid_constant__ Rebuilder rebuilder) {
  const unsigned tile = blockIdx.x / kRebuildersOfTile, matrix = tile / tiles.size();
  const PanelSquares::Task at = tiles.at(tile % tiles.size());
  const int tileRow = residues.first + at.row, tileColumn = residues.first + at.column;
  const int patch = blockIdx.x % kRebuildersOfTile * kPatchesOfBlock + warpId();
  const int strip = patch / kPatchesAcross, first = patch % kPatchesAcross * kPatchTiles;
  awaitEarlierKernels();

  uint2 words[kModuli];
#pragma unroll
  for (int i = 0; i < kModuli; ++i) {
    const std::byte* const plane = residues.sumPlane(matrix, i, at.row, at.column);
    words[i] = reinterpret_cast<const uint2*>(plane)[patch * kWarpSize + laneId()];
  }
  const bool diagonal = at.row == at.column;
  const StripPlace<double> from(inputOf(residues, matrix).tile(tileRow, tileColumn), strip,
                                diagonal);
  MmaTile<double> values[kPatchTiles];
#pragma unroll
  for (int c = 0; c < kPatchTiles; ++c) values[c] = from.load(first + c);

  const double* const scales = residues.scales + int64_t{matrix} * residues.tiles * kTile;
  const double* const ofRows = scales + tileRow * kTile + strip * kMmaRows + mmaRow();
  const double* const ofColumns = scales + tileColumn * kTile + 2 * quadLane();
  const StripPlace<double> to(
      tilesOf(residues.batch, residues.batch.factor, matrix).tile(tileRow, tileColumn), strip,
      diagonal);
#pragma unroll
  for (int c = 0; c < kPatchTiles; ++c) {
    uint32_t own[kModuli];
#pragma unroll
    for (int i = 0; i < kModuli; ++i) own[i] = c == 0 ? words[i].x : words[i].y;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      values[c].v[i] = rebuilder.subtract(values[c].v[i], own, i, ofRows[i / 2 * 8],
                                          ofColumns[(first + c) * kMmaColumns + i % 2]);
    }
    to.store(first + c, values[c]);
  }
}

}  // namespace

void findScales(const Context& context, const Residues& residues) {
  launch<scaleRows>(context, {residues.batch.count * residues.tiles, kTile}, residues);
}

void reducePanel(const Context& context, const Residues& residues) {
  static constexpr IntegerReducers kReducers;
  const int64_t tiles = residues.batch.count * (residues.rows() - residues.width) * residues.width;
  launch<reduceTiles>(context, {tiles * kReducersOfTile, kThreads}, residues, kReducers);
}

void subtractSums(const Context& context, const Residues& residues) {
  static constexpr Rebuilder kRebuilder;
  const PanelSquares tiles(residues, 1);
  launch<subtractPatches>(context,
                          {residues.batch.count * tiles.size() * kRebuildersOfTile, kThreads},
                          residues, tiles, kRebuilder);
}

}  // namespace batchlin::cuda
