// The kernels of QR on AVX-512.
#include "native/cpu/qr/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx2,fma")
#endif

namespace batchlin::cpu {
namespace {

constexpr int kVectorBytes = 64, kTileRows = 8, kStripVectors = 2;

__m512 rootOf(__m512 x) { return _mm512_maskz_sqrt_ps(0xffff, x); }
__m512d rootOf(__m512d x) { return _mm512_maskz_sqrt_pd(0xff, x); }

#include "native/cpu/qr/body.h"

}  // namespace

constinit const QrKernelSet kAvx512QrKernels = kQrKernelSet;

}  // namespace batchlin::cpu

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
