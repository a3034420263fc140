// Large float64 products on Hopper. A thread block stays on each multiprocessor for all its
// portions: four warps fill a ring of slabs, and eight multiply and store from their registers.
//
// The warps meet only at the ring, so one's stores go on beside another's products.
#include "cuda/matmul/chains.cuh"
#include "cuda/product/slab.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

struct Tile : SumTile<double, 128, 128, 32, 64> {
  static constexpr int kDepth = 16;
};

constexpr int kFetchers = 128, kStages = 4;
using Slab = SlabShape<double, Tile::kRows, Tile::kDepth, kFetchers>;

using Tops = SharedTops<Tile::kSums / 4, Tile::kThreads>;

struct Ring {
  double slabs[kStages][2][Slab::kElements];
  Tops::Memory tops;
  PhaseBarrier full[kStages], free[kStages];
};

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
// Asks L2 for the portion's part of a residual whose columns are adjacent, a thread to each row.
__device__ __forceinline__ void prefetchResidual(const MatmulParams& p, const Portions& all,
                                                 const Portion<Tile>& portion, int row) {
  if (!p.residual.data || p.residual.columnStride != 1 || row >= portion.rows) return;
  const double* const first = static_cast<const double*>(p.residual.data) +
                              offsetOf(p, p.residual, all.members.first + portion.index) +
                              (portion.top + row) * p.residual.rowStride + portion.start;
#pragma unroll 1
  for (int at = 0; at < portion.columns; at += 128 / sizeof(double)) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(first + at));
  }
}

template <bool LeftAlongRows, bool RightAlongRows>
__device__ __forceinline__ void fetchPortions(const MatmulParams& p, const Portions& all,
                                              Ring& ring) {
  const unsigned thread = threadIdx.x % kFetchers;
  RingCursor<kStages> at;
#pragma unroll 1
  for (Rounds rounds(all); rounds.any(); rounds.advance()) {
    const Portion<Tile> portion(p, all, rounds.number());
    const SlabSource<Slab, LeftAlongRows> left(firstOf<double>(p, all, portion, Side::Left),
                                               all.left.pitch, portion.rows, portion.terms, thread);
    const SlabSource<Slab, RightAlongRows> right(firstOf<double>(p, all, portion, Side::Right),
                                                 all.right.pitch, portion.columns, portion.terms,
                                                 thread);
#pragma unroll 1
    for (int term = 0; term < portion.terms; term += Tile::kDepth, at.advance()) {
      ring.free[at.index].wait(at.parity ^ 1);
      left.fetch(ring.slabs[at.index][0], term);
      right.fetch(ring.slabs[at.index][1], term);
      ring.full[at.index].arriveAfterCopies();
    }
    prefetchResidual(p, all, portion, thread);
  }
  awaitCopies();
}

// A lane's view of a matrix: where its first sum lies, and the elements to the next row and column.
template <class T>
struct Corner {
  T* at;
  int64_t down, across;

  // Whether each pair of sums in the lane's rows is an aligned word.
  __device__ bool byWords() const {
    return across == 1 && down % 2 == 0 && reinterpret_cast<uintptr_t>(at) % 16 == 0;
  }
};

// Stores of half words are several times slower. So in a row that starts within a word, each lane
// stores its second sum with the next lane's first.
__device__ __forceinline__ void storeShifted(double* to, const Pair<double> (&pairs)[Tile::kAcross],
                                             int end) {
  const int shift = reinterpret_cast<uintptr_t>(to) / sizeof(double) % 2, t = quadLane();
  if (shift == 1 && t == 0 && end > 0) to[0] = pairs[0].x;
#pragma unroll
  for (int c = 0; c < Tile::kAcross; ++c) {
    const bool last = c == Tile::kAcross - 1;
    const double further = pairs[last ? c : c + 1].x;
    const double next = __shfl_sync(kAllLanes, t == 0 ? further : pairs[c].x, t + 1, 4);
    const Pair<double> word = shift == 1 ? Pair<double>{pairs[c].y, next} : pairs[c];
    const int at = c * kMmaColumns + shift;
    if (at + 1 < end && !(last && shift == 1 && t == 3)) {
      *reinterpret_cast<Pair<double>*>(to + at) = word;
    } else if (at < end) {
      to[at] = word.x;
    }
  }
}

