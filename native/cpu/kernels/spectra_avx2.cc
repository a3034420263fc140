// The kernels of eigh, svd, lstsq and pinv on AVX2 with FMA.
#include "native/cpu/spectra/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif

namespace batchlin::cpu::spectra {
namespace {

constexpr int kVectorBytes = 32;

inline __m256 squareRoot(__m256 x) { return _mm256_sqrt_ps(x); }
inline __m256d squareRoot(__m256d x) { return _mm256_sqrt_pd(x); }
inline uint32_t negativeLanes(__m256 x) { return _mm256_movemask_ps(x); }
inline uint32_t negativeLanes(__m256d x) { return _mm256_movemask_pd(x); }

#include "native/cpu/spectra/simd/body.h"

}  // namespace

constinit const SpectralKernelSet kAvx2Spectra = kSpectra;

}  // namespace batchlin::cpu::spectra

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
