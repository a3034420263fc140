// Every kernel, compiled for the `Isa<T>` of the file that includes this one. An Isa gives:
//
//   Vector                   the register type
//   kRows, kVectors          the tile of sums that fits in the registers; kRows divides the lanes
//   kSquare                  the side of the interleaved kernel's tile
//   splat, sqrt              as named
//   subtractProduct(c, a, b) c - a b, fused where the processor can
//   loadFirst, storeFirst    the first `count` lanes, touching no other memory; the rest load as 0
//   stream, fence            an aligned store that may bypass the cache; a wait for all such
#pragma once

#include "native/cpu/kernels/interleaved.h"
#include "native/cpu/kernels/panel.h"

template <class T>
constexpr Kernels<T> kKernels{kLanes<T>, factorInterleaved<T>, factorDiagonal<T>, solveBlock<T>,
                              updateBlock<T>};
