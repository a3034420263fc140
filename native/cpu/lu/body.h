// LU's kernels for vectors of kVectorBytes. See kernels.h.
#pragma once

template <class T, int Bytes = kVectorBytes>
struct Isa {
  typedef T Vector __attribute__((vector_size(Bytes)));
  using Lane = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  typedef Lane Bits __attribute__((vector_size(Bytes)));

#ifdef __x86_64__
  // These move 32-bit words, which serves both types.
  static int wordsOf(int count) { return count * static_cast<int>(sizeof(T) / 4); }
  static auto firstWords(int count) {
    if constexpr (Bytes == 64) return static_cast<__mmask16>((1u << wordsOf(count)) - 1);
    if constexpr (Bytes == 32) {
      return _mm256_cmpgt_epi32(_mm256_set1_epi32(wordsOf(count)),
                                _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    }
  }
#endif

  static Vector loadFirst(const T* from, int count) {
#ifdef __x86_64__
    const auto* const words = reinterpret_cast<const float*>(from);
    if constexpr (Bytes == 64) return Vector(_mm512_maskz_loadu_ps(firstWords(count), words));
    if constexpr (Bytes == 32) return Vector(_mm256_maskload_ps(words, firstWords(count)));
#endif
    Vector value{};
    for (int i = 0; i < count && i < Bytes / static_cast<int>(sizeof(T)); ++i) value[i] = from[i];
    return value;
  }

  static void storeFirst(T* to, Vector value, int count) {
#ifdef __x86_64__
    auto* const words = reinterpret_cast<float*>(to);
    if constexpr (Bytes == 64)
      return _mm512_mask_storeu_ps(words, firstWords(count), __m512(value));
    if constexpr (Bytes == 32) return _mm256_maskstore_ps(words, firstWords(count), __m256(value));
#endif
    for (int i = 0; i < count && i < Bytes / static_cast<int>(sizeof(T)); ++i) to[i] = value[i];
  }
};

#include "native/cpu/kernels/vector.h"

template <class T>
BATCHLIN_INLINE Vector<T> splat(T value) {
  return value - Vector<T>{};
}

// As integers these order as the magnitudes do, with NaN above all.
template <class T>
BATCHLIN_INLINE Bits<T> magnitudeBits(Vector<T> x) {
  return Bits<T>(x) & std::numeric_limits<typename Isa<T>::Lane>::max();
}

// Both kernels divide by this, where a reciprocal would be quicker, so that equal rows cancel
// exactly. Under a zero pivot there are only zeros.
template <class T>
BATCHLIN_INLINE Vector<T> divisorOf(Vector<T> pivot) {
  return pivot == 0 ? splat<T>(1) : pivot;
}

// From `rows` rows of `columns` elements, at most a vector of each, to a vector for each column.
// What is missing becomes zeros.
template <class T>
BATCHLIN_INLINE void loadTransposed(const T* from, int64_t pitch, int rows, int columns, T scale,
                                    T* to, int64_t toPitch) {
  Vector<T> tile[kLanes<T>];
  BATCHLIN_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) {
    tile[i] = i < rows ? load(from + i * pitch, columns) : Vector<T>{};
  }
  transpose(tile);
  BATCHLIN_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) store(to + i * toPitch, tile[i] * scale);
}

template <class T>
BATCHLIN_INLINE void storeTransposed(const T* from, int64_t fromPitch, int rows, int columns, T* to,
                                     int64_t pitch) {
  Vector<T> tile[kLanes<T>];
  BATCHLIN_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) tile[i] = load(from + i * fromPitch);
  transpose(tile);
  BATCHLIN_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) {
    if (i < rows) store(to + i * pitch, tile[i], columns);
  }
}

#include "native/cpu/lu/interleaved.h"
#include "native/cpu/lu/panel.h"

constexpr LuKernelSet kLuKernelSet{{factorInterleaved<float>, factorPanel<float>},
                                   {factorInterleaved<double>, factorPanel<double>}};
