// float16 products whose members have a short side, and so lines too short for a slab's fixed
// layout. Each thread block is one warp, which stays for many portions.
//
// A stretch of an operand is copied as it lies, by the 16-byte words that cover it: as one run
// where its lines follow each other. Lanes then pick their fragments out element by element.
#include <algorithm>

#include "cuda/matmul/chains.cuh"
#include "cuda/matmul/image.cuh"
#include "cuda/product/half_slab.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kStageBytes = 5 * 1024;
// The blocks that a multiprocessor has registers for.
template <class Tile>
constexpr int kResident = Tile::kSums > 16 ? 16 : 20;
constexpr int kReservedBytes = 1024;  // Of shared memory, by the card for each block.

// How a stretch of an operand, `depth` terms of a tile's rows, lies in shared memory.
struct Stretch {
  Stretch(const LinedOperand& operand, int tileRows, int64_t k, int depth) {
    const int rows = static_cast<int>(std::min<int64_t>(operand.rows, tileRows));
    const int terms = static_cast<int>(std::clamp<int64_t>(k, 1, depth));
    const int lines = operand.alongRows ? rows : terms, length = operand.alongRows ? terms : rows;
    // Lines of a multiple of 64 bytes would all start on a few banks.
    joined = lines == 1 || (operand.pitch == length && length % 32 != 0);
    // A word that covers one line's end must not be the one that covers the next one's start.
    const int covering = ceilDiv(length + (joined ? 0 : kHalvesInWord - 1), kHalvesInWord);
    pitch = joined ? length : (covering | 1) * kHalvesInWord + operand.pitch % kHalvesInWord;
    words = Divisor(covering);
    elements = (ceilDiv(lines * pitch, kHalvesInWord) + 1) * kHalvesInWord;
  }

  bool joined;
  int pitch, elements;
  Divisor words;  // Of a line, unless they are joined.
};

struct StretchJob {
  Stretch left, right;
  int depth, stageElements;
  int chain;  // In stretches.
};

// A portion's rows of one operand.
class Operand {
 public:
  template <class Tile>
  __device__ Operand(const MatmulParams& p, const Portions& all, const StretchJob& job,
                     const Portion<Tile>& portion, Side side)
      : lined_(side == Side::Left ? all.left : all.right),
        stretch_(side == Side::Left ? job.left : job.right),
        first_(firstOf<__half>(p, all, portion, side)),
        rows_(side == Side::Left ? portion.rows : portion.columns) {}

  __device__ void fetch(__half* to, int firstTerm, int terms) const {
    const __half* const from = first_ + firstTerm * lined_.columnStride;
    const int shift = misalignmentOf(from);
    const int lines = lined_.alongRows ? rows_ : terms, length = lined_.alongRows ? terms : rows_;
    const auto copy = [&](int at, const __half* word, int left) {
      copyWord(to + at, word, 2 * min(left, kHalvesInWord), lined_.keptInL1);
    };
    if (stretch_.joined) {
      const int end = shift + (lines - 1) * stretch_.pitch + length;
#pragma unroll 2
      for (int at = laneId() * kHalvesInWord; at < end; at += kWarpSize * kHalvesInWord) {
        copy(at, from - shift + at, end - at);
      }
      return;
    }
#pragma unroll 2
    for (int i = laneId(); i < lines * stretch_.words.value(); i += kWarpSize) {
      const auto [line, word] = stretch_.words.divide(i);
      const int start = shift + line * stretch_.pitch;
      const int along = word * kHalvesInWord - start % unsigned{kHalvesInWord};
      if (along < length) copy(start + along, from + line * lined_.pitch + along, length - along);
    }
  }

  // Of the lane's first term in a row of the stretch from `firstTerm`. Later rows repeat the last.
  __device__ int placeOf(int row, int firstTerm) const {
    return misalignmentOf(first_ + firstTerm * lined_.columnStride) +
           min(row, rows_ - 1) * (lined_.alongRows ? stretch_.pitch : 1) +
           2 * quadLane() * termStep();
  }
  __device__ int termStep() const { return lined_.alongRows ? 1 : stretch_.pitch; }
  __device__ int rows() const { return rows_; }

 private:
  const LinedOperand& lined_;
  const Stretch& stretch_;
  const __half* first_;
  int rows_;
};

// A lane's way along its row of each group of eight, 16 terms at a time.
template <int Groups>
class Picker {
 public:
  __device__ Picker(const Operand& operand, const __half* stretch, int firstTerm)
      : step_(operand.termStep()), rows_(operand.rows()) {
#pragma unroll
    for (int g = 0; g < Groups; ++g) {
      at_[g] =
          reinterpret_cast<const uint16_t*>(stretch) + operand.placeOf(8 * g + mmaRow(), firstTerm);
    }
  }

  // Unless they are Whole, only `terms` exist.
  template <bool Whole>
  __device__ void next(uint2 (&pairs)[Groups], int terms) {
#pragma unroll
    for (int g = 0; g < Groups; ++g) {
      const auto one = [&](int term) -> uint32_t {
        return Whole || term < terms - 2 * quadLane() ? at_[g][term * step_] : 0;
      };
      pairs[g] = {};
      if (g == 0 || 8 * g < rows_) pairs[g] = {one(0) | one(1) << 16, one(8) | one(9) << 16};
      at_[g] += kBlock * step_;
    }
  }

 private:
  const uint16_t* at_[Groups];
  int step_, rows_;
};

