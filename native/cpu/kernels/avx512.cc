// The kernels on AVX-512F: 32 registers of 64 bytes.
#include <array>

#include "native/core/block_decoders.h"
#include "native/cpu/kernels/kernels.h"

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

template <class T>
struct Isa;

template <>
struct Isa<float> {
  typedef float Vector __attribute__((vector_size(64)));
  typedef uint32_t Bits __attribute__((vector_size(64)));
  static constexpr int kRows = 8, kVectors = 3, kSquare = 4;

  static __mmask16 first(int count) { return (1u << count) - 1; }
  static Vector splat(float value) { return _mm512_set1_ps(value); }
  static Vector subtractProduct(Vector c, Vector a, Vector b) { return _mm512_fnmadd_ps(a, b, c); }
  static Vector sqrt(Vector value) { return _mm512_maskz_sqrt_ps(first(16), value); }
  static Vector loadFirst(const float* from, int count) {
    return _mm512_maskz_loadu_ps(first(count), from);
  }
  static void stream(float* to, Vector value) { _mm512_stream_ps(to, value); }
  static void fence() { _mm_sfence(); }
  static void storeFirst(float* to, Vector value, int count) {
    _mm512_mask_storeu_ps(to, first(count), value);
  }

  typedef int32_t Integers __attribute__((vector_size(64)));
  static Integers loadBytes(const uint8_t* from) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    return Integers(_mm512_maskz_cvtepu8_epi32(first(16), bytes));
  }
  static Vector lookUp(const float* table, Integers indices) {
    return _mm512_maskz_permutexvar_ps(first(16), __m512i(indices), _mm512_loadu_ps(table));
  }
  static Vector loadHalves(const uint16_t* from) {
    return _mm512_maskz_cvtph_ps(first(16),
                                 _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
  }
  static Vector splatHalf(uint16_t half) {
    return _mm512_maskz_cvtph_ps(first(16), _mm256_set1_epi16(half));
  }
};

template <>
struct Isa<double> {
  typedef double Vector __attribute__((vector_size(64)));
  typedef uint64_t Bits __attribute__((vector_size(64)));
  static constexpr int kRows = 8, kVectors = 3, kSquare = 4;

  static __mmask8 first(int count) { return (1u << count) - 1; }
  static Vector splat(double value) { return _mm512_set1_pd(value); }
  static Vector subtractProduct(Vector c, Vector a, Vector b) { return _mm512_fnmadd_pd(a, b, c); }
  static Vector sqrt(Vector value) { return _mm512_maskz_sqrt_pd(first(8), value); }
  static Vector loadFirst(const double* from, int count) {
    return _mm512_maskz_loadu_pd(first(count), from);
  }
  static void stream(double* to, Vector value) { _mm512_stream_pd(to, value); }
  static void fence() { _mm_sfence(); }
  static void storeFirst(double* to, Vector value, int count) {
    _mm512_mask_storeu_pd(to, first(count), value);
  }

  static Bits multiplyWords(Bits words, uint32_t word) {
    return Bits(_mm512_maskz_mul_epu32(first(8), __m512i(words), _mm512_set1_epi64(word)));
  }
  static Vector fromLowFloats(Isa<float>::Vector floats) {
    return _mm512_maskz_cvtps_pd(
        first(8), __m256(_mm512_maskz_extractf64x4_pd(first(4), __m512d(floats), 0)));
  }
};

#include "native/cpu/kernels/body.h"

}  // namespace

constinit const KernelSet kAvx512Kernels = kKernelSet;

}  // namespace batchlin::cpu

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
