// LU's SIMD kernels, in a table for each instruction set. They are built as kernels/kernels.h says,
// from body.h and the width of a vector.
#pragma once

#include "native/core/determinant.h"
#include "native/cpu/kernels/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace batchlin::cpu {

constexpr int kLargestInterleavedLu = 32;

// A row-major block with at least as many rows as columns. `from` may be `to`.
template <class T>
struct LuPanel {
  const T* from;
  T* to;
  int64_t rows, pitch;
  int columns;
  T scale;          // Of what is read.
  int32_t* pivots;  // Receives the row that each in turn was exchanged with.
};

// The columns of a panel's scratch. An odd number of cache lines spreads them over the cache's
// sets.
constexpr int64_t panelColumnPitch(int64_t rows) {
  return (ceilDiv(rows, kMostLanes) | 1) * kMostLanes;
}

template <class T>
struct LuKernels {
  // Any goal, for `count` members from `first`. Scratch: 2 n² + n + 2 kMostLanes vectors.
  void (*factorInterleaved)(const LuParams& params, int64_t first, int64_t count, T* scratch);
  // Gives the first pivot that fails, from 1, or 0. Scratch: a column for each of the panel's,
  // rounded up to a multiple of kMostLanes.
  int (*factorPanel)(const LuPanel<T>& panel, T* scratch);
};

struct LuKernelSet {
  LuKernels<float> float32;
  LuKernels<double> float64;
};

extern const LuKernelSet kPortableLuKernels;
#ifdef __x86_64__
extern const LuKernelSet kAvx2LuKernels;
extern const LuKernelSet kAvx512LuKernels;
#endif

// Those of the same instruction set.
template <class T>
const LuKernels<T>& luKernelsFor([[maybe_unused]] const KernelSet& others) {
  const LuKernelSet* set = &kPortableLuKernels;
#ifdef __x86_64__
  if (&others == &kAvx2Kernels) set = &kAvx2LuKernels;
  if (&others == &kAvx512Kernels) set = &kAvx512LuKernels;
#endif
  if constexpr (std::is_same_v<T, float>) {
    return set->float32;
  } else {
    return set->float64;
  }
}

}  // namespace batchlin::cpu