template <class Tile>
__device__ __forceinline__ void addStretch(typename Tile::Sums& sums, Picker<2 * Tile::kDown> left,
                                           Picker<Tile::kAcross> right, int terms) {
  const auto step = [&]<bool Whole>() {
    uint2 a[2 * Tile::kDown], b[Tile::kAcross];
    left.template next<Whole>(a, terms);
    right.template next<Whole>(b, terms);
#pragma unroll
    for (int i = 0; i < Tile::kDown * Tile::kAcross; ++i) {
      const int r = i / Tile::kAcross, c = i % Tile::kAcross;
      mma16x8(sums[r][c].v, {a[2 * r].x, a[2 * r].y, a[2 * r + 1].x, a[2 * r + 1].y}, b[c].x,
              b[c].y);
    }
  };
#pragma unroll 2
  for (; terms >= kBlock; terms -= kBlock) step.template operator()<true>();
  if (terms > 0) step.template operator()<false>();
}

template <class Tile>
__global__ void __launch_bounds__(kWarpSize, kResident<Tile>)
    multiplyStretches(const __grid_constant__ MatmulParams p, const __grid_constant__ Portions all,
                      const __grid_constant__ StretchJob job) {
  extern __shared__ __align__(128) std::byte memory[];
  __half* reading = reinterpret_cast<__half*>(memory);
  __half* filling = reading + job.stageElements;

  alignas(16) float totals[Tile::kSums];  // As in tiled.cuh.

  struct Work {
    Portion<Tile> portion;
    Operand left, right;
  };
  const auto workOf = [&](const Rounds& rounds) {
    const Portion<Tile> portion(p, all, rounds.number());
    // One stretch serves as both operands of a diagonal tile.
    const Side second = portion.oneOperand ? Side::Left : Side::Right;
    return Work{portion, {p, all, job, portion, Side::Left}, {p, all, job, portion, second}};
  };
  const auto fetch = [&](const Work& work, __half* to, int firstTerm) {
    const int terms = min(work.portion.terms - firstTerm, job.depth);
    if (terms == 0) return;
    work.left.fetch(to, firstTerm, terms);
    if (!work.portion.oneOperand) work.right.fetch(to + job.left.elements, firstTerm, terms);
  };

  Rounds rounds(all);
  awaitEarlierKernels();
  fetch(workOf(rounds), reading, 0);
  commitCopies();
#pragma unroll 1
  while (rounds.any()) {
    const Work work = workOf(rounds);
    rounds.advance();
    typename Tile::Sums sums{};
    Chains<Tile> chains(totals + 4 * (job.chain == 0));
#pragma unroll 1
    for (int first = 0; first < work.portion.terms; first += job.depth) {
      __syncwarp();
      if (first + job.depth < work.portion.terms) {
        fetch(work, filling, first + job.depth);
      } else if (rounds.any()) {
        fetch(workOf(rounds), filling, 0);
      }
      commitCopies();
      awaitCopyGroups<1>();
      __syncwarp();
      if (first > 0) chains.advance(sums, job.chain);
      addStretch<Tile>(
          sums, {work.left, reading, first},
          {work.right, reading + (work.portion.oneOperand ? 0 : job.left.elements), first},
          min(work.portion.terms - first, job.depth));
      __half* const spent = reading;
      reading = filling, filling = spent;
    }
    chains.addTo(sums);
    __syncwarp();
    storePortion<__half>(p, all, work.portion, sums, filling);
  }
}

template <int Rows, int Columns>
bool multiplyIfPlanned(const Context& context, const MatmulParams& p, Members members) {
  using Tile = SumTile<float, Rows, Columns, Rows, Columns>;
  const auto [columns, rows] = std::minmax(p.plan.tileRows, p.plan.tileColumns);
  if (rows != Rows || columns != Columns) return false;
  const OutStrides out = OutStrides::dense(p);
  const Portions all(p, members, out, kBlock, p.plan.tileRows < p.plan.tileColumns);
  const auto jobOf = [&](int depth) {
    StretchJob job{{all.left, Rows, p.k, depth}, {all.right, Columns, p.k, depth}, depth};
    job.stageElements =
        job.left.elements + (p.symmetric && all.tiles.value() == 1 ? 0 : job.right.elements);
    return job;
  };
  const int steps = ceilDiv(all.splits.terms, kBlock);
  int deepest = std::min({kStageBytes / 64, chainOf<__half>(p.k, kBlock), steps});
  while (deepest > 1 && 2 * jobOf(deepest * kBlock).stageElements > kStageBytes) --deepest;
  StretchJob job = jobOf(ceilDiv(steps, ceilDiv(steps, deepest)) * kBlock);
  job.stageElements = std::max(job.stageElements, Tile::kImageBytes / 2);
  job.chain = chainOf<__half>(p.k, job.depth);
  const size_t bytes = 2 * job.stageElements * sizeof(__half);
  const int64_t resident = std::min<int64_t>(
      kResident<Tile>, context.facts.sharedMemoryPerBlock / (bytes + kReservedBytes));
  const LaunchShape shape{std::min(all.blocks(), resident * context.facts.multiprocessors),
                          kWarpSize, bytes};
  multiplyInSplits(context, p, members, out, all.splits, [&](const MatmulParams& params) {
    launch<multiplyStretches<Tile>>(context, shape, params, all, job);
  });
  return true;
}

}  // namespace

void multiplySmall(const Context& context, const MatmulParams& p, Members members) {
  requirePlan(p.a.dtype == Dtype::Float16, "the small route takes float16 operands");
  requirePlan(multiplyIfPlanned<16, 8>(context, p, members) ||
                  multiplyIfPlanned<32, 8>(context, p, members) ||
                  multiplyIfPlanned<16, 16>(context, p, members) ||
                  multiplyIfPlanned<32, 32>(context, p, members),
              "there is no such tile");
}

}  // namespace batchlin::cuda
