// Large float64 products on Hopper. A thread block stays on each multiprocessor for all its
// portions: four warps and the copy engine fill a ring of slabs, and eight multiply and store from
// their registers.
//
// The warps meet only at the ring, so one's stores go on beside another's products. Each slab's
// products are summed from zero, which keeps the error within the root of k roundings.
#include "cuda/matmul/bulk_share.cuh"
#include "cuda/matmul/chains.cuh"
#include "cuda/matmul/engine_slabs.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

using bulk_share::Share, bulk_share::Tile;
using Ring = CoveredRing<double, Tile, 3>;
using Slab = Ring::Left;

struct Engine {
  EngineSlabs<Slab> left, right;
};

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
// Asks L2 for the portion's part of a residual whose columns are adjacent, a thread to each row.
__device__ __forceinline__ void prefetchResidual(const MatmulParams& p, const Portions& all,
                                                 const Cut& portion) {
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

// A lane's way to its fragments of a slab.
template <bool AlongRows>
struct Fragments {
  const double* own;

  // Its term of the four from `term`, in its row of the eight from `row`.
  __device__ const double& operator()(int row, int term) const {
    return own[AlongRows ? row * Slab::kRowPitch + term : term * Slab::kTermPitch + row];
  }
  // The same, where the compiler may not put it off.
  __device__ double now(int row, int term) const {
    return static_cast<const volatile double&>((*this)(row, term));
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

// As addEightTerms twice, with which ptxas would spill the counters of the loop around it.
__device__ __forceinline__ void addSixteenTerms(double* sum, const double (&early)[4],
                                                const double (&late)[4], const double* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, "
      "{%4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, {%0, %1, %2, %3};"
      : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
      : "d"(early[0]), "d"(early[1]), "d"(early[2]), "d"(early[3]), "d"(late[0]), "d"(late[1]),
        "d"(late[2]), "d"(late[3]), "d"(b[0]), "d"(b[1]), "d"(b[2]), "d"(b[3]));
}

template <int Down, class A, class B>
__device__ __forceinline__ void addSlab(Tile::Sums& sums, A left, B right, int across) {
  constexpr int kFours = Slab::kDepth / 4;
  double a[Slab::kSteps][Down][4], b[kFours];
#pragma unroll
  for (int i = 0; i < Slab::kSteps * Down; ++i) {
    left.left(a[i / Down][i % Down], i % Down, i / Down * Slab::kStep);
  }
#pragma unroll
  for (int i = 0; i < kFours; ++i) b[i] = right(0, 4 * i);
#pragma unroll
  for (int c = 0; c < Tile::kAcross; ++c) {
    if (c > 0 && c >= across) break;
    double run[Down][4] = {};
#pragma unroll
    for (int s = 0; s < Slab::kSteps; s += 2) {
#pragma unroll
      for (int r = 0; r < Down; ++r) addSixteenTerms(run[r], a[s][r], a[s + 1][r], b + 2 * s);
      // The next columns are loaded before the branch that leads to them.
      if (c < Tile::kAcross - 1 && c + 1 < across) {
#pragma unroll
        for (int i = 2 * s; i < 2 * s + 4; ++i) b[i] = right.now((c + 1) * kMmaColumns, 4 * i);
      }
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
    ring.full[at.index].wait(at.parity);
    const Order<double>& portion = ring.orders[rounds];
    const Share share(p, all, portion);
    const int leftPlace =
        Slab::placeOf(portion.left, all.left, LeftAlongRows, share.row, quadLane());
    const int rightPlace = Slab::placeOf(portion.right, all.right, RightAlongRows,
                                         share.start + mmaRow(), quadLane()) +
                           (Ring::isShared(portion) ? 0 : sizeof(Slab) / sizeof(double));
    const int across = share.across, leading = Ring::leadingTerms(portion);
    int slabs = (portion.terms - leading) / Slab::kDepth;
    const auto forStage = [&](auto add) {
      const double* const stage = ring.stages[at.index].left.elements;
      ring.full[at.index].wait(at.parity);
      add(Fragments<LeftAlongRows>{stage + leftPlace},
          Fragments<RightAlongRows>{stage + rightPlace});
      ring.free[at.index].arrive();
      at.advance();
    };
    if (across == 0) {
#pragma unroll 1
      for (; slabs >= 0; --slabs) forStage([](auto, auto) {});
      continue;
    }
    Tile::Sums sums{};
    TotalsInMemory<Tile> totals(room + 2 * (chain == 0));
    const auto sum = [&]<int Down>() {
      forStage([&](auto a, auto b) { addLeading<Down>(sums, a, b, across, leading); });
      while (slabs > 0) {
#pragma unroll 1
        do {
          forStage([&](auto a, auto b) { addSlab<Down>(sums, a, b, across); });
        } while (--slabs & chain - 1);
        if (slabs > 0) totals.take(sums);
      }
    };
    if (share.down == 2) {
      sum.template operator()<2>();
    } else {
      sum.template operator()<1>();
    }
    totals.addTo(sums);
    if (p.alpha != 1) {
#pragma unroll
      for (int i = 0; i < Tile::kSums; ++i) Tile::at(sums, i) *= p.alpha;
    }
    if (all.overlap > 0) {
      bulk_share::storeWords(p, all, portion, sums);
    } else {
      bulk_share::storeSums(p, all, portion, sums);
    }
  }
}
#endif

// A chain has `chain` slabs, a power of two.
template <bool LeftAlongRows, bool RightAlongRows>
__global__ void __launch_bounds__(Tile::kThreads + kFetchers, 1)
    multiplyFromRing(const __grid_constant__ MatmulParams p, const __grid_constant__ Portions all,
                     const __grid_constant__ Coverings coverings,
                     const __grid_constant__ Engine engine, int chain) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  extern __shared__ __align__(128) std::byte memory[];
  Ring& ring = *reinterpret_cast<Ring*>(memory);
  ring.start();
  awaitEarlierKernels();
  if (warpId() >= Tile::kThreads / kWarpSize) {
    shrinkRegisters<kFetcherRegisters>();
    const auto byEngine = [&](Side side, auto&... slab) {
      return (side == Side::Left ? engine.left : engine.right).fetch(slab...);
    };
    ring.fill(p, all, coverings, byEngine,
              [&](const auto& portion) { prefetchResidual(p, all, portion); });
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
  Portions all(p, members, out, Slab::kDepth, turn, !turn);
  all.shareLastRound(p, context.facts.multiprocessors);
  const LaunchShape shape{std::min<int64_t>(all.blocks(), context.facts.multiprocessors),
                          Tile::kThreads + kFetchers, sizeof(Ring)};
  const int chain = std::bit_floor(static_cast<unsigned>(std::max(std::sqrt(p.k), 32.0)));
  const Engine engine{{p, all, Side::Left}, {p, all, Side::Right}};
  multiplyInSplits(context, p, members, out, all.splits, [&](const MatmulParams& params) {
    withFlag(all.left.alongRows, [&]<bool Left>() {
      withFlag(all.right.alongRows, [&]<bool Right>() {
        launch<multiplyFromRing<Left, Right>>(context, shape, params, all,
                                              Ring::coveringsOf(p, all), engine, chain);
      });
    });
  });
}

}  // namespace batchlin::cuda
