// The kernels of eigh, svd, lstsq and pinv on AVX-512F.
#include "native/cpu/spectra/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx2,fma")
#endif

namespace batchlin::cpu::spectra {
namespace {

constexpr int kVectorBytes = 64;

inline __m512 squareRoot(__m512 x) { return _mm512_maskz_sqrt_ps(0xffff, x); }
inline __m512d squareRoot(__m512d x) { return _mm512_maskz_sqrt_pd(0xff, x); }
inline uint32_t negativeLanes(__m512 x) { return _mm512_cmplt_epi32_mask(__m512i(x), __m512i{}); }
inline uint32_t negativeLanes(__m512d x) { return _mm512_cmplt_epi64_mask(__m512i(x), __m512i{}); }

#include "native/cpu/spectra/simd/body.h"

}  // namespace

constinit const SpectralKernelSet kAvx512Spectra = kSpectra;

}  // namespace batchlin::cpu::spectra

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
