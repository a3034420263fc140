// Products on tensor cores in one pass over operands of one type, a thread block to each portion.
//
// Slabs of both operands pass through a ring of stages in shared memory, in whichever orientation
// and alignment they have. float32 is split into TF32 parts in registers, and a tile that those
// cannot make accurately is summed again in ordinary arithmetic.
#pragma once

#include "cuda/matmul/doubt.cuh"
#include "cuda/matmul/image.cuh"
#include "cuda/product/half_slab.cuh"
#include "cuda/product/slab_product.cuh"
#include "cuda/runtime/grid_steps.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {

// A slab has `Depth` terms, and a run `Run`. `Blocks` should fit a multiprocessor's registers.
template <class T, int Rows, int Columns, int WarpRows, int WarpColumns, int Depth, int Run,
          int Stages, int Blocks>
struct ProductTile : SumTile<std::conditional_t<sizeof(T) == 8, double, float>, Rows, Columns,
                             WarpRows, WarpColumns> {
  using Element = T;
  static constexpr int kThreads = Rows / WarpRows * (Columns / WarpColumns) * kWarpSize;
  static constexpr bool kIsHalf = sizeof(T) == 2;
  static constexpr int kDepth = Depth, kRun = Run, kStages = Stages, kBlocks = Blocks;

  template <int Lines>
  using Slab = std::conditional_t<kIsHalf, HalfSlabShape<Lines, Depth, kThreads>,
                                  SlabShape<T, Lines, Depth, kThreads>>;
  template <int Lines, bool AlongRows>
  using Source = std::conditional_t<kIsHalf, HalfSlabSource<Slab<Lines>, AlongRows>,
                                    SlabSource<Slab<Lines>, AlongRows>>;

  static_assert(sizeof(T) != 4 || Run == kFloatRun);
  static constexpr int kLeftElements = Slab<Rows>::kElements;
  static constexpr int kStageElements = kLeftElements + Slab<Columns>::kElements;
};

// A portion's rows of one operand, whose orientation is known only at run time.
template <class Tile, int Lines>
struct PortionOperand {
  using T = typename Tile::Element;

  const T* first;
  int64_t pitch;
  int rows, terms;
  bool alongRows, keptInL1;

  __device__ PortionOperand(const MatmulParams& p, const Portions& all,
                            const Portion<Tile>& portion, Side side) {
    const bool left = side == Side::Left;
    const LinedOperand& operand = left ? all.left : all.right;
    first = firstOf<T>(p, all, portion, side);
    pitch = operand.pitch, alongRows = operand.alongRows, keptInL1 = operand.keptInL1;
    rows = left ? portion.rows : portion.columns, terms = portion.terms;
  }

  // Calls use(source). The thread's number is hidden from the compiler, which would otherwise keep
  // the addresses of every orientation and alignment in registers for the whole loop.
  template <class Use>
  __device__ void with(Use use) const {
    unsigned thread = threadIdx.x;
    asm volatile("" : "+r"(thread));
    __builtin_assume(thread < Tile::kThreads);
    if (alongRows) {
      use(typename Tile::template Source<Lines, true>(first, pitch, rows, terms, thread));
    } else {
      use(typename Tile::template Source<Lines, false>(first, pitch, rows, terms, thread));
    }
  }
};

template <class Tile>
class PortionProduct {
  using T = typename Tile::Element;
  using Sums = typename Tile::Sums;

 public:
  __device__ PortionProduct(const MatmulParams& p, const Portions& all,
                            const Portion<Tile>& portion, int chain, float* totals)
      : portion_(portion),
        left_(p, all, portion, Side::Left),
        right_(p, all, portion, Side::Right),
        shared_(Tile::kRows == Tile::kColumns && portion.oneOperand),
        slabs_(ceilDiv(portion.terms, Tile::kDepth)),
        across_(portion.neededAcross()),
        chain_(chain),
        totals_(totals) {}

