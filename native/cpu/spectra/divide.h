// Divide and conquer, for the eigenproblem of a tridiagonal matrix and the SVD of a bidiagonal one.
//
// Both halve the matrix down to single elements, and join two halves by a secular equation, with
// Gu and Eisenstat's weights. Values are float64 in either type. Vectors are rows, in no order.
// For values alone, only the two ends of each vector are kept, and the work is O(n²).
//
// A bidiagonal part has one more column than rows, and so one more right vector, of value 0, which
// is its last. In the whole matrix that column is zeros.
#pragma once

#include "native/cpu/spectra/work.h"

namespace batchlin::cpu::spectra {

enum class Banded { Tridiagonal, Bidiagonal };

template <class T>
class Divider {
 public:
  Divider(Context& context, Banded kind, int64_t n, bool vectors);

  // The input: the diagonal, and the n - 1 beside it. They are of moderate size.
  double* diagonal() const { return numbers_[kValues]; }
  double* beside() const { return numbers_[kBeside]; }

  // Says whether it has converged. The values then replace the diagonal.
  bool solve(const Watch& watch);
  // The index of the value that is this many from the least.
  int64_t sorted(int64_t rank) const { return indices_[kOrder][rank]; }

  // The eigenvectors are the right ones.
  const Sheet<T> right, left;

 private:
  // Vectors `first` to `end`, in the same columns. The second half starts at `middle`.
  struct Node {
    int64_t first, middle, end;
    int64_t size() const { return end - first; }
  };
  class Merge;

  // A node uses its own stretch of each of these rows.
  enum {
    kValues,
    kBeside,
    kZ,
    kPoles,
    kWeights,
    kOrigins,
    kShifts,
    kGrouped,
    kNumerators,
    kNumbers
  };
  enum { kOrder, kKept, kPlaced, kHalves, kIndices };

  void start();
  void solveWhole(int64_t first, int64_t end, const Watch& watch);
  void merge(int64_t first, int64_t end, const Watch& watch);

  Context& context_;
  const SpectralKernels<T>& kernels_;
  const bool bidiagonal_, vectors_;
  const int64_t n_, size_;
  const Sheet<double> numbers_;
  const Sheet<int64_t> indices_;
  const Sheet<T> gathered_, mixing_;
  std::atomic<bool> converged_ = true;
};

}  // namespace batchlin::cpu::spectra
