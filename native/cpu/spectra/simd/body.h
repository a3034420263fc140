// Every kernel of kernels.h. The file that includes this one gives:
//
//   kVectorBytes    the size of a register
//   squareRoot      of each lane
//   negativeLanes   a bit for each lane whose sign is set
#pragma once

#include "native/cpu/spectra/simd/eigh_lanes.h"
#include "native/cpu/spectra/simd/fit_lanes.h"
#include "native/cpu/spectra/simd/rows.h"
#include "native/cpu/spectra/simd/secular.h"
#include "native/cpu/spectra/simd/svd_lanes.h"

template <class T>
constexpr SpectralKernels<T> kSpectraOf{eighLanes<T>, svdLanes<T>,   fitLanes<T>,      largest<T>,
                                        dots<T>,      combine<T>,    multiplyStrip<T>, findRoots,
                                        mendWeights,  formVectors<T>};

constexpr SpectralKernelSet kSpectra{kSpectraOf<float>, kSpectraOf<double>};
