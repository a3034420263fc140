// Large float64 products on Hopper. A thread block stays on each multiprocessor for all its
// portions: four warps fill a ring of slabs, and eight multiply and store from their registers.
//
// The warps meet only at the ring, so one's stores go on beside another's products. Each slab's
// products are summed from zero, which keeps the error within the root of k roundings.
#include "cuda/matmul/chains.cuh"
#include "cuda/matmul/cover.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// The largest tile, and the most that a warp holds.
using Tile = SumTile<double, 128, 128, 32, 64>;
using Ring = CoveredRing<double, Tile, 3>;
using Slab = Ring::Left;

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
// A warp's part of a portion. Small portions too are shared evenly among the four schedulers.
struct Share {
  int top, start;
  int down, across;  // In MMA tiles. `across` may be 0.

  __device__ explicit Share(const Portion<Tile>& portion) {
    const int strips = ceilDiv(portion.rows, kMmaRows), warp = warpId();
    const int bits = min(strips - 1, 2), last = (1 << bits) - 1;
    const int height = strips > 4 ? 2 : 1;
    const int width = (ceilDiv(portion.columns, kMmaColumns) + (7 >> bits)) >> (3 - bits);
    // Warps w and w + 4 share a scheduler, and get a long and a short strip of a diagonal tile.
    const int strip = (portion.diagonal && warp >= 4 ? ~warp : warp) & last;
    top = strip * height * kMmaRows, start = (warp >> bits) * width * kMmaColumns;
    down = min(strips - strip * height, height);
    const int end =
        portion.diagonal ? min(portion.columns, top + down * kMmaRows) : portion.columns;
    across = down > 0 && start < end ? min(ceilDiv(end - start, kMmaColumns), width) : 0;
  }
};

// Asks L2 for the portion's part of a residual whose columns are adjacent, a thread to each row.
__device__ __forceinline__ void prefetchResidual(const MatmulParams& p, const Portions& all,
                                                 const Portion<Tile>& portion) {
  const int row = threadIdx.x % kFetchers;
  if (!p.residual.data || p.residual.columnStride != 1 || all.turned || row >= portion.rows) return;
  const double* const first = static_cast<const double*>(p.residual.data) +
                              offsetOf(p, p.residual, all.members.first + portion.index) +
                              (portion.top + row) * p.residual.rowStride + portion.start;
#pragma unroll 1
  for (int at = 0; at < portion.columns; at += 128 / sizeof(double)) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(first + at));
  }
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
  const Share share(portion);
  const int row = share.top + mmaRow(), column = share.start + 2 * quadLane();
  const int columns = min(portion.columns, share.start + share.across * kMmaColumns);
#pragma unroll 1
  for (int pass = 0; pass <= p.symmetric; ++pass) {
    const auto corner = [&]<class T>(T* first, int64_t rowStride, int64_t columnStride) {
      const bool turned = all.turned != (pass == 1);
      const int64_t down = turned ? columnStride : rowStride,
                    across = turned ? rowStride : columnStride;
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
      return row + 8 * line < portion.rows ? min(columns - column, below + 8 * line) : 0;
    };
    const bool byWords = out.byWords() && (!p.residual.data || rest.byWords()) &&
                         !portion.diagonal && portion.columns % 2 == 0;
#pragma unroll
    for (int line = 0; line < 2 * Tile::kDown; ++line) {
      if (line / 2 >= share.down) break;
      if (byWords) {
        storeRow<true>(p, out, rest, sums, line, end(line));
      } else {
        storeRow<false>(p, out, rest, sums, line, end(line));
      }
    }
  }
}

// A lane's way to its fragments of a slab.
template <bool AlongRows>
struct Fragments {
  const double* own;

  // Its term of the four from `term`, in its row of the eight from `row`.
  __device__ double operator()(int row, int term) const {
    return own[AlongRows ? row * Slab::kRowPitch + term : term * Slab::kTermPitch + row];
  }
  __device__ void left(double (&a)[4], int strip, int term) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) a[i] = (*this)(strip * kMmaRows + i % 2 * 8, term + i / 2 * 4);
  }
};

// A portion's first slab, of any depth, goes straight into the sums.
template <int Down, class A, class B>
__device__ __forceinline__ void addLeading(Tile::Sums& sums, A left, B right, int across,
                                           int terms) {
#pragma unroll 1
  for (int term = 0; term < terms; term += Slab::kStep) {
    double a[Down][4];
#pragma unroll
    for (int r = 0; r < Down; ++r) left.left(a[r], r, term);
#pragma unroll
    for (int c = 0; c < Tile::kAcross; ++c) {
      if (c > 0 && c % 2 == 0 && c >= across) break;
      const double x = right(c * kMmaColumns, term), y = right(c * kMmaColumns, term + 4);
#pragma unroll
      for (int r = 0; r < Down; ++r) addEightTerms(sums[r][c].v, a[r], x, y);
    }
  }
}

