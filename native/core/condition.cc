// The order of an estimate's steps and solves.
#include "native/core/condition.h"

#include "native/core/buffer.h"
#include "native/core/lu_job.h"
#include "native/core/lu_step.h"

namespace batchlin {
namespace {

// Up to this order the whole inverse costs no more than the ascent. lib/plan/condition.ts has both.
constexpr int64_t kExactUpTo = 32, kProbes = 3;
constexpr int kAscents = 2;

}  // namespace

void estimateCondition(Backend& backend, const ConditionParams& p) {
  using Stage = MoveProbes::Stage;
  const int64_t n = p.n, columns = n <= kExactUpTo ? n : kProbes;
  const size_t vectors = p.batch * n * sizeOf(p.dtype);
  Buffer workspace(backend, (2 + columns) * vectors + p.batch * sizeOf(p.dtype));
  std::byte* const memory = workspace.memory();
  const ConditionState state{
      p, memory, memory + vectors, memory + 2 * vectors, memory + (2 + columns) * vectors, columns};
  const auto move = [&](Stage stage) { backend.luStep({p.dtype, MoveProbes{state, stage}}); };
  if (n == 0) return move(Stage::Judge);

  const int ascents = columns == n ? 0 : kAscents;
  const double solves = 1 + 2 * ascents;
  int done = 0;
  // A permutation changes no norm, so the factors alone stand for the matrix.
  const auto solve = [&](bool transposed) {
    const SolveParams systems{.batchRank = 1,
                              .batchSizes = {p.batch},
                              .batch = p.batch,
                              .n = n,
                              .k = columns,
                              .t = {p.factor, {n * n}},
                              .b = {state.probes, {n * columns}},
                              .x = state.probes,
                              .dtype = p.dtype,
                              .upper = p.upper,
                              .route = p.check.route,
                              .watch = p.watch.part(done / solves, (done + 1) / solves)};
    ++done;
    if (p.definite) return backend.solve(systems);
    solveByFactors(backend, systems, transposed);
  };

  if (p.definite) backend.luStep({p.dtype, FindBalance{state}});
  backend.luStep({p.dtype, MeasureColumns{state}});
  move(Stage::Start);
  solve(false);
  for (int ascent = 0; ascent < ascents; ++ascent) {
    move(Stage::Signs);
    solve(true);
    move(Stage::Climb);
    solve(false);
  }
  move(Stage::Judge);
}

}  // namespace batchlin
