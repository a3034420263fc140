// Triangular solves of any size, by tiles of 64 unknowns and 64 or 128 right-hand sides, on tensor
// cores.
//
// It works on transpose(X), where a solve is what Cholesky does below the diagonal: a tile stays in
// registers while the products of the earlier ones are subtracted, and is then solved by T's
// diagonal tile. One launch makes a whole pass, however long its chain of tiles.
#include <algorithm>

#include "cuda/common/broadcast.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/runtime/plan_check.h"
#include "cuda/solve/faint.cuh"
#include "cuda/solve/routes.h"
#include "cuda/triangular/gather.cuh"
#include "cuda/triangular/triangle.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kOrder = 64;

// Two strips to a warp halve the work of splitting float32, and give the same bits.
using WideTile = TileShape<float, kOrder, true, 32, 2>;

// float32 sums each slab apart in any case. float64 pays for each run with adds.
template <class T>
constexpr Summing kSumming{
    .run = sizeof(T) == 8 ? 1 : 0, .chain = 32, .shortChain = 16, .spared = 2};

template <class Shape>
constexpr int kStages = sizeof(typename Shape::Element) == 4 ? 3 : 2;
// A third would leave too few registers for products to overlap.
constexpr int kBlocksPerMultiprocessor = 2;

struct Pass {
  SolveParams p;
  bool backward;
  bool inverting;
  int tiles;       // Of unknowns.
  int64_t groups;  // Of right-hand sides, for each member.
  Tickets tickets;
  int* progress;  // [member][group]
};

template <class Shape>
struct Shared {
  typename Shape::Element stages[kStages<Shape> * StageRing<Shape>::kStageElements];
  Triangle<Shape> triangle;
};

// For a tile with a faint diagonal entry, which has no reciprocal and no TF32 parts: a thread to
// each right-hand side, by plain substitution. `t` and `x` are this pass's rows of tiles.
template <class T>
__device__ __forceinline__ void substitutePlainly(Window<T> t, Window<T> x, Window<T> b, int top,
                                                  int begin, int end, bool backward) {
  const int side = threadIdx.x;
  if (side >= b.rows) return;
  for (int turn = 0; turn < b.columns; ++turn) {
    const int row = backward ? b.columns - 1 - turn : turn;
    const int first = backward ? top + row + 1 : begin, last = backward ? end : top + row;
    T sum = 0;
    for (int run = first; run < last; run += kOrder) {
      T part = 0;
#pragma unroll 1
      for (int j = run; j < min(run + kOrder, last); ++j)
        part = fma(*t.at(row, j), *x.at(side, j), part);
      sum += part;
    }
    *x.at(side, top + row) = (*b.at(side, row) - sum) / *t.at(row, top + row);
  }
}

// With Vectors, B and X are [k][n]. TAlongRows says that this pass's matrix lies as `t` does.
template <class Shape, bool Vectors, bool TAlongRows>
__global__ void __launch_bounds__(Shape::kThreads, kBlocksPerMultiprocessor)
    solveTiles(const __grid_constant__ Pass pass) {
  using T = typename Shape::Element;
  using Sides = Tiling<T, kOrder, Shape::kRows>;
  extern __shared__ __align__(128) std::byte memory[];
  auto& shared = *reinterpret_cast<Shared<Shape>*>(memory);
  const SolveParams& p = pass.p;
  const int n = static_cast<int>(p.n), flip = pass.backward ? kOrder - 1 : 0;
  const int64_t chains = p.batch * pass.groups;
  StageRing<Shape> ring(shared.stages, kStages<Shape>);
  awaitEarlierKernels();
  for (int64_t ticket; (ticket = draw(pass.tickets)) < pass.tickets.end;) {
    const int step = static_cast<int>(ticket / chains);
    const int64_t chain = ticket % chains, member = chain / pass.groups,
                  group = chain % pass.groups;
    const int tile = pass.backward ? pass.tiles - 1 - step : step;
    // An inverse needs no tile above that of the group's first column.
    const int topmost = pass.inverting ? static_cast<int>(group) * Shape::kOwnStrips : 0;
    if (tile < topmost) continue;
    const int firstStep = pass.backward ? 0 : topmost;
    // With few right-hand sides only the first strip works, so it moves among the schedulers.
    const int strip = (warpId() + ticket) % Shape::kWarps * Shape::kOwnStrips;

    const auto operand = [&](const Broadcast& of) {
      return static_cast<T*>(const_cast<void*>(of.data)) + offsetOf(p, of, member);
    };
    const auto transposed = [&](T* data) {
      return Sides{data, Vectors ? n : 1, Vectors ? 1 : p.k, p.k, n};
    };
    const Tiling<T, kOrder> t{operand(p.t), TAlongRows ? n : 1, TAlongRows ? 1 : n, n, n};
    const Sides x = transposed(static_cast<T*>(p.x) + member * n * p.k);
    const Window<T> target = x.tile(group, tile, flip);
    const bool exists = strip * kMmaRows < target.rows;

    const Window<T> diagonal = t.tile(tile, tile, flip);
    const Window<T> source = transposed(operand(p.b)).tile(group, tile, flip);
    const int row = threadIdx.x ^ flip;
    const T divisor = row < diagonal.rows && !p.unitDiagonal ? *diagonal.at(row, row) : 1;
    const auto anyFaint = [&] {
      // The vote tells the compiler that branches on the answer keep a warp converged.
      return __any_sync(kAllLanes, __syncthreads_or(divisor != 0 && scaleForDivisor(divisor) != 1));
    };
    shared.triangle.fetchSquares(diagonal);
    Progress progress(pass.progress + chain, pass.progress + chain, step);
    const TileUpdate<Shape, Vectors, TAlongRows, kSumming<T>> update{
        {x.tile(group, 0), n},         {t.tile(tile, 0, flip), n},    ring, strip,
        exists ? Shape::kMmaTiles : 0, pass.backward ? pass.tiles : 0};
    typename Shape::Sums sums;
    // A short chain overwrites nothing, so it need not wait for the divisors.
    const bool spoils = step - firstStep > kSumming<T>.shortChain && anyFaint();
    update.template gather<false>(sums, source, target, spoils ? step : firstStep, step, progress);
    if (threadIdx.x < kOrder) {
      shared.triangle.reciprocals[threadIdx.x] = row < diagonal.rows ? 1 / divisor : 0;
    }
    awaitCopies();
    if (anyFaint()) {
      if (step > firstStep) progress.await(step);
      substitutePlainly(t.tile(tile, 0), x.tile(group, 0), source, tile * kOrder,
                        firstStep * kOrder, n, pass.backward);
    } else if (exists) {
      // Two strips would be too much code to unroll.
      shared.triangle.template solve<Shape::kOwnStrips == 1>(sums, target, strip);
    }
    if (step + 1 < pass.tiles) publish(pass.progress + chain, step + 1);
  }
}

