// float16 and float32 products on Hopper, of operands in any orientation and alignment. A thread
// block stays for all its portions: four warps fill a ring of slabs, and one or two warpgroups
// multiply them with wgmma.
//
// Each warp picks its 16 rows of the left slab into registers, and a share of the right slab into
// the layout that wgmma reads. float32 is split into TF32 parts on the way. A slab's products are
// summed from zero, as tensor cores round toward it.
#pragma once

#include <cmath>

#include "cuda/matmul/cover.cuh"
#include "cuda/matmul/doubt.cuh"
#include "cuda/matmul/image.cuh"
#include "cuda/matmul/register_product.cuh"
#include "cuda/product/packed_product.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {

template <class T, int Rows, int Columns, int Stages, int Blocks>
struct PickedTile : SumTile<float, Rows, Columns, kMmaRows, Columns> {
  using Element = T;
  static constexpr int kStages = Stages, kBlocks = Blocks;
  // Of each thread that multiplies, once the fetchers have given up what they can.
  static constexpr int kRegisters =
      (512 / Blocks / (Rows / 64 + 1) / 8 * 8 * (Rows / 64 + 1) - kFetcherRegisters) / (Rows / 64) /
      8 * 8;
  static constexpr int kParts = sizeof(T) == 4 ? kSplit : kHalf, kSteps = 4;
};

template <class Tile>
struct PickedMemory {
  using Ring = CoveredRing<typename Tile::Element, Tile, Tile::kStages>;
  using Packed = StoredPart[Tile::kSteps][Tile::kParts][Tile::kColumns / kBlock];

  union {
    Packed packed[2];
    std::byte image[Tile::kImageBytes];
  };
  Ring ring;
};

// A lane's elements of a strip of 16 rows, in the order of a Part. Rows past the last repeat it.
template <class T, class Slab>
class StripPicker {
 public:
  __device__ StripPicker(const T* first, const LinedOperand& operand, int top, int rows)
      : alongRows_(operand.alongRows),
        byPairs_((Slab::shiftOf(first, operand, 0) | operand.pitch) % 2 == 0) {
    const int term = quadLane() * (sizeof(T) == 2 ? 2 : 1);
    const auto place = [&](int row, int further) {
      return Slab::placeOf(first, operand, alongRows_, min(top + row + mmaRow(), rows - 1),
                           term + further);
    };
    upper_ = place(0, 0), lower_ = place(8, 0), next_ = place(0, 1) - upper_;
  }

  // Of the steps from `firstStep`, only `steps` exist.
  template <int Steps>
  __device__ void pick(Part (&parts)[Steps], const T* slab, int firstStep, int steps) const {
    if (!alongRows_) return pickBy<Slab::kTermPitch, false>(parts, slab, firstStep, steps);
    if (sizeof(T) == 4 || byPairs_) return pickBy<1, true>(parts, slab, firstStep, steps);
    pickBy<1, false>(parts, slab, firstStep, steps);
  }

 private:
  template <int TermStep, bool Whole, int Steps>
  __device__ void pickBy(Part (&parts)[Steps], const T* slab, int firstStep, int steps) const {
    const T* const first = slab + firstStep * Slab::kStep * TermStep;
    const auto word = [&](int place, int term) -> uint32_t {
      const T* const at = first + place + term * TermStep;
      if (sizeof(T) == 4 || Whole) return *reinterpret_cast<const uint32_t*>(at);
      const auto* const halves = reinterpret_cast<const uint16_t*>(at);
      return __byte_perm(halves[0], halves[TermStep == 1 ? 1 : next_], 0x5410);
    };
#pragma unroll
    for (int s = 0; s < Steps; ++s) {
      const int term = s * Slab::kStep, later = term + Slab::kStep / 2;
      parts[s] = {word(upper_, term), word(upper_, later), word(lower_, term), word(lower_, later)};
    }
    if (steps >= Steps) return;
#pragma unroll
    for (int s = 0; s < Steps; ++s) parts[s] = s < steps ? parts[s] : Part{};
  }

  bool alongRows_, byPairs_;
  int upper_, lower_, next_;
};

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
template <class Tile>
class PickedProduct {
  using T = typename Tile::Element;
  using Memory = PickedMemory<Tile>;
  using Ring = typename Memory::Ring;
  using Sums = typename Tile::Sums;
  static constexpr int kSteps = Tile::kSteps, kWarps = Tile::kThreads / kWarpSize;
  // A warp packs some steps of a strip of the right slab.
  static constexpr int kStrips = Tile::kColumns / kBlock;
  static constexpr int kOwnSteps = kSteps * kStrips / kWarps;