// The lane's row 8 * line, up to column `end`. With ByWords, that never parts a pair.
template <bool ByWords>
__device__ __forceinline__ void storeRow(const MatmulParams& p, Corner<double> out,
                                         Corner<const double> rest, const Tile::Sums& sums,
                                         int line, int end) {
  Pair<double> pairs[Tile::kAcross];
  // Calls use(c, the place of pair c, the columns that are left).
  const auto forPairs = [&](auto corner, auto use) {
    auto* at = corner.at + 8 * line * corner.down;
#pragma unroll
    for (int c = 0; c < Tile::kAcross; ++c, at += kMmaColumns * (ByWords ? 1 : corner.across)) {
      use(c, at, end - c * kMmaColumns);
    }
  };
#pragma unroll
  for (int c = 0; c < Tile::kAcross; ++c) {
    const double* const own = sums[line / 2][c].v + line % 2 * 2;
    pairs[c] = {own[0], own[1]};
  }
  if (p.residual.data) {
    forPairs(rest, [&](int c, const double* from, int left) {
      Pair<double> old{};
      if (ByWords && left > 0) old = *reinterpret_cast<const Pair<double>*>(from);
      if (!ByWords && left > 0) old.x = from[0];
      if (!ByWords && left > 1) old.y = from[rest.across];
      pairs[c] = {fma(p.beta, old.x, pairs[c].x), fma(p.beta, old.y, pairs[c].y)};
    });
  }
  if (!ByWords && out.across == 1) return storeShifted(out.at + 8 * line * out.down, pairs, end);
  forPairs(out, [&](int c, double* to, int left) {
    if (ByWords && left > 0) *reinterpret_cast<Pair<double>*>(to) = pairs[c];
    if (!ByWords && left > 0) to[0] = pairs[c].x;
    if (!ByWords && left > 1) to[out.across] = pairs[c].y;
  });
}

// The sums have been scaled. A symmetric product's are stored a second time, transposed.
__device__ __forceinline__ void storeSums(const MatmulParams& p, const Portions& all,
                                          const Portion<Tile>& portion, const Tile::Sums& sums) {
  const int row = portion.warpTop + mmaRow(), column = portion.warpStart + 2 * quadLane();
#pragma unroll 1
  for (int pass = 0; pass <= p.symmetric; ++pass) {
    const auto corner = [&]<class T>(T* first, int64_t rowStride, int64_t columnStride) {
      const int64_t down = pass ? columnStride : rowStride,
                    across = pass ? rowStride : columnStride;
      return Corner<T>{first + (portion.top + row) * down + (portion.start + column) * across, down,
                       across};
    };
    const int64_t matrix = all.splits.matrixOf(all.members, portion.index, portion.split);
    const auto out = corner(static_cast<double*>(p.out) + matrix * all.out.member, all.out.row, 1);
    const auto rest = corner(static_cast<const double*>(p.residual.data) +
                                 offsetOf(p, p.residual, all.members.first + portion.index),
                             p.residual.rowStride, p.residual.columnStride);
    // The diagonal itself belongs to the first pass.
    const int below = portion.diagonal ? row - column + 1 - pass : Tile::kColumns;
    const auto end = [&](int line) {
      return row + 8 * line < portion.rows ? min(portion.columns - column, below + 8 * line) : 0;
    };
    const bool byWords = out.byWords() && (!p.residual.data || rest.byWords()) &&
                         !portion.diagonal && portion.columns % 2 == 0;
#pragma unroll
    for (int line = 0; line < 2 * Tile::kDown; ++line) {
      if (byWords) {
        storeRow<true>(p, out, rest, sums, line, end(line));
      } else {
        storeRow<false>(p, out, rest, sums, line, end(line));
      }
    }
  }
}

template <int Across, class A, class B>
__device__ __forceinline__ void addTerms(Tile::Sums& sums, const A& left, const B& right,
                                         int terms) {
#pragma unroll 1
  for (int first = 0; first < terms; first += 8) {
    double a[Tile::kDown][4];
#pragma unroll
    for (int i = 0; i < 4 * Tile::kDown; ++i) {
      a[i / 4][i % 4] = left.one(i / 4 * kMmaRows + i % 2 * 8, first + i / 2 % 2 * 4);
    }
#pragma unroll
    for (int c = 0; c < Across; ++c) {
      const Pair<double> b = right.pair(c * kMmaColumns, first);
#pragma unroll
      for (int r = 0; r < Tile::kDown; ++r) addEightTerms(sums[r][c].v, a[r], b.x, b.y);
    }
  }
}

