// The kernels of QR on AVX2 with FMA.
#include "native/cpu/qr/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif

namespace batchlin::cpu {
namespace {

constexpr int kVectorBytes = 32, kTileRows = 4, kStripVectors = 3;

__m256 rootOf(__m256 x) { return _mm256_sqrt_ps(x); }
__m256d rootOf(__m256d x) { return _mm256_sqrt_pd(x); }

#include "native/cpu/qr/body.h"

}  // namespace

constinit const QrKernelSet kAvx2QrKernels = kQrKernelSet;

}  // namespace batchlin::cpu

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
