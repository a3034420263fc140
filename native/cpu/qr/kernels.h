// The SIMD kernels of QR: one table for each instruction set, made as in native/cpu/kernels.
//
// A strip is `width` adjacent columns, stored by rows, with zeros up to a multiple of kStripRowStep
// rows. Products run along its rows as they lie, so nothing is packed again.
#pragma once

#include <bit>

#include "native/core/qr_job.h"
#include "native/cpu/kernels/kernels.h"

namespace batchlin::cpu {

constexpr int kStripRowStep = 8;
constexpr int kWidestStrip = 32;
constexpr int kLargestInterleavedQr = 32;

// The reflectors of one strip, from the row of the first of them.
template <class T>
struct StripReflectors {
  T* v;  // With their zeros and ones.
  int64_t rows;
  int count;
  T* gram;  // [width][width]: transpose(v) v, of which only what is under the diagonal counts.
  T* tau;   // Never negative. The sign bit says that this row of R and column of Q are negated.
};

template <class T>
struct QrKernels {
  int lanes, width;
  // Scales each column by a power of two, and gives its inverse: NaN if the column is not finite.
  void (*scale)(T* strip, int64_t rows, T* back);
  // Turns columns into reflectors. Their `count` rows of R, not yet negated, go to `square`.
  void (*factor)(const StripReflectors<T>& panel, T* square);
  void (*fillGram)(const StripReflectors<T>& panel);
  // Applies them to the same rows of another strip. The first acts first if `transposed`.
  void (*reflect)(const StripReflectors<T>& panel, T* strip, bool transposed);
  // A dense job, with a member in each lane. Scratch: interleavedQrVectors() aligned vectors.
  void (*factorInterleaved)(const QrJob<T>& job, T* scratch);
};

template <class T>
int64_t interleavedQrVectors(const QrJob<T>& job) {
  return job.m * (job.n + job.rows()) + 2 * job.n;
}

struct QrKernelSet {
  QrKernels<float> float32;
  QrKernels<double> float64;
};

extern const QrKernelSet kPortableQrKernels;
#ifdef __x86_64__
extern const QrKernelSet kAvx2QrKernels;
extern const QrKernelSet kAvx512QrKernels;
#endif

// Those of the same instruction set.
template <class T>
const QrKernels<T>& qrKernelsBeside([[maybe_unused]] const KernelSet& others) {
  const QrKernelSet* set = &kPortableQrKernels;
#ifdef __x86_64__
  if (&others == &kAvx2Kernels) set = &kAvx2QrKernels;
  if (&others == &kAvx512Kernels) set = &kAvx512QrKernels;
#endif
  if constexpr (std::is_same_v<T, float>) {
    return set->float32;
  } else {
    return set->float64;
  }
}

}  // namespace batchlin::cpu