  // Says whether this thread saw a reason to doubt the sums.
  __device__ bool sumOnTensorCores(Sums& sums, T* stages) const {
    // Of two warps that share a scheduler, one fetches while the other multiplies.
    const bool fetchesLast = Tile::kThreads > 4 * kWarpSize && warpId() >= 4;
    Chains<Tile> chains(totals_);
    FaintWatch faint;
    int reading = 1, filling = 0;
#pragma unroll 1
    for (int slab = 1 - Tile::kStages; slab < slabs_; ++slab) {
      T* const stage = stages + reading * Tile::kStageElements;
      if (slab >= 0) {
        awaitCopyGroups<Tile::kStages - 2>();
        if constexpr (Tile::kIsHalf) {
          forSlabs(stage, [](const auto& source, T* own) { source.align(own); });
        }
        __syncthreads();
        if (slab > 0) chains.advance(sums, chain_);
      }
#pragma unroll 1
      for (int turn = 0; turn < 2; ++turn) {
        if (turn == fetchesLast) {
          fetch(stages + filling * Tile::kStageElements, slab + Tile::kStages - 1);
        } else if (slab >= 0) {
          if constexpr (std::is_same_v<T, float>) {
            forSlabs(stage, [&](const auto& source, T* own) {
              source.forWords(own, [&](const uint4& word) { faint(word); });
            });
          }
          multiply(sums, stage, portion_.terms - slab * Tile::kDepth);
        }
      }
      filling = reading;
      reading = reading + 1 == Tile::kStages ? 0 : reading + 1;
    }
    chains.addTo(sums);

    // The core subtracts. From zero, which keeps a zero's sign positive.
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) {
      if (!Tile::kIsHalf) Tile::at(sums, i) = 0 - Tile::at(sums, i);
    }
    if constexpr (std::is_same_v<T, float>) return faint.sawOne() || !areFinite<Tile>(sums);
    return false;
  }

 private:
  // Calls use(source, slab) for each operand that has a slab of its own in the stage.
  template <class Use>
  __device__ void forSlabs(T* stage, Use use) const {
    left_.with([&](const auto& source) { use(source, stage); });
    if (!shared_)
      right_.with([&](const auto& source) { use(source, stage + Tile::kLeftElements); });
  }

  __device__ void fetch(T* stage, int slab) const {
    if (slab < slabs_) {
      const int term = slab * Tile::kDepth;
      left_.with([&](const auto& source) { source.fetch(stage, term, left_.keptInL1); });
      if (!shared_) {
        T* const second = stage + Tile::kLeftElements;
        right_.with([&](const auto& source) { source.fetch(second, term, right_.keptInL1); });
      }
    }
    commitCopies();
  }

  __device__ void multiply(Sums& sums, const T* stage, int terms) const {
    if (across_ == 0) return;
    const T* const second = shared_ ? stage : stage + Tile::kLeftElements;
    left_.with([&]<class A>(const A& a) {
      right_.with([&]<class B>(const B& b) {
#pragma unroll
        for (int first = 0; first < Tile::kDepth; first += Tile::kRun) {
          if (first > 0 && first >= terms) break;
          if constexpr (Tile::kIsHalf) {
#pragma unroll
            for (int term = first; term < first + Tile::kRun; term += kBlock) {
              addHalfTerms<A, B>(sums, stage, portion_.warpTop, second, portion_.warpStart, term,
                                 across_);
            }
          } else {
            subtractTerms<Multiplier<T>, Tile::kRun>(sums, a.fragments(stage, portion_.warpTop),
                                                     b.fragments(second, portion_.warpStart), first,
                                                     across_);
          }
        }
      });
    });
  }

  const Portion<Tile>& portion_;
  PortionOperand<Tile, Tile::kRows> left_;
  PortionOperand<Tile, Tile::kColumns> right_;
  bool shared_;  // One slab serves as both operands.
  int slabs_, across_, chain_;
  float* totals_;
};

// A chain has `chain` slabs.
template <class Tile>
__global__ void __launch_bounds__(Tile::kThreads, Tile::kBlocks)
    multiplyPortion(const __grid_constant__ MatmulParams p, const __grid_constant__ Portions all,
                    int chain, unsigned firstBlock) {
  using T = typename Tile::Element;
  extern __shared__ __align__(128) std::byte memory[];
  // At an offset that is always 0 but unknown to the compiler, these stay out of registers.
  alignas(16) float room[Tile::kSums];
  const Portion<Tile> portion(p, all, firstBlock + blockIdx.x);
  const PortionProduct<Tile> product(p, all, portion, chain, room + 4 * (chain == 0));
  awaitEarlierKernels();
  prefetchUpdated(p, all, portion);

  typename Tile::Sums sums{};
  const bool doubtful =
      __syncthreads_or(product.sumOnTensorCores(sums, reinterpret_cast<T*>(memory)));
  if constexpr (std::is_same_v<T, float>) {
    if (doubtful) sumPlainly<Tile::kDepth>(p, all, portion, chain, room + 4 * (chain == 0), sums);
  }
  storePortion<T>(p, all, portion, sums, memory);
}

template <class Tile>
void multiplyByTile(const Context& context, const MatmulParams& p, Members members,
                    OutStrides out) {
  const Portions all(p, members, out, Tile::kDepth, p.plan.tileRows < p.plan.tileColumns);
  const int chain = chainOf<typename Tile::Element>(p.k, Tile::kDepth);
  const size_t stages = std::min(ceilDiv(all.splits.terms, Tile::kDepth), Tile::kStages);
  const size_t bytes = std::max<size_t>(
      stages * Tile::kStageElements * sizeof(typename Tile::Element), Tile::kImageBytes);
  const GridWork work{all.blocks(), 2.0 * members.count * p.m * p.n * p.k,
                      sizeof(typename Tile::Sum)};
  multiplyInSplits(context, p, members, out, all.splits, [&](const MatmulParams& params) {
    forGridSteps(context, p.watch, work, [&](unsigned first, int64_t count) {
      launch<multiplyPortion<Tile>>(context, {count, Tile::kThreads, bytes}, params, all, chain,
                                    first);
    });
  });
}

// By the one of `Tiles` that the plan names, either way round.
template <class... Tiles>
void multiplyByOneOf(const Context& context, const MatmulParams& p, Members members,
                     OutStrides out) {
  const auto tryTile = [&]<class Tile>() {
    const auto [columns, rows] = std::minmax(p.plan.tileRows, p.plan.tileColumns);
    if (Tile::kRows != rows || Tile::kColumns != columns) return false;
    multiplyByTile<Tile>(context, p, members, out);
    return true;
  };
  requirePlan((tryTile.template operator()<Tiles>() || ...), "there is no such tile");
}

}  // namespace batchlin::cuda