 public:
  __device__ PickedProduct(const Portions& all, const Order<T>& order, Memory& memory,
                           typename Ring::Cursor& at)
      : memory_(memory),
        at_(at),
        terms_(order.terms),
        leading_(Ring::leadingTerms(order)),
        strip_(warpId() % kStrips),
        firstStep_(warpId() / kStrips * kOwnSteps),
        shared_(Ring::isShared(order)),
        left_(order.left, all.left, warpId() * kMmaRows, order.rows),
        right_(order.right, all.right, strip_ * kBlock, order.columns) {}

  // The first stage must be full. Says whether this thread saw an operand too faint for its parts.
  __device__ bool sum(Sums& sums, int chain, float* totals) {
    Chains<Tile> chains(totals);
    Part picked[kSteps];
    int steps = ceilDiv(leading_, Ring::Left::kStep), turn = 0;
    pickLeft(picked, steps);
    packRight(turn, steps);
#pragma unroll 1
    for (int rest = terms_ - leading_; rest >= 0; rest -= Ring::kDepth, steps = kSteps) {
      SplitBlock a[kSteps];
#pragma unroll
      for (int s = 0; s < kSteps; ++s) a[s] = partsOf(picked[s]);
      HopperEngine::fenceShared();
      syncTile<Tile>();
      memory_.ring.free[at_.index].arrive();
      at_.advance();

      Fragment run[kStrips];
      start(run, a, memory_.packed[turn], steps);
      turn ^= 1;
      // wgmma reads its left operand while it runs, and float16 is that operand as it is picked.
      constexpr bool kPicksAhead = Tile::kParts == kSplit;
      if (rest > 0) {
        memory_.ring.full[at_.index].wait(at_.parity);
        packRight(turn, kSteps);
        if (kPicksAhead) pickLeft(picked, kSteps);
      }
      wgmma::await(run);
      if (rest > 0 && !kPicksAhead) pickLeft(picked, kSteps);
#pragma unroll
      for (int i = 0; i < Tile::kSums; ++i) Tile::at(sums, i) += run[i / 8].v[i % 8];
      if (rest > 0) chains.advance(sums, chain);
    }
    chains.addTo(sums);
    return faint_.sawOne();
  }

 private:
  __device__ SplitBlock partsOf(const Part& x) {
    if (Tile::kParts == kHalf) return {x, {}};
    faint_(x);
    const auto of = [](uint32_t bits) { return Tf32Parts::of(__uint_as_float(bits)); };
    const Tf32Parts a = of(x.x), b = of(x.y), c = of(x.z), d = of(x.w);
    return {{a.hi, b.hi, c.hi, d.hi}, {a.lo, b.lo, c.lo, d.lo}};
  }

  __device__ void packRight(int turn, int steps) {
    const auto& stage = memory_.ring.stages[at_.index];
    Part b[kOwnSteps];
    right_.pick(b, shared_ ? stage.left.elements : stage.right.elements, firstStep_,
                steps - firstStep_);
#pragma unroll
    for (int s = 0; s < kOwnSteps; ++s) {
      const SplitBlock parts = partsOf(b[s]);
      auto& to = memory_.packed[turn][firstStep_ + s];
      wgmma::put(to[0][strip_], parts.hi);
      if constexpr (Tile::kParts == kSplit) wgmma::put(to[1][strip_], parts.lo);
    }
  }

  __device__ void pickLeft(Part (&picked)[kSteps], int steps) const {
    left_.pick(picked, memory_.ring.stages[at_.index].left.elements, 0, steps);
  }

