// The kernels of the SVD of matrices too large for shared memory. `keys` holds a Magnitude
// (numbers.cuh) for each member.
#pragma once

#include "cuda/svd/routes.h"

namespace batchlin::cuda::singular {

// Matrices whose rows are dense. If there are exponents, column j stands for itself times two to
// the power of exponents[member * exponentStride + j].
template <class T>
struct Unscaled {
  MatrixBatch<const T> a;
  int64_t batch, m, n;
  const int32_t* exponents = nullptr;
  int64_t exponentStride = 0;
};

// Sets the keys, and copies each matrix so that its largest entry is in [1, 2). One that is not
// finite becomes zeros, as does the end of each row of `to`, which has to.row entries.
template <class T>
void copyNormalised(const Context& context, const Unscaled<T>& from, MatrixBatch<T> to, int* keys);

// Scales s back, makes the signs those of the contract, and puts NaN where the key says so.
template <class T>
void finishResults(const Context& context, const Matrices<T>& p, const int* keys);

// A panel takes this many reflectors, from the left and the right in turn.
constexpr int kPanelDepth = 32;
// Lines of the matrix that is reduced are read in runs of this many entries.
constexpr int kRun = 4;

// One side's share of a reduction. Side 0 reflects the tall form's columns, and side 1 its rows.
template <class T>
struct ReductionSide {
  int64_t length, stride;  // Of the lines that it reflects, and from entry to entry.
  int64_t pitch;           // The length, in whole runs.
  T* pending;              // [batch][pitch]: the next line, with the panel so far applied.
  T* panel;         // [batch][length][kPanelDepth]: the matrix lacks side 0's times side 1's.
  T* sums;          // [batch][mostParts][kPanelDepth]: of `pending` times `panel`.
  T *heads, *taus;  // [batch][order]. The heads are the diagonal, and the one above it.
};

// The reflectors' tails replace the entries that they have cleared, as in LAPACK.
template <class T>
struct Reduction {
  static constexpr int kCounterPitch = 64;

  T* a;
  int64_t batch, memberStride;
  ReductionSide<T> sides[2];
  const int* keys;
  unsigned* counters;  // [batch][kCounterPitch], zero at the start.
};

// `planned` is as for blockProduct. Heads and taus are zero at the start.
template <class T>
void reduceToBidiagonal(const Context& context, const Reduction<T>& reduction,
                        const DividedPlan& plan, int64_t planned, const Watch& watch);

// One level of the tree that divides a bidiagonal. A node has `size` slots, each a singular value
// with a column of U and of V. Its last row belongs to its parent, so its last slot is V's null
// vector, unless the node reaches the bidiagonal's end. Slots past that end are the identity's.
template <class T>
struct Level {
  const T *d, *e;  // [batch][order]
  int64_t batch;
  int order, padded, size;
  T* values;        // [batch][padded], not negative, in no order.
  T *first, *last;  // [batch][padded]: the first and last row of each node's V.
  T* vectors;       // [U, V][batch][padded / size][size][size], or null for values alone.
  int32_t* fault;

  __host__ __device__ int64_t slots() const { return batch * padded; }
};

template <class T>
void solveLeaves(const Context& context, const Level<T>& leaves, const ChipPlan& plan);

// order[place] becomes the slot, within its node, whose value has that place as the values rise.
// With `merging`, the left child's null vector comes first.
template <class T>
void sortSlots(const Context& context, const Level<T>& level, bool merging, int termsPerLane,
               int* order);

// Turns the values and the edges of the children into those of `level`. If there are `weights`,
// [U, V][node][child][size][size / 2], each row combines a child's vectors into half of a new one.
template <class T>
void mergeNodes(const Context& context, const Level<T>& level, int termsPerLane, T* weights);

// Writes the root's triplets in falling order: s as it is scaled, and vectors within the identity.
template <class T>
void gatherTriplets(const Context& context, const Level<T>& root, const int* order,
                    const Matrices<T>& p);

// Copies rows x columns entries of each member.
template <class T>
void copyMatrices(const Context& context, int64_t batch, int64_t rows, int64_t columns,
                  MatrixBatch<const T> from, MatrixBatch<T> to);

}  // namespace batchlin::cuda::singular
