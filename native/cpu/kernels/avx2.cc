// The kernels on AVX2 with FMA and F16C: 16 registers of 32 bytes.
#include <array>

#include "native/core/block_decoders.h"
#include "native/cpu/kernels/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,f16c")
#endif

namespace batchlin::cpu {
namespace {

template <class T>
struct Isa;

template <>
struct Isa<float> {
  typedef float Vector __attribute__((vector_size(32)));
  typedef uint32_t Bits __attribute__((vector_size(32)));
  static constexpr int kRows = 4, kVectors = 3, kSquare = 3;

  static __m256i first(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
  static Vector splat(float value) { return _mm256_set1_ps(value); }
  static Vector subtractProduct(Vector c, Vector a, Vector b) { return _mm256_fnmadd_ps(a, b, c); }
  static Vector sqrt(Vector value) { return _mm256_sqrt_ps(value); }
  static Vector loadFirst(const float* from, int count) {
    return _mm256_maskload_ps(from, first(count));
  }
  static void stream(float* to, Vector value) { _mm256_stream_ps(to, value); }
  static void fence() { _mm_sfence(); }
  static void storeFirst(float* to, Vector value, int count) {
    _mm256_maskstore_ps(to, first(count), value);
  }

  typedef int32_t Integers __attribute__((vector_size(32)));
  static Integers loadBytes(const uint8_t* from) {
    return Integers(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
  }
  static Vector lookUp(const float* table, Integers indices) {
    const __m256 low = _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), __m256i(indices));
    const __m256 high = _mm256_permutevar8x32_ps(_mm256_loadu_ps(table + 8), __m256i(indices));
    return _mm256_blendv_ps(low, high, __m256(_mm256_slli_epi32(__m256i(indices), 28)));
  }
  static Vector loadHalves(const uint16_t* from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  }
  static Vector splatHalf(uint16_t half) { return _mm256_cvtph_ps(_mm_set1_epi16(half)); }
};

template <>
struct Isa<double> {
  typedef double Vector __attribute__((vector_size(32)));
  typedef uint64_t Bits __attribute__((vector_size(32)));
  static constexpr int kRows = 4, kVectors = 3, kSquare = 3;

  static __m256i first(int count) {
    return _mm256_cmpgt_epi64(_mm256_set1_epi64x(count), _mm256_setr_epi64x(0, 1, 2, 3));
  }
  static Vector splat(double value) { return _mm256_set1_pd(value); }
  static Vector subtractProduct(Vector c, Vector a, Vector b) { return _mm256_fnmadd_pd(a, b, c); }
  static Vector sqrt(Vector value) { return _mm256_sqrt_pd(value); }
  static Vector loadFirst(const double* from, int count) {
    return _mm256_maskload_pd(from, first(count));
  }
  static void stream(double* to, Vector value) { _mm256_stream_pd(to, value); }
  static void fence() { _mm_sfence(); }
  static void storeFirst(double* to, Vector value, int count) {
    _mm256_maskstore_pd(to, first(count), value);
  }

  static Bits multiplyWords(Bits words, uint32_t word) {
    return Bits(_mm256_mul_epu32(__m256i(words), _mm256_set1_epi64x(word)));
  }
  static Vector fromLowFloats(Isa<float>::Vector floats) {
    return _mm256_cvtps_pd(_mm256_castps256_ps128(floats));
  }
};

#include "native/cpu/kernels/body.h"

}  // namespace

constinit const KernelSet kAvx2Kernels = kKernelSet;

}  // namespace batchlin::cpu

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
