// The SIMD kernels of eigh, svd, lstsq and pinv: one table for each instruction set.
//
// native/cpu/kernels/spectra_*.cc compile simd/body.h as the other kernels are compiled, so all
// that it needs from elsewhere is included here.
#pragma once

#include "native/cpu/kernels/kernels.h"

namespace batchlin::cpu::spectra {

// The most elements of any one matrix on the interleaved route.
constexpr int kLargestSpectralLanes = 4096;

// The kernels on rows take whole blocks of this many elements.
constexpr int kBlock = kMostLanes;

// A group of matrices, one in each lane. Every array is [element][lane], and row-major.
template <class T>
struct LaneEigh {
  int n;
  bool upper;
  const T* a;
  T *values, *vectors;  // The second may be null.
  T* scratch;           // 2 n (n + 1) vectors.
};

template <class T>
struct LaneSvd {
  int m, n;
  bool full;
  const T* a;
  T *u, *s, *vt;  // The first and the last may be null.
  T* scratch;     // m n + 2 r² + 3 r vectors for r = min(m, n), and as many as `u` or `vt` has.
};

template <class T>
struct LaneFit {
  int m, n, k;
  double rcond, ridge;
  const T *a, *b;  // Without `b`, the result is the pseudo-inverse, and k is min(m, n).
  T* x;
  T* scratch;  // (max(m, n) + 2 min(m, n) + 2) (min(m, n) + k + 1) vectors.
};

// Consecutive rows of a larger array.
template <class T>
struct Rows {
  const T* data;
  int64_t pitch, count, length;
};

// 1 + the sum of z[i]² / (p[i] - x) = 0, where p[i] is poles[i], or its square. Root j lies above
// p[j], and is p[i] + shifts[j] for the nearer pole i. Arrays may be read kBlock past their end.
struct Secular {
  int64_t count;
  bool squared;
  double tolerance;          // Of the equation, against the sum of its terms' magnitudes.
  const double* poles;       // Rising strictly, and of moderate size.
  const double* z;           // None is 0.
  double *origins, *shifts;  // origins[j] is that nearer one of `poles`.
};

// The vectors of a secular equation: entry i of vector j is numerators[i] / (p[i] - root j),
// normalised. The poles may be in any order.
template <class T>
struct SecularVectors {
  const double *poles, *numerators;
  int64_t minusOne;  // This entry is -1 instead, if there is such a one.
  T* entries;        // [i][j]
  int64_t pitch;
};

template <class T>
struct SpectralKernels {
  // These two say whether every lane has converged.
  bool (*eighLanes)(const LaneEigh<T>& group);
  bool (*svdLanes)(const LaneSvd<T>& group);
  // Gives a bit for each lane that it has solved, whose matrix then has full rank.
  uint32_t (*fitLanes)(const LaneFit<T>& group);

  // The largest magnitude, which is not finite if any is not.
  T (*largest)(const T* x, int64_t count);
  // out[r] = rows[r] . x
  void (*dots)(const Rows<T>& rows, const T* x, T* out);
  // y += the sum of weights[r] rows[r]
  void (*combine)(const Rows<T>& rows, const T* weights, T* y);
  // y += A x, for the terms of kBlock rows of a symmetric A and of their mirror image. All three
  // start at the rows' diagonal block, which is stored whole.
  void (*multiplyStrip)(const Rows<T>& strip, const T* x, T* y);

  // These three do the part from `first` to `end`. The first says whether those roots were found.
  bool (*findRoots)(const Secular& equation, int64_t first, int64_t end);
  // The z for which the roots are exact, which makes the vectors orthogonal.
  void (*mendWeights)(const Secular& equation, int64_t first, int64_t end, double* z);
  void (*formVectors)(const Secular& equation, int64_t first, int64_t end,
                      const SecularVectors<T>& vectors);
};

struct SpectralKernelSet {
  SpectralKernels<float> float32;
  SpectralKernels<double> float64;
};

extern const SpectralKernelSet kPortableSpectra;
#ifdef __x86_64__
extern const SpectralKernelSet kAvx2Spectra;
extern const SpectralKernelSet kAvx512Spectra;
#endif

}  // namespace batchlin::cpu::spectra
