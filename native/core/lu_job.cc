// Turns a job into a factorisation, steps and triangular solves, with the workspace between them.
#include "native/core/lu_job.h"

#include "native/core/buffer.h"
#include "native/core/lu_step.h"

namespace batchlin {
namespace {

// Of a factorisation's time, as far as progress goes.
constexpr double kEstimateShare = 0.1;

// From this order, the zeros of L's inverse save more than a pass over the columns costs.
constexpr int64_t kLowerInverseFrom = 256;

size_t bytesOfSolutions(const SolveJob& job) { return job.params.batch * job.solutionBytes(); }

// Permutes and scales b, and solves by both triangles.
void gatherAndSolve(Backend& backend, const SolveJob& job, const int32_t* permutation,
                    const void* scales, const int32_t* info) {
  const SolveParams& p = job.params;
  Buffer spare(backend, p.x == p.b.data ? bytesOfSolutions(job) : 0);
  SolveParams gathered = p;
  if (p.x == p.b.data) gathered.x = spare.memory();
  backend.luStep({p.dtype, GatherRows{gathered, permutation, scales, info}});
  SolveParams rest = inPlace(gathered);
  rest.x = p.x;
  solveByFactors(backend, rest, false);
}

// The inverse of L U, whose columns are then permuted. That takes two thirds of the arithmetic.
void invertFactors(Backend& backend, const SolveJob& job, const LuFactors& f) {
  const SolveParams& p = job.params;
  Buffer unpermuted(backend, bytesOfSolutions(job)),
      memory(backend, p.batch * p.n * sizeof(int32_t));
  auto* const order = reinterpret_cast<int32_t*>(memory.memory());
  backend.luStep({p.dtype, InvertPermutations{f.permutation, order, nullptr, p.batch, p.n}});
  SolveParams systems = p;
  systems.x = unpermuted.memory();
  backend.luStep({p.dtype, GatherRows{systems, nullptr, nullptr, nullptr}});
  systems.lowerSides = true;
  solveByFactors(backend, inPlace(systems), false);
  backend.luStep({p.dtype, GatherColumns{systems.x, p.x, order, f.scales, f.info, p.batch, p.n}});
}

LuParams paramsOf(const LuJob& job, LuGoal goal) {
  const SolveParams& p = job.systems.params;
  return {.goal = goal,
          .a = p.t.data,
          .info = job.systems.info,
          .batch = job.systems.countOf(p.t),
          .n = p.n,
          .dtype = p.dtype,
          .plan = job.plan,
          .watch = p.watch};
}

void runFused(Backend& backend, const LuJob& job) {
  const SolveParams& p = job.systems.params;
  LuParams fused = paramsOf(job, job.kind == LuKind::Solve    ? LuGoal::Solve
                                 : job.kind == LuKind::Invert ? LuGoal::Invert
                                                              : LuGoal::Determinant);
  fused.b = p.b.data;
  fused.bStride = p.b.batchStrides[0];
  fused.x = p.x;
  fused.k = p.k;
  fused.determinants = job.determinants;
  backend.lu(fused);
}

// What remains once the matrices are factored.
void finish(Backend& backend, const LuJob& job) {
  const SolveParams& p = job.systems.params;
  const LuFactors& f = job.factors;
  if (job.kind == LuKind::Determinant || job.kind == LuKind::LogDeterminant) {
    const MultiplyPivots step{f.factor, f.scales, f.exchanges, job.determinants, p.batch, p.n};
    backend.luStep({p.dtype, step});
  } else if (job.kind == LuKind::Invert && p.n >= kLowerInverseFrom) {
    invertFactors(backend, job.systems, f);
  } else if (p.k > 0) {
    gatherAndSolve(backend, job.systems, f.permutation, f.scales, f.info);
  }
}

}  // namespace

void solveByFactors(Backend& backend, SolveParams systems, bool transposed) {
  const Watch watch = systems.watch;
  systems.system = transposed ? System::Transposed : System::Plain;
  for (const int pass : {0, 1}) {
    systems.upper = (pass == 0) == transposed;
    systems.unitDiagonal = !systems.upper;
    systems.watch = watch.part(pass / 2.0, (pass + 1) / 2.0);
    backend.solve(systems);
    systems = inPlace(systems);
    systems.lowerSides = false;
  }
}

void solveByLu(Backend& backend, const SolveJob& job, const int32_t* permutation, bool transposed,
               int32_t* fault) {
  const SolveParams& p = job.params;
  const int64_t count = job.countOf(p.t);
  Buffer memory(backend, count * p.n * sizeof(int32_t));
  auto* const inverse = reinterpret_cast<int32_t*>(memory.memory());
  backend.luStep({p.dtype, InvertPermutations{permutation, inverse, fault, count, p.n}});
  if (!transposed) return gatherAndSolve(backend, job, permutation, nullptr, nullptr);

  Buffer permuted(backend, bytesOfSolutions(job));
  SolveParams systems = p;
  systems.x = permuted.memory();
  solveByFactors(backend, systems, true);
  systems = inPlace(systems);
  systems.x = p.x;
  backend.luStep({p.dtype, GatherRows{systems, inverse, nullptr, nullptr}});
}

size_t LuFactors::restBytes(const SolveJob& job) {
  const SolveParams& p = job.params;
  return job.countOf(p.t) * (sizeOf(p.dtype) + (p.n + 2) * sizeof(int32_t));
}

LuFactors::LuFactors(const SolveJob& job, void* matrices, std::byte* rest)
    : factor(matrices), scales(rest) {
  const SolveParams& p = job.params;
  const int64_t count = job.countOf(p.t);
  permutation = reinterpret_cast<int32_t*>(rest + count * sizeOf(p.dtype));
  exchanges = permutation + count * p.n;
  info = job.info ? job.info : exchanges + count;
}

LuJob factorAll(Backend& backend, const LuJob& job, const LuFactors& factors) {
  const SolveParams& p = job.systems.params;
  LuParams lu = paramsOf(job, LuGoal::Factor);
  const double factoring = lu.batch * (p.n + 1.0) / 3;
  const double share = factoring / (factoring + 1.0 * p.batch * p.k);
  const bool estimates = job.rcond || job.systems.condition.least > 0;
  const double factored = estimates ? share * (1 - kEstimateShare) : share;
  lu.info = factors.info;
  lu.factor = factors.factor;
  lu.permutation = factors.permutation;
  lu.exchanges = factors.exchanges;
  lu.scales = factors.scales;
  lu.watch = p.watch.part(0, factored);
  if (p.n > 0) {
    backend.luStep({p.dtype, FindScales{lu.a, factors.scales, lu.batch, p.n}});
    backend.lu(lu);
  }
  if (estimates) {
    estimateCondition(backend, {.a = lu.a,
                                .scales = lu.scales,
                                .factor = lu.factor,
                                .info = lu.info,
                                .rcond = job.rcond,
                                .batch = p.n > 0 ? lu.batch : p.batch,
                                .n = p.n,
                                .dtype = p.dtype,
                                .check = job.systems.condition,
                                .watch = p.watch.part(factored, share)});
  }
  LuJob rest = job;
  rest.factors = factors;
  rest.systems.params.t.data = factors.factor;
  rest.systems.params.watch = p.watch.part(share, 1);
  return rest;
}

void runLu(Backend& backend, const LuJob& job) {
  if (job.factors.factor) return finish(backend, job);
  if (job.fused) return runFused(backend, job);
  int64_t done = 0;
  inGroups(backend, job.systems, [&](const SolveJob& systems, void* matrices) {
    LuJob group = job;
    group.systems = systems;
    DeterminantResults& results = group.determinants;
    for (double** result : {&results.value, &results.sign, &results.logAbs, &group.rcond}) {
      if (*result) *result += done;
    }
    done += systems.params.batch;
    Buffer rest(backend, LuFactors::restBytes(systems));
    finish(backend, factorAll(backend, group, LuFactors(systems, matrices, rest.memory())));
  });
}

}  // namespace batchlin
