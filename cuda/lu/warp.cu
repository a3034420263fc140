// LU for n <= 32, and its solve, inverse or determinant: 16 or 32 lanes take a matrix, a row
// each (eliminate.cuh). A warp waits for no other. Bound by instructions.
#include "cuda/common/launch.cuh"
#include "cuda/lu/factored.cuh"
#include "cuda/lu/routes.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kWarps = 4;
// From this many right-hand sides, each takes a lane. Fewer take all lanes in turn.
constexpr int kManySides = 4;

template <class T, int Lanes>
struct WarpTile {
  static constexpr int kPitch = RowShape<T, Lanes>::pitchFor(Lanes);
  static constexpr int kMembers = kWarpSize / Lanes;

  alignas(16) T lines[kWarpSize][kPitch];  // One for each lane.
  int order[kWarpSize];                    // The permutations, Lanes apart.
};

template <class T, int Lanes>
struct LaneTeam {
  WarpTile<T, Lanes>& tile;
  Claim best = {};

  __device__ uint32_t nominate(const Claim& claim, int) {
    best = strongest<T, Lanes>(claim);
    return best.tag;
  }
  __device__ PivotRow<T> elect(int) {
    __syncwarp();
    return {tile.lines[best.holder()], best.place()};
  }
};

// Which of this matrix's lanes hold `condition`.
template <int Lanes>
__device__ __forceinline__ unsigned lanesWith(bool condition) {
  const unsigned all = __ballot_sync(kAllLanes, condition);
  return all >> (laneId() & -Lanes) & kAllLanes >> (kWarpSize - Lanes);
}

// With InLanes the goal is an inverse or many solutions, which take more registers than the others.
template <class T, int Lanes, bool InLanes>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    factorByWarps(const __grid_constant__ LuParams p) {
  using Tile = WarpTile<T, Lanes>;
  __shared__ Tile tiles[kWarps];
  Tile& tile = tiles[warpId()];
  const int n = static_cast<int>(p.n), lane = laneId() % Lanes, firstLane = laneId() - lane;
  const int64_t first = (int64_t{blockIdx.x} * kWarps + warpId()) * Tile::kMembers;
  const int64_t member = first + laneId() / Lanes;
  const bool exists = member < p.batch;
  const int rows = exists && lane < n ? n : 0;  // Of the column that this lane moves.
  T* const line = tile.lines[laneId()];
  // Whole quads are read. Lanes past the batch's end factor zeros.
  for (int c = exists ? n : 0; c < n || c % 4 != 0; ++c) line[c] = 0;
  awaitEarlierKernels();
  if (first >= p.batch) return;

  const T* from = static_cast<const T*>(p.a) + member * n * n + lane;
#pragma unroll
  for (int row = 0; row < Lanes; ++row, from += n) {
    if (row < rows) copyAsyncOne(&tile.lines[firstLane + row][lane], from);
  }
  T scale = p.scales && exists ? static_cast<const T*>(p.scales)[member] : 1;
  awaitCopies();
  if (p.goal != LuGoal::Factor && !lanesWith<Lanes>(lane < n && hasSolidEntry(line, n))) {
    scale = kFaintMatrixScale<T>;
  }

  LaneTeam<T, Lanes> team{tile};
  const auto done = eliminate<T, Lanes, 1>({line, laneId(), lane, 0, lane < n}, n, scale, team);
  const int info = __ffs(lanesWith<Lanes>(failsAsPivot(done.pivot)));
  const int exchanges = __popc(lanesWith<Lanes>(done.exchanged));
  tile.order[firstLane + done.places[0]] = lane;
  if (p.info && exists && lane == 0) p.info[member] = info;
  __syncwarp();

  const Factored<T, Lanes> factored{tile.lines[firstLane], tile.order + firstLane, Tile::kPitch, n,
                                    lane};
  const T sideScale = info == 0 ? scale : T{quietNaN()};
  const T* const b = static_cast<const T*>(p.b) + member * p.bStride;
  T* const x = static_cast<T*>(p.x) + member * n * p.k;
  if constexpr (InLanes) {
#pragma unroll 1
    for (int64_t c = lane; c < p.k && exists; c += Lanes) {
      const auto side = [&](int i) { return sideScale * (p.b ? b[i * p.k + c] : T(i == c)); };
      factored.solveInLane(side, x + c, p.k);
    }
  } else if (p.goal == LuGoal::Factor) {
    T* to = static_cast<T*>(p.factor) + member * n * n + lane;
#pragma unroll
    for (int row = 0; row < Lanes; ++row, to += n) {
      if (row < rows) *to = factored.row(row)[lane];
    }
    if (rows > 0) p.permutation[member * n + lane] = factored.order[lane];
    if (p.exchanges && exists && lane == 0) p.exchanges[member] = exchanges;
  } else if (p.goal == LuGoal::Solve) {
#pragma unroll 1
    for (int64_t c = 0; c < p.k; ++c) {
      factored.template solveAcrossLanes<1>(
          [&](int row) { return exists ? sideScale * b[row * p.k + c] : 0; },
          [&](int row, T unknown) {
            if (exists) x[row * p.k + c] = unknown;
          });
    }
  } else {
    Determinant product = factored.productOfPivots() * Determinant::start(exchanges, scale, n);
    if (exists && lane == 0) product.store(p.determinants, member);
  }
}

template <class T, int Lanes>
void launchFor(const Context& context, const LuParams& p) {
  const LaunchShape shape{ceilDiv(p.batch, kWarps * kWarpSize / Lanes), kWarps * kWarpSize};
  const bool inLanes = p.goal == LuGoal::Invert || (p.goal == LuGoal::Solve && p.k >= kManySides);
  withFlag(inLanes,
           [&]<bool InLanes>() { launch<factorByWarps<T, Lanes, InLanes>>(context, shape, p); });
}

}  // namespace

void luByWarps(const Context& context, const LuParams& p) {
  requirePlan(p.n <= kWarpSize, "route 'warp' takes n up to 32");
  withFloatType(p.dtype, [&]<class T>() {
    if (p.n <= 16) return launchFor<T, 16>(context, p);
    launchFor<T, 32>(context, p);
  });
}

}  // namespace batchlin::cuda
