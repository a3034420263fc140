// The kernels of QR, compiled for the instruction set of the file that includes this one. It gives:
//
//   kVectorBytes                 the size of a register
//   kTileRows, kStripVectors     the tile of sums that fits in the registers
//   rootOf                       the square roots of a vector of either type
#pragma once

template <class T>
struct Isa {
  typedef T Vector __attribute__((vector_size(kVectorBytes)));
  using Lane = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  typedef Lane Bits __attribute__((vector_size(kVectorBytes)));
  static constexpr int kRows = kTileRows, kVectors = kStripVectors;

  static Vector sqrt(Vector x) { return rootOf(x); }
};

#include "native/cpu/qr/interleaved_kernel.h"
#include "native/cpu/qr/strip_kernels.h"

static_assert(kWidth<float> <= kWidestStrip && kWidth<double> % kTileRows == 0 &&
              kStripRowStep % kTileRows == 0);

template <class T>
constexpr QrKernels<T> kQrKernels{kLanes<T>,   kWidth<T>,       scaleStrip<T>,       factorStrip<T>,
                                  fillGram<T>, reflectStrip<T>, factorInterleaved<T>};

constexpr QrKernelSet kQrKernelSet{kQrKernels<float>, kQrKernels<double>};
