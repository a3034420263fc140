// One call of any solve, as the binding reads it, for any back end.
#pragma once

#include <functional>

#include "native/core/backend.h"
#include "native/core/condition.h"
#include "native/core/jitter.h"

namespace batchlin {

// The last three factor `t` first. Apart is Backend::cholesky and then Backend::solve.
enum class SolveKind { Solve, Invert, Apart, Fused, Refined };

struct SolveJob {
  SolveKind kind = SolveKind::Solve;
  // Both operands are dense but for their broadcast axes. Invert has no `b`, k = n, and `x` may be
  // `t` itself. Apart takes k = 0, and then only finds `info`.
  SolveParams params;
  int64_t groupSize = 1;    // The most matrices of `t` to hold in workspace.
  int32_t* info = nullptr;  // One for each matrix of `t`, if they are factored.
  CholeskyPlan plan;
  // These two are of Apart.
  Jitter jitter;
  ConditionCheck condition;

  bool factors() const { return kind >= SolveKind::Apart; }
  size_t matrixBytes() const { return params.n * params.n * sizeOf(params.dtype); }
  size_t solutionBytes() const { return params.n * params.k * sizeOf(params.dtype); }
  // The distinct matrices of an operand.
  int64_t countOf(const Broadcast& operand) const;
};

void runSolve(Backend& backend, const SolveJob& job);

// Calls `run` with consecutive parts of the job, each with workspace for its matrices of `t`. Those
// that all steps of an axis share stay together, so that no matrix is in two parts.
void inGroups(Backend& backend, const SolveJob& job,
              const std::function<void(const SolveJob&, void*)>& run);

// Factors every matrix of `t` into `factors`, and gives the solve that remains. They may be `t`
// itself, unless the condition is to be judged.
SolveJob factorFirst(Backend& backend, const SolveJob& job, void* factors);

}  // namespace batchlin
