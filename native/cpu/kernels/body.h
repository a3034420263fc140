// Every kernel, compiled for the `Isa<T>` of the file that includes this one. An Isa gives:
//
//   Vector                   the register type
//   Bits                     the same as unsigned integers
//   kRows, kVectors          the tile of sums that fits in the registers; kRows divides the lanes
//   kSquare                  the side of the interleaved kernel's tile
//   splat, sqrt              as named
//   subtractProduct(c, a, b) c - a b, fused where the processor can
//   loadFirst, storeFirst    the first `count` lanes, touching no other memory; the rest load as 0
//   stream, fence            an aligned store that may bypass the cache; a wait for all such
//
// and for float32:
//
//   Integers, loadBytes      as many int32 as lanes; that many bytes, converted to them
//   lookUp                   for each lane, the one of 16 floats that its integer names
//   loadHalves, splatHalf    a vector of float16, converted; one, converted into every lane
//
// and for float64:
//
//   multiplyWords            the whole products of each lane's low 32 bits with a word
//   fromLowFloats            the low half of a vector of float32, converted
#pragma once

#include "native/cpu/kernels/fold.h"
#include "native/cpu/kernels/interleaved.h"
#include "native/cpu/kernels/map.h"
#include "native/cpu/kernels/normal.h"
#include "native/cpu/kernels/panel.h"
#include "native/cpu/kernels/product_dots.h"
#include "native/cpu/kernels/product_interleaved.h"
#include "native/cpu/kernels/product_panels.h"
#include "native/cpu/kernels/product_rows.h"
#include "native/cpu/kernels/product_store.h"
#include "native/cpu/kernels/rotate.h"
#include "native/cpu/kernels/solve_interleaved.h"
#include "native/cpu/kernels/solve_strip.h"

template <class T>
constexpr Kernels<T> kKernels{kLanes<T>,
                              factorInterleaved<T>,
                              factorDiagonal<T>,
                              solveBlock<T>,
                              updateBlock<T>,
                              addPanels<T>,
                              addDots<T>,
                              addRows<T>,
                              storePatch<T>,
                              multiplyInterleaved<T>,
                              Isa<T>::kVectors* kLanes<T>,
                              solveStrip<T>,
                              solveInterleaved<T>,
                              rotateStrip<T>,
                              mapDense<T>,
                              transposeBlock<T>,
                              foldColumns<T>,
                              foldRows<T>};

constexpr KernelSet kKernelSet{kKernels<float>, kKernels<double>, drawNormals};
