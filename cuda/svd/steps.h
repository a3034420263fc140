// The kernels of the SVD of matrices too large for shared memory. `keys` holds a Magnitude
// (numbers.cuh) for each member.
#pragma once

#include "cuda/common/geometry.h"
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
// finite becomes zeros, as does what is between the lines of `to`.
template <class T>
void copyNormalised(const Context& context, const Unscaled<T>& from, MatrixBatch<T> to, int* keys);

// Scales s back, makes the signs those of the contract, and puts NaN where the key says so.
template <class T>
void finishResults(const Context& context, const Matrices<T>& p, const int* keys);

// A length that fills whole words of sixteen bytes.
template <class T>
int64_t inWords(int64_t length) {
  return ceilDiv(length, 16 / sizeof(T)) * (16 / sizeof(T));
}

// The reflectors' tails replace the entries that they have cleared, as in LAPACK. Side 0 reflects
// columns and side 1 rows, so their heads are the diagonal and the one above it.
template <class T>
struct Reduction {
  T* a;  // [batch][order][pitch]: columns of whole words, which end in zeros.
  int64_t batch, pitch;
  int rows, order;
  T *heads, *taus;  // [side][batch][order], zero at the start.
  const int* keys;

  MatrixBatch<T> matrices() const { return {a, 1, pitch, order * pitch}; }

  __device__ void record(int side, int64_t member, int line, T head, T tau) const {
    const int64_t at = (side * batch + member) * order + line;
    heads[at] = head, taus[at] = tau;
  }
};

// `planned` is as for blockProduct.
template <class T>
void reduceToBidiagonal(const Context& context, const Reduction<T>& p, const DividedPlan& plan,
                        int64_t planned, const Watch& watch);

// The rows and columns from `first` on, which is the start of a word.
template <class T>
void reduceOnChip(const Context& context, const Reduction<T>& p, int first, int threads);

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
  // [U, V][batch][padded / size][size][size]. Null for values alone, and at the root.
  T* vectors;
  int32_t* fault;

  __host__ __device__ int64_t slots() const { return batch * padded; }
};

template <class T>
void solveLeaves(const Context& context, const Level<T>& leaves, const ChipPlan& plan);

// Turns the values and the edges of the children into those of `level`. If there are `weights`,
// [U, V][node][child][size][size / 2], each row combines a child's vectors into half of a new one.
//
// The root alone is given `s`, [batch][order]. Its values go there falling, as do its weights'
// rows.
template <class T>
void mergeNodes(const Context& context, const Level<T>& level, int termsPerLane, T* weights, T* s);

// Of dense matrices.
template <class T>
void setIdentity(const Context& context, int64_t batch, int64_t rows, int64_t columns, T* x);

// Copies rows x columns entries of each member.
template <class T>
void copyMatrices(const Context& context, int64_t batch, int64_t rows, int64_t columns,
                  MatrixBatch<const T> from, MatrixBatch<T> to);

}  // namespace batchlin::cuda::singular