// Whether one triangle serves a dense batch of vectors, which are then its right-hand sides.
bool takesVectors(const SolveParams& p) {
  if (p.k > 1 || p.batch == 1 || !isShared(p, p.t)) return false;
  int64_t dense = p.n;
  for (int axis = p.batchRank - 1; axis >= 0; dense *= p.batchSizes[axis--]) {
    if (p.batchSizes[axis] > 1 && p.b.batchStrides[axis] != dense) return false;
  }
  return true;
}

template <class Shape, bool Vectors>
void runPass(const Context& context, Pass pass) {
  const SolveParams& p = pass.p;
  pass.groups = ceilDiv(p.k, Shape::kRows);
  const TaskBoard board(context, p.batch * pass.groups);
  pass.progress = board.flags();
  const int64_t tasks = p.batch * pass.groups * pass.tiles;
  static_assert(sizeof(Shared<Shape>) < kPortableSharedBytes);
  const LaunchShape shape{
      std::min<int64_t>(tasks, context.facts.multiprocessors * kBlocksPerMultiprocessor),
      Shape::kThreads, sizeof(Shared<Shape>)};
  board.run(tasks, 1.0 * tasks * p.n * kOrder * Shape::kRows, sizeOf(p.dtype), p.watch,
            [&](const Tickets& tickets) {
              pass.tickets = tickets;
              withFlag(p.upper == pass.backward, [&]<bool TAlongRows>() {
                launch<solveTiles<Shape, Vectors, TAlongRows>>(context, shape, pass);
              });
            });
}

// Whether wide tiles would be nearly full, with a chain of them for each multiprocessor.
bool takesWideTiles(const Context& context, const SolveParams& p) {
  const int64_t groups = ceilDiv(p.k, WideTile::kRows);
  return p.dtype == Dtype::Float32 && 8 * p.k >= 7 * groups * WideTile::kRows &&
         p.batch * groups >= context.facts.multiprocessors;
}

}  // namespace

void solveTiledPass(const Context& context, const SolveParams& params, bool backward,
                    bool inverting) {
  Pass pass{params, backward, inverting, ceilDiv(orderOf(params.n), kOrder), 0, {}, nullptr};
  const bool vectors = takesVectors(params);
  if (vectors) pass.p.k = std::exchange(pass.p.batch, 1);
  // Wide tiles would pass over fewer of the zeros of an inverse.
  if (!vectors && !inverting && takesWideTiles(context, params))
    return runPass<WideTile, false>(context, pass);
  withFloatType(params.dtype, [&]<class T>() {
    withFlag(vectors,
             [&]<bool Vectors>() { runPass<TileShape<T, kOrder>, Vectors>(context, pass); });
  });
}

}  // namespace batchlin::cuda
