// The kernels on the compiler's generic 16-byte vectors: SSE2, NEON or plain scalars.
#include "native/cpu/kernels/kernels.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace batchlin::cpu {
namespace {

template <class T>
struct Isa {
  typedef T Vector __attribute__((vector_size(16)));
  using Lane = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  typedef Lane Bits __attribute__((vector_size(16)));
  static constexpr int kCount = 16 / sizeof(T);
  static constexpr int kRows = kCount, kVectors = 8 / kCount, kSquare = 3;

  static Vector splat(T value) { return value - Vector{}; }
  static Vector subtractProduct(Vector c, Vector a, Vector b) { return c - a * b; }
  static Vector sqrt(Vector value) {
#ifdef __x86_64__
    if constexpr (std::is_same_v<T, float>) return _mm_sqrt_ps(value);
    if constexpr (std::is_same_v<T, double>) return _mm_sqrt_pd(value);
#endif
    for (int i = 0; i < kCount; ++i) value[i] = std::sqrt(value[i]);
    return value;
  }
  static Vector loadFirst(const T* from, int count) {
    Vector value{};
    for (int i = 0; i < kCount; ++i) value[i] = i < count ? from[i] : 0;
    return value;
  }
  static void stream(T* to, Vector value) { *reinterpret_cast<Vector*>(to) = value; }
  static void fence() {}
  static void storeFirst(T* to, Vector value, int count) {
    for (int i = 0; i < kCount; ++i) {
      if (i < count) to[i] = value[i];
    }
  }

  typedef int32_t Integers __attribute__((vector_size(16)));
  static Integers loadBytes(const uint8_t* from) {
#ifdef __x86_64__
    const __m128i zero = _mm_setzero_si128();
    const __m128i bytes = _mm_cvtsi32_si128(from[0] | from[1] << 8 | from[2] << 16 | from[3] << 24);
    return Integers(_mm_unpacklo_epi16(_mm_unpacklo_epi8(bytes, zero), zero));
#else
    return Integers{from[0], from[1], from[2], from[3]};
#endif
  }
  static Vector loadHalves(const uint16_t* from) {
    Vector value;
    for (int i = 0; i < kCount; ++i) value[i] = fromHalf(from[i]);
    return value;
  }
  static Vector splatHalf(uint16_t half) { return splat(fromHalf(half)); }

  static Bits multiplyWords(Bits words, uint32_t word) {
#ifdef __x86_64__
    return Bits(_mm_mul_epu32(__m128i(words), _mm_set1_epi64x(word)));
#else
    return (words & Lane{0xffffffff}) * Lane{word};
#endif
  }
  template <class Floats>
  static Vector fromLowFloats(Floats floats) {
    return Vector{floats[0], floats[1]};
  }
};

#include "native/cpu/kernels/body.h"

}  // namespace

constinit const KernelSet kPortableKernels = kKernelSet;

}  // namespace batchlin::cpu
