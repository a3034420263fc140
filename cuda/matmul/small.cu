// float16 products whose members have a short side, and so lines too short for a slab's fixed
// layout. Each thread block is one warp, which stays for many portions.
#include <algorithm>

#include "cuda/matmul/chains.cuh"
#include "cuda/matmul/image.cuh"
#include "cuda/matmul/stretch.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kStageBytes = 5 * 1024;
// The blocks that a multiprocessor has registers for.
template <class Tile>
constexpr int kResident = Tile::kSums > 16 ? 16 : 20;
constexpr int kReservedBytes = 1024;  // Of shared memory, by the card for each block.

// Of `depth` terms of a tile's rows.
Stretch<__half> stretchOf(const LinedOperand& operand, int tileRows, int64_t k, int depth) {
  const int rows = static_cast<int>(std::min<int64_t>(operand.rows, tileRows));
  const int terms = static_cast<int>(std::clamp<int64_t>(k, 1, depth));
  return {operand.alongRows ? rows : terms, operand.alongRows ? terms : rows, operand.pitch,
          operand.alongRows};
}

struct StretchJob {
  Stretch<__half> left, right;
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
    stretch_.fetch<kWarpSize>(to, from(firstTerm), lined_.alongRows ? rows_ : terms,
                              lined_.alongRows ? terms : rows_, lined_.keptInL1);
  }

  template <int Groups>
  __device__ Picker<__half, Groups> picker(const __half* stretch, int firstTerm) const {
    return {stretch + stretch_.shiftOf(from(firstTerm)), stretch_.pitch, lined_.alongRows, rows_};
  }

 private:
  __device__ const __half* from(int term) const { return first_ + term * lined_.columnStride; }

  const LinedOperand& lined_;
  const Stretch<__half>& stretch_;
  const __half* first_;
  int rows_;
};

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
      auto left = work.left.template picker<2 * Tile::kDown>(reading, first);
      auto right = work.right.template picker<Tile::kAcross>(
          reading + (work.portion.oneOperand ? 0 : job.left.elements), first);
      int terms = min(work.portion.terms - first, job.depth);
#pragma unroll 2
      for (; terms >= kBlock; terms -= kBlock) addPicked<true>(sums, left, right, terms);
      if (terms > 0) addPicked<false>(sums, left, right, terms);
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
    StretchJob job{stretchOf(all.left, Rows, p.k, depth), stretchOf(all.right, Columns, p.k, depth),
                   depth};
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
