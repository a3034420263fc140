// One call of any solve, as the binding reads it, for any back end.
#pragma once

#include "native/core/backend.h"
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
  Jitter jitter;  // Of Apart.

  bool factors() const { return kind >= SolveKind::Apart; }
  size_t matrixBytes() const { return params.n * params.n * sizeOf(params.dtype); }
  size_t solutionBytes() const { return params.n * params.k * sizeOf(params.dtype); }
  // The distinct matrices of an operand.
  int64_t countOf(const Broadcast& operand) const;
};

void runSolve(Backend& backend, const SolveJob& job);

// Factors every matrix of `t` into `factors`, which may be `t`, and gives the solve that remains.
SolveJob factorFirst(Backend& backend, const SolveJob& job, void* factors);

}  // namespace batchlin
