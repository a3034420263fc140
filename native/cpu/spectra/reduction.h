// Householder's reductions to tridiagonal and to bidiagonal form, by panels.
//
// Within a panel the reflectors' updates are only recorded, and each step makes one pass over the
// rest of the matrix. After it, one product applies them all.
#pragma once

#include "native/cpu/spectra/work.h"

namespace batchlin::cpu::spectra {

// Threads share a pass by at most this many parts, each of which has a sum of its own.
constexpr int64_t kMostParts = 32;

inline int64_t partsFor(int64_t elements) {
  constexpr int64_t kElementsPerPart = 1 << 15;
  return std::clamp<int64_t>(elements / kElementsPerPart, 1, kMostParts);
}

// A wider panel makes better products, and longer corrections in each step.
constexpr int64_t kWidestPanel = 32;

inline int64_t panelFor(int64_t remaining) {
  constexpr int64_t kWideFrom = 1500;
  return remaining < kWideFrom ? kBlock : kWidestPanel;
}

template <class T>
struct Reflection {
  T beta, tau;
  T factor;  // What the tail was multiplied by.
};

// Turns x, from `head` on, into the reflector that clears it past there: 0 before, and 1 at `head`.
// The elements of the matrix are about 1 at most.
template <class T>
Reflection<T> makeReflector(const SpectralKernels<T>& kernels, T* x, int64_t length, int64_t head) {
  // A tail this short is far below rounding, and products with it could underflow.
  constexpr T kLeastSquares = sizeof(T) == 4 ? 0x1p-80 : 0x1p-800;
  const T alpha = x[head];
  std::fill_n(x, head + 1, T{0});
  T squares;
  kernels.dots({x, 0, 1, length}, x, &squares);
  Reflection<T> result{alpha, 0, 0};
  if (squares > kLeastSquares) {
    const T beta = -std::copysign(std::sqrt(alpha * alpha + squares), alpha);
    result = {beta, (beta - alpha) / beta, 1 / (alpha - beta)};
  }
  for (int64_t i = 0; i < length; ++i) x[i] *= result.factor;
  x[head] = 1;
  return result;
}

// Adds rows 1 to parts - 1 to row 0.
template <class T>
void addParts(const SpectralKernels<T>& kernels, T* sums, int64_t pitch, int64_t parts,
              int64_t length) {
  T ones[kMostParts];
  std::fill_n(ones, parts, T{1});
  kernels.combine({sums + pitch, pitch, parts - 1, length}, ones, sums);
}

// A = Q T transpose(Q), for a symmetric A of order n.
template <class T>
class Tridiagonal {
 public:
  Tridiagonal(Context& context, int64_t n);

  // `d` gets T's diagonal, and `e` the n - 1 beside it.
  void reduce(double* d, double* e, const Watch& watch);
  // Multiplies each of n rows by Q, as a column.
  void transform(MatrixBatch<T> rows, const Watch& watch) const;

  // The input: the upper triangle with whole diagonal blocks, and zeros up to whole blocks both
  // ways. Row j comes to hold reflector j.
  const Sheet<T> a;

 private:
  void step(int64_t j, int64_t pending, double* d, double* e);
  void update(int64_t from, int64_t pending);

  Context& context_;
  const SpectralKernels<T>& kernels_;
  const int64_t n_, padded_;
  // A is to lose transpose(pairs) times swapped. The rows are v, w, v, w, ... and w, v, w, v, ...
  const Sheet<T> pairs_, swapped_, sums_, tau_;
};

// A = Q B transpose(P), for A of m × n with m >= n. B is upper bidiagonal.
template <class T>
class Bidiagonal {
 public:
  Bidiagonal(Context& context, int64_t m, int64_t n, bool keepsP);

  // `d` gets B's diagonal, and `e` the n - 1 above it.
  void reduce(double* d, double* e, const Watch& watch);
  // Multiply each row, as a column, by Q or by P.
  void transformLeft(MatrixBatch<T> rows, int64_t count, const Watch& watch) const;
  void transformRight(MatrixBatch<T> rows, const Watch& watch) const;

  // The input: a row for each column of A, with zeros up to a whole block. Row j comes to hold
  // reflector j of Q.
  const Sheet<T> columns;

 private:
  void clearColumn(int64_t j, int64_t pending, double* d);
  void sweep(int64_t j, int64_t pending);
  void clearRow(int64_t j, int64_t pending, double* e);

  Context& context_;
  const SpectralKernels<T>& kernels_;
  const int64_t m_, n_;
  // `columns` is to lose transpose(across) times down. The rows are y, v, ... and u, x, ...
  const Sheet<T> across_, down_, sums_, taus_, reflectorsOfP_;
};

}  // namespace batchlin::cpu::spectra
