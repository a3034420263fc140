// The steps that take large symmetric matrices to tridiagonal form, and back.
#pragma once

#include <cstdint>

#include "cuda/eigh/routes.h"
#include "native/core/eigh_plan.h"

namespace batchlin::cuda::eigen {

// Matrices on their way. Before step k, the upper triangle from row k on is what is left of one,
// and row j < k holds reflector j from column j + 2 on. Columns from n to the pitch are zeros.
template <class T>
struct Reduction {
  static constexpr int kPitchStep = 32;

  T* a;  // Each member has a row of zeros before its first.
  int64_t batch;
  int n, pitch;
  T *diagonal, *beside;  // [batch][n]
  T* tau;                // [batch][n]: 0, and then those of the reflectors.
  uint64_t* largest;     // [batch]: the bits of the input's largest magnitude.
  int32_t* fault;

  __host__ __device__ int64_t stride() const { return int64_t{n + 1} * pitch; }

  __host__ __device__ Reduction part(int64_t first, int64_t count) const {
    const int64_t skipped = first * n;
    return {
        a + first * stride(), count,           n,    pitch, diagonal + skipped, beside + skipped,
        tau + skipped,        largest + first, fault};
  }
};

// Copies the matrices in, scaled to a Frobenius norm below 1. One that is not finite becomes zeros.
template <class T>
void beginReduction(const Context& context, const EighJob<T>& job, const Reduction<T>& reduction);

// Scales job.values back, and copies `vectors`, [batch][order][order], out with their signs.
template <class T>
void finishVectors(const Context& context, const EighJob<T>& job, const Reduction<T>& reduction,
                   const T* vectors, int order);

constexpr int kPanel = 32;

// The bytes that a member needs for reducePanel. The first 3 * kPanel rows of its pitch are V, W
// and V again, of which the rest of the matrix must then lose transpose(V) W + transpose(W) V.
template <class T>
size_t panelBytes(const Reduction<T>& reduction, int blocks);

// Takes kPanel steps from `first`, reading the matrices from global memory at each. `arrivals` is
// a zero for each member, kArrivalsApart words apart.
constexpr int kArrivalsApart = 32;
template <class T>
void reducePanel(const Context& context, const Reduction<T>& reduction, const StreamedStage& stage,
                 int first, std::byte* scratch, unsigned* arrivals);

// Takes the steps from `first` until `end`, which may be n, with each matrix in the registers and
// the shared memory of side² blocks.
constexpr int kMostSide = 11;
void reduceOnChip(const Context& context, const Reduction<float>& reduction, int side, int first,
                  int end);
void reduceOnChip(const Context& context, const Reduction<double>& reduction, int side, int first,
                  int end);

}  // namespace batchlin::cuda::eigen
