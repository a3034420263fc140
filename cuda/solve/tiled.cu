// Triangular solves of any size, by tiles of 64 unknowns and 64 right-hand sides, on tensor cores.
//
// It works on transpose(X), where a solve is what Cholesky does below the diagonal: a tile stays in
// registers while the products of the earlier ones are subtracted, and is then solved by T's
// diagonal tile. One launch makes a whole pass, however long its chain of tiles.
#include <algorithm>

#include "cuda/common/broadcast.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/runtime/plan_check.h"
#include "cuda/solve/routes.h"
#include "cuda/triangular/gather.cuh"
#include "cuda/triangular/triangle.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kOrder = 64;
template <class T>
constexpr int kStages = sizeof(T) == 4 ? 3 : 2;
template <class T>
constexpr int kBlocksPerMultiprocessor = sizeof(T) == 4 ? 3 : 2;

struct Pass {
  SolveParams p;
  bool backward;
  bool inverting;
  int tiles;       // Of unknowns.
  int64_t groups;  // Of right-hand sides, for each member.
  Tickets tickets;
  int* progress;  // [member][group]
};

template <class T>
struct Shared {
  using Shape = TileShape<T, kOrder>;
  T stages[kStages<T> * StageRing<Shape>::kStageElements];
  Triangle<Shape> triangle;
};

// With Vectors, B and X are [k][n]. TAlongRows says that this pass's matrix lies as `t` does.
template <class T, bool Vectors, bool TAlongRows>
__global__ void __launch_bounds__(TileShape<T, kOrder>::kThreads, kBlocksPerMultiprocessor<T>)
    solveTiles(const __grid_constant__ Pass pass) {
  using Shape = TileShape<T, kOrder>;
  extern __shared__ __align__(128) std::byte memory[];
  auto& shared = *reinterpret_cast<Shared<T>*>(memory);
  const SolveParams& p = pass.p;
  const int n = static_cast<int>(p.n), flip = pass.backward ? kOrder - 1 : 0;
  const int64_t chains = p.batch * pass.groups;
  StageRing<Shape> ring(shared.stages, kStages<T>);
  awaitEarlierKernels();
  for (int64_t ticket; (ticket = draw(pass.tickets)) < pass.tickets.end;) {
    const int step = static_cast<int>(ticket / chains);
    const int64_t chain = ticket % chains, member = chain / pass.groups,
                  group = chain % pass.groups;
    const int tile = pass.backward ? pass.tiles - 1 - step : step;
    if (pass.inverting && tile < group) continue;
    const int firstStep = pass.inverting && !pass.backward ? static_cast<int>(group) : 0;
    // With few right-hand sides only the first strip works, so it moves among the schedulers.
    const int strip = (warpId() + ticket) % Shape::kWarps;

    const auto operand = [&](const Broadcast& of) {
      return static_cast<T*>(const_cast<void*>(of.data)) + offsetOf(p, of, member);
    };
    const auto transposed = [&](T* data) {
      return Tiling<T, kOrder>{data, Vectors ? n : 1, Vectors ? 1 : p.k, p.k, n};
    };
    const Tiling<T, kOrder> t{operand(p.t), TAlongRows ? n : 1, TAlongRows ? 1 : n, n, n};
    const Tiling<T, kOrder> x = transposed(static_cast<T*>(p.x) + member * n * p.k);
    const Window<T> target = x.tile(group, tile, flip);
    const bool exists = strip * kMmaRows < target.rows;

    shared.triangle.fetch(t.tile(tile, tile, flip));
    Progress progress(pass.progress + chain, pass.progress + chain, step);
    const TileUpdate<Shape, Vectors, TAlongRows> update{
        {x.tile(group, 0), n},         {t.tile(tile, 0, flip), n},    ring, strip,
        exists ? Shape::kMmaTiles : 0, pass.backward ? pass.tiles : 0};
    typename Shape::Strip sums;
    update.template gather<false>(sums, transposed(operand(p.b)).tile(group, tile, flip), target,
                                  firstStep, step, progress);
    awaitCopies();
    __syncthreads();
    if (exists) shared.triangle.solve(sums, target, strip);
    publish(pass.progress + chain, step + 1);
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

template <class T>
void runPass(const Context& context, Pass pass, bool vectors) {
  const SolveParams& p = pass.p;
  const TaskBoard board(context, p.batch * pass.groups);
  pass.progress = board.flags();
  const int64_t tasks = p.batch * pass.groups * pass.tiles;
  static_assert(sizeof(Shared<T>) < kPortableSharedBytes);
  const LaunchShape shape{
      std::min<int64_t>(tasks, context.facts.multiprocessors * kBlocksPerMultiprocessor<T>),
      TileShape<T, kOrder>::kThreads, sizeof(Shared<T>)};
  board.run(tasks, 1.0 * tasks * p.n * kOrder * kOrder, p.watch, [&](const Tickets& tickets) {
    pass.tickets = tickets;
    withFlag(vectors, [&]<bool Vectors>() {
      withFlag(p.upper == pass.backward, [&]<bool TAlongRows>() {
        launch<solveTiles<T, Vectors, TAlongRows>>(context, shape, pass);
      });
    });
  });
}

}  // namespace

void solveTiledPass(const Context& context, const SolveParams& params, bool backward,
                    bool inverting) {
  Pass pass{params, backward, inverting, ceilDiv(orderOf(params.n), kOrder), 0, {}, nullptr};
  const bool vectors = takesVectors(params);
  if (vectors) pass.p.k = std::exchange(pass.p.batch, 1);
  pass.groups = ceilDiv(pass.p.k, kOrder);
  withFloatType(params.dtype, [&]<class T>() { runPass<T>(context, pass, vectors); });
}

}  // namespace batchlin::cuda