  // The small terms go first.
  __device__ static void start(Fragment (&run)[kStrips], SplitBlock (&a)[kSteps],
                               const typename Memory::Packed& packed, int steps) {
    constexpr int kLo = sizeof(packed[0][0]) / 16, kNext = sizeof(packed[0]) / 16;
    const uint64_t b = wgmma::describe(reinterpret_cast<const std::byte*>(packed));
    const auto multiply = [&]<int Steps>() {
      wgmma::begin();
      if (Tile::kParts == kSplit) {
#pragma unroll
        for (int s = 0; s < Steps; ++s) {
          wgmma::multiplyHeld<T>(run, a[s].lo, b + s * kNext, s > 0);
          wgmma::multiplyHeld<T>(run, a[s].hi, b + s * kNext + kLo, true);
        }
      }
#pragma unroll
      for (int s = 0; s < Steps; ++s) {
        wgmma::multiplyHeld<T>(run, a[s].hi, b + s * kNext, Tile::kParts == kSplit || s > 0);
      }
      wgmma::commit();
    };
    wgmma::claim(run);
#pragma unroll
    for (int s = 0; s < kSteps; ++s) {
      wgmma::settle(a[s].hi);
      if (Tile::kParts == kSplit) wgmma::settle(a[s].lo);
    }
    if (Tile::kParts == kSplit && steps <= kSteps / 2) {
      multiply.template operator()<kSteps / 2>();
    } else {
      multiply.template operator()<kSteps>();
    }
  }

  Memory& memory_;
  typename Ring::Cursor& at_;
  int terms_, leading_, strip_, firstStep_;
  bool shared_;
  StripPicker<T, typename Ring::Left> left_;
  StripPicker<T, typename Ring::Right> right_;
  FaintWatch faint_;
};
#endif

// A chain has `chain` slabs.
template <class Tile>
__global__ void __launch_bounds__(Tile::kThreads + kFetchers, Tile::kBlocks)
    multiplyPicked(const __grid_constant__ MatmulParams p, const __grid_constant__ Portions all,
                   const __grid_constant__ Coverings coverings, int chain) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  using T = typename Tile::Element;
  constexpr int kWarps = Tile::kThreads / kWarpSize;
  extern __shared__ __align__(128) std::byte bytes[];
  auto& memory = *reinterpret_cast<PickedMemory<Tile>*>(bytes);
  memory.ring.start();
  awaitEarlierKernels();
  if (warpId() >= kWarps) {
    shrinkRegisters<kFetcherRegisters>();
    memory.ring.fill(
        p, all, coverings, [](const auto&...) { return false; }, [](const Cut&) {});
  } else {
    growRegisters<Tile::kRegisters>();
    alignas(16) float room[Tile::kSums];  // As in tiled.cuh.
    RingCursor<Tile::kStages> at;
#pragma unroll 1
    for (Rounds rounds(all); rounds.any(); rounds.advance()) {
      float* const totals = room + 4 * (chain == 0);
      typename Tile::Sums sums{};
      memory.ring.full[at.index].wait(at.parity);
      const Order<T>& order = memory.ring.orders[rounds];
      const bool faint = PickedProduct<Tile>(all, order, memory, at).sum(sums, chain, totals);
      const Portion<Tile> portion(order);
      if constexpr (sizeof(T) == 2) {
        syncTile<Tile>();
      } else if (NamedBarrier<1>::any(kWarps, faint || !areFinite<Tile>(sums))) {
        sumPlainly<kFloatRun>(p, all, portion, chain, totals, sums);
      }
      storePortion<T>(p, all, portion, sums, memory.image);
      syncTile<Tile>();
    }
  }
#else
  __trap();  // Reached only if the driver is told to ignore the machine code for this card.
#endif
}

// By the one of `Tiles` that the plan names, either way round.
template <class... Tiles>
void pickByOneOf(const Context& context, const MatmulParams& p, Members members, OutStrides out) {
  requirePlan(p.k >= 1, "wgmma's tiles need a term");
  const auto tryTile = [&]<class Tile>() {
    using Ring = typename PickedMemory<Tile>::Ring;
    const auto [columns, rows] = std::minmax(p.plan.tileRows, p.plan.tileColumns);
    if (Tile::kRows != rows || Tile::kColumns != columns) return false;
    const Portions all(p, members, out, Ring::kDepth, p.plan.tileRows < p.plan.tileColumns);
    const int64_t places = int64_t{context.facts.multiprocessors} * Tile::kBlocks;
    const LaunchShape shape{std::min(all.blocks(), places), Tile::kThreads + kFetchers,
                            sizeof(PickedMemory<Tile>)};
    multiplyInSplits(context, p, members, out, all.splits, [&](const MatmulParams& params) {
      launch<multiplyPicked<Tile>>(context, shape, params, all, Ring::coveringsOf(p, all),
                                   chainOf<float>(p.k, kFloatRun));
    });
    return true;
  };
  requirePlan((tryTile.template operator()<Tiles>() || ...), "there is no such tile");
}

}  // namespace batchlin::cuda
