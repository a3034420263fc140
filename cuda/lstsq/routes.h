// What the routes of least squares share.
//
// All work on W, the tall form of A, whose QR gives a square R. They solve W x = b in the least
// squares, or transpose(W) x = b with the least norm. R's inverse shows for most members that every
// singular value counts, and then a substitution is the answer, after a second QR if there is a
// ridge. Only the others take R's SVD.
#pragma once

#include "cuda/svd/routes.h"
#include "native/core/lstsq.h"

namespace batchlin::cuda::singular {

// The cut and the ridge, in a form that holds for any scale.
template <class T>
struct Filter {
  T rcond;
  T ridge;  // 0, or a fraction of 2^ridgeExponent.
  int ridgeExponent;
};

// For a pseudo-inverse `b.data` is null, b is the identity of the smaller order, and `x` takes the
// transpose of the solution unless A is wide.
template <class T>
struct Systems {
  int batchRank;
  int64_t batchSizes[kMostBatchAxes];
  int64_t batch, m, n, k;
  Broadcast a, b;
  T* x;
  int32_t *rank, *fault;  // `rank` may be null.
  Filter<T> filter;
  bool inverting;
  bool leastNorm;  // The matrix of the system is transpose(W).

  __host__ __device__ bool wide() const { return m < n; }
  __host__ __device__ int64_t rows() const { return wide() ? n : m; }
  __host__ __device__ int64_t order() const { return wide() ? m : n; }
  __host__ __device__ int64_t equations() const { return leastNorm ? order() : rows(); }
  __host__ __device__ int64_t unknowns() const { return leastNorm ? rows() : order(); }
  __host__ __device__ bool transposesX() const { return inverting && !wide(); }
};

// R x = c or transpose(R) x = c, for an R whose largest entry is in [1, 2). `keys` has the
// Magnitude that A had. x lacks A's exponent and Damping's shift.
template <class T>
struct Triangles {
  int64_t batch, n, k;
  const T *r, *c;  // [batch][n][n], [batch][n][k]
  T* x;            // [batch][n][k]
  const int* keys;
  int32_t *rank, *fault;
  Filter<T> filter;
  bool transposed;
};

// With `keys`, the systems are Triangles.
template <class T>
void solveOnChip(const Context& context, const Systems<T>& p, int64_t first, int64_t count,
                 const ChipPlan& plan, const int* keys = nullptr);

template <class T>
void solveTriangles(const Context& context, const Triangles<T>& p, const LstsqPlan& plan,
                    const Watch& watch);

// For `count` of the distinct matrices, each with the right-hand sides of `repeats` members.
template <class T>
void solveByQr(const Context& context, const Systems<T>& p, int64_t first, int64_t count,
               int64_t repeats, const LstsqPlan& plan, const Watch& watch);

}  // namespace batchlin::cuda::singular
