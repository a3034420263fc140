// The kernels on the compiler's generic 16-byte vectors: SSE2, NEON or plain scalars.
#include <array>

#include "native/core/block_decoders.h"
#include "native/cpu/kernels/kernels.h"
#include "native/cpu/kernels/narrow.h"

namespace batchlin::cpu {
namespace {

template <class T>
struct Isa {
  typedef T Vector __attribute__((vector_size(16)));
  using Lane = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  typedef Lane Bits __attribute__((vector_size(16)));
  static constexpr int kCount = 16 / sizeof(T);
  static constexpr int kRows = kCount, kVectors = (kIsNeon ? 16 : 8) / kCount;
  static constexpr int kSquare = kIsNeon ? 4 : 3;

  static Vector splat(T value) { return value - Vector{}; }
  static Vector subtractProduct(Vector c, Vector a, Vector b) {
#ifdef __aarch64__
    if constexpr (kCount == 4)
      return Vector(vfmsq_f32(float32x4_t(c), float32x4_t(a), float32x4_t(b)));
    if constexpr (kCount == 2)
      return Vector(vfmsq_f64(float64x2_t(c), float64x2_t(a), float64x2_t(b)));
#else
    return c - a * b;
#endif
  }
  static Vector sqrt(Vector value) { return narrowRoot(value); }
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
    [[maybe_unused]] const uint32_t word = from[0] | from[1] << 8 | from[2] << 16 | from[3] << 24;
#if defined(__x86_64__)
    const __m128i zero = _mm_setzero_si128();
    return Integers(_mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_cvtsi32_si128(word), zero), zero));
#elif defined(__aarch64__)
    return Integers(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(word)))));
#else
    return Integers{from[0], from[1], from[2], from[3]};
#endif
  }
  static Vector lookUp(const float* table, Integers indices) {
    return Vector{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
  }
#ifdef __aarch64__
  static Vector widened(uint16x4_t halves) {
    return Vector(vcvt_f32_f16(vreinterpret_f16_u16(halves)));
  }
  static Vector loadHalves(const uint16_t* from) { return widened(vld1_u16(from)); }
  static Vector splatHalf(uint16_t half) { return widened(vdup_n_u16(half)); }
#else
  static Vector loadHalves(const uint16_t* from) {
    Vector value;
    for (int i = 0; i < kCount; ++i) value[i] = fromHalf(from[i]);
    return value;
  }
  static Vector splatHalf(uint16_t half) { return splat(fromHalf(half)); }
#endif

  static Bits multiplyWords(Bits words, uint32_t word) {
#if defined(__x86_64__)
    return Bits(_mm_mul_epu32(__m128i(words), _mm_set1_epi64x(word)));
#elif defined(__aarch64__)
    return Bits(vmull_n_u32(vmovn_u64(uint64x2_t(words)), word));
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
