// Least squares and the pseudo-inverse, for one matrix at a time.
//
// A QR of the matrix or of its transpose, whichever is the taller, leaves a square triangle: the
// core. If its rank is full, substitution solves it. Only otherwise does it get an SVD.
#pragma once

#include "native/cpu/spectra/decomposer.h"

namespace batchlin::cpu::spectra {

// The least-squares solver of an upper triangle R, or of its transpose.
template <class T>
class Core {
 public:
  Core(Context& context, int64_t order, bool transposed);

  // R is `triangle` times `unit`. Says whether any iteration has converged.
  bool factor(MatrixBatch<const T> triangle, PowerOfTwo<T> unit, double rcond, double ridge,
              const Watch& watch);
  // `y` times 2^exponent solves for the k columns of `c`. Both are dense, and `c` is spoilt. Any
  // thread may call this.
  void solve(T* c, int64_t k, T* y, const Watch& watch) const;

  int32_t rank = 0;
  int exponent = 0;

 private:
  enum class Method { Substitution, Stacked, Spectral };

  void substitute(const T* triangle, bool transposed, const T* c, int64_t k, T* y,
                  const Watch& watch) const;
  std::optional<bool> hasFullRank(double rcond, const Watch& watch);
  void stack(double root, const Watch& watch);
  bool decompose(double rcond, double root, const Watch& watch);

  Context& context_;
  const int64_t order_;
  const bool transposed_;
  Method method_ = Method::Substitution;
  // R; then the matrices that a method multiplies by first and last; and singular values.
  const Workspace<T> r_, first_, last_, s_;
  std::optional<Decomposer<T>> withoutVectors_, withVectors_;
};

struct FitShape {
  int64_t m, n, k;
  double rcond, ridge;
  QrPlan qr;
  bool inverts = false;       // Only invert() is called.
  bool sharesMatrix = false;  // One factor() serves many solve().
};

template <class T>
class Fitter {
 public:
  Fitter(Context& context, const FitShape& shape);

  // Says whether any iteration has converged. Unless the matrix is shared, `b` is that of solve().
  bool factor(const T* a, const T* b, const Watch& watch);
  // -1 for NaN or Inf.
  int32_t rank() const { return finite_ ? core_.rank : -1; }
  // Any thread may call this for a shared matrix.
  void solve(const T* b, T* x, const Watch& watch) const;
  void invert(T* x, const Watch& watch) const;

 private:
  // The columns of b, each divided by its unit. One with NaN or Inf has none, and is zeros.
  struct Sides {
    Sides(Context& context, int64_t m, int64_t k);
    void load(const T* b);

    Context& context;
    const int64_t m, k;
    const Workspace<T> scaled;
    std::vector<std::optional<PowerOfTwo<T>>> units;
  };

  Context& context_;
  const FitShape shape_;
  const int64_t long_, short_;
  // The pseudo-inverse is always that of the wide one of A and its transpose.
  const bool wide_;
  const int64_t extra_;  // The columns of b that are reflected beside A. Without them Q is formed.
  const Workspace<T> q_, r_;
  Sides sides_;
  Core<T> core_;
  bool finite_ = true;
};

}  // namespace batchlin::cpu::spectra