template <bool LeftAlongRows, bool RightAlongRows>
__device__ __forceinline__ void multiplyPortions(const MatmulParams& p, const Portions& all,
                                                 int chain, Ring& ring) {
  RingCursor<kStages> at;
#pragma unroll 1
  for (Rounds rounds(all); rounds.any(); rounds.advance()) {
    const Portion<Tile> portion(p, all, rounds.number());
    const int across = portion.neededAcross();
    Tile::Sums sums{};
    Tops tops(ring.tops);
    int linked = 0;  // Slabs in the chain.
#pragma unroll 1
    for (int left = portion.terms; left > 0; left -= Tile::kDepth, at.advance()) {
      const SlabFragments<Slab, LeftAlongRows> a(ring.slabs[at.index][0], portion.warpTop, laneId(),
                                                 0);
      const SlabFragments<Slab, RightAlongRows> b(ring.slabs[at.index][1], portion.warpStart,
                                                  laneId(), 0);
      const int terms = across > 0 ? min(left, Tile::kDepth) : 0;
      ring.full[at.index].wait(at.parity);
      if (across > Tile::kAcross / 2) {
        addTerms<Tile::kAcross>(sums, a, b, terms);
      } else {
        addTerms<Tile::kAcross / 2>(sums, a, b, terms);
      }
      ring.free[at.index].arrive();
      if (left > Tile::kDepth && across > 0 && ++linked == chain) {
        tops.take(&sums[0][0], moveToTop);
        linked = 0;
      }
    }
    if (across == 0) continue;
    tops.addTo(&sums[0][0]);
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) Tile::at(sums, i) *= p.alpha;
    storeSums(p, all, Portion<Tile>(p, all, rounds.numberAnew()), sums);
  }
}
#endif

// A chain has `chain` slabs.
template <bool LeftAlongRows, bool RightAlongRows>
__global__ void __launch_bounds__(Tile::kThreads + kFetchers, 1)
    multiplyFromRing(const __grid_constant__ MatmulParams p, const __grid_constant__ Portions all,
                     int chain) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  extern __shared__ __align__(128) std::byte memory[];
  Ring& ring = *reinterpret_cast<Ring*>(memory);
  if (threadIdx.x < kStages) {
    ring.full[threadIdx.x].init(kFetchers);
    ring.free[threadIdx.x].init(Tile::kThreads);
  }
  __syncthreads();
  awaitEarlierKernels();
  if (warpId() >= Tile::kThreads / kWarpSize) {
    shrinkRegisters<40>();
    fetchPortions<LeftAlongRows, RightAlongRows>(p, all, ring);
  } else {
    growRegisters<232>();
    multiplyPortions<LeftAlongRows, RightAlongRows>(p, all, chain, ring);
  }
#else
  __trap();  // Reached only if the driver is told to ignore the machine code for this card.
#endif
}

}  // namespace

void multiplyBulkFloat64(const Context& context, const MatmulParams& p, Members members,
                         OutStrides out) {
  requirePlan(p.plan.tileRows == Tile::kRows && p.plan.tileColumns == Tile::kColumns,
              "there is no such tile");
  if (p.residual.data && p.residual.dtype != Dtype::Float64) {
    return multiplyTiledFloat64(context, p, members, out);
  }
  const Portions all(p, members, out, Tile::kDepth, false);
  const LaunchShape shape{std::min<int64_t>(all.blocks(), context.facts.multiprocessors),
                          Tile::kThreads + kFetchers, sizeof(Ring)};
  const int chain = chainOf<double>(p.k, Tile::kDepth);
  multiplyInSplits(context, p, members, out, all.splits, [&](const MatmulParams& params) {
    withFlag(all.left.alongRows, [&]<bool Left>() {
      withFlag(all.right.alongRows, [&]<bool Right>() {
        launch<multiplyFromRing<Left, Right>>(context, shape, params, all, chain);
      });
    });
  });
}

}  // namespace batchlin::cuda
