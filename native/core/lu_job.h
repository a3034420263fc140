// The calls that rest on an LU factorisation, as sequences of calls of any back end.
#pragma once

#include "native/core/lu.h"
#include "native/core/solve_job.h"

namespace batchlin {

// X of L U X = B, or of transpose(L U) X = B, where `t` holds both triangles.
void solveByFactors(Backend& backend, SolveParams systems, bool transposed);

// The same for the matrix that was factored. There is a permutation for each matrix of `t`, and
// `fault` is raised if one is none.
void solveByLu(Backend& backend, const SolveJob& systems, const int32_t* permutation,
               bool transposed, int32_t* fault);

// Scaled matrices, factored in workspace.
struct LuFactors {
  void *factor = nullptr, *scales = nullptr;
  int32_t *permutation = nullptr, *exchanges = nullptr, *info = nullptr;

  LuFactors() = default;
  // `rest` has restBytes() for the same job.
  LuFactors(const SolveJob& job, void* matrices, std::byte* rest);
  static size_t restBytes(const SolveJob& job);
};

enum class LuKind { Solve, Invert, Determinant, LogDeterminant, Condition };

struct LuJob {
  LuKind kind = LuKind::Solve;
  // `t` is the matrices. Only Solve has a `b`, or broadcasts; with k = 0 it only finds `info`. The
  // last three kinds have no `x` and no `info`, and take n = 0.
  SolveJob systems;
  LuPlan plan;
  bool fused = false;  // See LuGoal.
  DeterminantResults determinants;
  double* rcond = nullptr;
  LuFactors factors;  // Set once all of `t` is factored.
};

// Factors every matrix of `t`, and gives the job that remains.
LuJob factorAll(Backend& backend, const LuJob& job, const LuFactors& factors);

void runLu(Backend& backend, const LuJob& job);

}  // namespace batchlin
