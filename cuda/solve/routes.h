// The launchers behind the solves. Each refuses a shape that it cannot take.
#pragma once

#include <functional>

#include "cuda/cholesky/batch.h"
#include "cuda/solve/solve.h"

namespace batchlin::cuda {

// Every system is one or two passes by the lower triangle L that `t` holds, or whose transpose it
// holds: a forward one by L, then a backward one by transpose(L).
inline bool goesForward(const SolveParams& p) {
  return p.system == System::Factored || p.upper == (p.system == System::Transposed);
}
inline bool goesBackward(const SolveParams& p) {
  return p.system == System::Factored || !goesForward(p);
}

inline bool isShared(const SolveParams& p, const Broadcast& operand) {
  bool shared = true;
  for (int axis = 0; axis < p.batchRank; ++axis) {
    shared = shared && (p.batchSizes[axis] == 1 || operand.batchStrides[axis] == 0);
  }
  return shared;
}

// n <= 48. With `inverting`, B is the identity and is not read, and X comes out exactly symmetric.
void solveSmallFloat32(const Context& context, const SolveParams& params, bool inverting);
void solveSmallFloat64(const Context& context, const SolveParams& params, bool inverting);

// Calls solve(systems) between the two steps that faint.cuh describes.
void solveWithFaintScaled(const Context& context, const SolveParams& params,
                          const std::function<void(const SolveParams&)>& solve);

// One pass of these two routes. With `inverting`, B is lower triangular or the first pass of such,
// and only the lower triangle of X is made.
void solveTiledPass(const Context& context, const SolveParams& params, bool backward,
                    bool inverting);
void solveVectorPass(const Context& context, const SolveParams& params, bool backward,
                     bool inverting);

// That pass for one right-hand side, by a kernel with a shorter chain.
void solveColumnPass(const Context& context, const SolveParams& params, bool backward);

// Where route 'vector' keeps whole columns on chip it has no passes, but one kernel that does all
// that the small route's does.
bool takesWholeChains(const Context& context, const SolveParams& params, bool inverting);
void solveWholeChains(const Context& context, const SolveParams& params, bool inverting);

// The steps before and after the solve of an inverse.
void fillIdentity(const Context& context, const InverseParams& params);
void mirrorLower(const Context& context, const InverseParams& params);

// SpdParams in its type. The batch has no place for a factor, and names `a` again.
template <class T>
struct SpdSystems {
  BatchOf<T> batch;
  const T* b;
  T* x;
  int64_t k;
  int64_t bStride;  // Elements from one member's B to the next.

  __host__ __device__ int64_t unknowns() const { return batch.n * k; }
  __host__ __device__ SpdSystems slice(int64_t first, int64_t count) const {
    return {batch.slice(first, count), b + first * bStride, x + first * unknowns(), k, bStride};
  }
};

// n <= 40, and in float64 n <= 32.
void solveFused(const Context& context, const SpdSystems<float>& systems);
void solveFused(const Context& context, const SpdSystems<double>& systems);

template <class T>
void solveRefined(const Context& context, const SpdSystems<T>& systems, const CholeskyPlan& plan,
                  const Watch& watch);

constexpr int kFewColumns = 4;

// A X = B in place, for dense factors and right-hand sides.
template <class T>
SolveParams denseSolve(const T* factors, T* x, int64_t batch, int64_t n, int64_t k, bool upper) {
  return {.batchRank = 1,
          .batchSizes = {batch},
          .batch = batch,
          .n = n,
          .k = k,
          .t = {factors, {n * n}},
          .b = {x, {n * k}},
          .x = x,
          .dtype = sizeof(T) == 4 ? Dtype::Float32 : Dtype::Float64,
          .upper = upper,
          .system = System::Factored,
          .route = k <= kFewColumns ? SolveRoute::Vector : SolveRoute::Tiled,
          .watch = {}};
}

}  // namespace batchlin::cuda