template <int Down, class A, class B>
__device__ __forceinline__ void addSlab(Tile::Sums& sums, A left, B right, int across) {
  double a[Slab::kSteps][Down][4];
#pragma unroll
  for (int i = 0; i < Slab::kSteps * Down; ++i) {
    left.left(a[i / Down][i % Down], i % Down, i / Down * Slab::kStep);
  }
#pragma unroll
  for (int c = 0; c < Tile::kAcross; ++c) {
    if (c > 0 && c >= across) break;
    double run[Down][4] = {};
#pragma unroll
    for (int s = 0; s < Slab::kSteps; ++s) {
      const int term = s * Slab::kStep;
      const double x = right(c * kMmaColumns, term), y = right(c * kMmaColumns, term + 4);
#pragma unroll
      for (int r = 0; r < Down; ++r) addEightTerms(run[r], a[s][r], x, y);
    }
#pragma unroll
    for (int i = 0; i < 4 * Down; ++i) sums[i / 4][c].v[i % 4] += run[i / 4][i % 4];
  }
}

template <bool LeftAlongRows, bool RightAlongRows>
__device__ __forceinline__ void multiplyPortions(const MatmulParams& p, const Portions& all,
                                                 int chain, Ring& ring) {
  alignas(16) double room[Tile::kSums];  // As in tiled.cuh.
  Ring::Cursor at;
#pragma unroll 1
  for (Rounds rounds(all); rounds.any(); rounds.advance()) {
    const Portion<Tile> portion(p, all, rounds.number());
    const Share share(portion);
    const int leftPlace = Slab::placeOf(firstOf<double>(p, all, portion, Side::Left), all.left,
                                        LeftAlongRows, share.top + mmaRow(), quadLane());
    const int rightPlace = Slab::placeOf(firstOf<double>(p, all, portion, Side::Right), all.right,
                                         RightAlongRows, share.start + mmaRow(), quadLane()) +
                           (Ring::isShared(portion) ? 0 : sizeof(Slab) / sizeof(double));
    const auto forStage = [&](auto add) {
      const double* const stage = ring.stages[at.index].left.elements;
      const Fragments<LeftAlongRows> a{stage + leftPlace};
      const Fragments<RightAlongRows> b{stage + rightPlace};
      ring.full[at.index].wait(at.parity);
      if (share.across > 0 && share.down == 2) add.template operator()<2>(a, b);
      if (share.across > 0 && share.down == 1) add.template operator()<1>(a, b);
      ring.free[at.index].arrive();
      at.advance();
    };
    Tile::Sums sums{};
    const int leading = Ring::leadingTerms(portion);
    forStage(
        [&]<int Down>(auto a, auto b) { addLeading<Down>(sums, a, b, share.across, leading); });
    TotalsInMemory<Tile> totals(room + 2 * (chain == 0));
#pragma unroll 1
    for (int slabs = (portion.terms - leading) / Slab::kDepth; slabs > 0;) {
      const int end = max(slabs - chain, 0);
#pragma unroll 1
      for (; slabs > end; --slabs) {
        forStage([&]<int Down>(auto a, auto b) { addSlab<Down>(sums, a, b, share.across); });
      }
      if (slabs > 0) totals.take(sums);
    }
    if (share.across == 0) continue;
    totals.addTo(sums);
    if (p.alpha != 1) {
#pragma unroll
      for (int i = 0; i < Tile::kSums; ++i) Tile::at(sums, i) *= p.alpha;
    }
    storeSums(p, all, Portion<Tile>(p, all, rounds.numberAnew()), sums);
  }
}
#endif

// A chain has `chain` slabs.
template <bool LeftAlongRows, bool RightAlongRows>
__global__ void __launch_bounds__(Tile::kThreads + kFetchers, 1)
    multiplyFromRing(const __grid_constant__ MatmulParams p, const __grid_constant__ Portions all,
                     const __grid_constant__ Coverings coverings, int chain) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  extern __shared__ __align__(128) std::byte memory[];
  Ring& ring = *reinterpret_cast<Ring*>(memory);
  ring.start(Tile::kThreads);
  awaitEarlierKernels();
  if (warpId() >= Tile::kThreads / kWarpSize) {
    shrinkRegisters<40>();
    ring.fill(p, all, coverings, [&](const auto& portion) { prefetchResidual(p, all, portion); });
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
  const auto fits = [](int64_t side) { return side >= 8 && side <= Tile::kRows && side % 8 == 0; };
  requirePlan(fits(p.plan.tileRows) && fits(p.plan.tileColumns), "there is no such tile");
  requirePlan(p.k >= 1, "the bulk route needs a term");
  requirePlan(!p.residual.data || p.residual.dtype == Dtype::Float64,
              "the bulk route adds only a float64 residual to float64");
  // Rows are shared out in multiples of 64, and columns of 8.
  const bool turn = p.plan.tileRows % 64 != 0 && p.plan.tileColumns % 64 == 0;
  const Portions all(p, members, out, Slab::kDepth, turn);
  const LaunchShape shape{std::min<int64_t>(all.blocks(), context.facts.multiprocessors),
                          Tile::kThreads + kFetchers, sizeof(Ring)};
  const int chain = static_cast<int>(std::max(std::sqrt(p.k), 32.0));
  multiplyInSplits(context, p, members, out, all.splits, [&](const MatmulParams& params) {
    withFlag(all.left.alongRows, [&]<bool Left>() {
      withFlag(all.right.alongRows, [&]<bool Right>() {
        launch<multiplyFromRing<Left, Right>>(context, shape, params, all,
                                              Ring::coveringsOf(p, all), chain);
      });
    });
  });
}

}  // namespace batchlin::cuda
