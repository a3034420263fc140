// The vectors of 16 bytes that every processor has: SSE2, NEON, or else plain scalars.
#pragma once

#include <cmath>
#include <cstddef>

#if defined(__x86_64__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace batchlin::cpu {

// NEON's 32 registers hold larger tiles of sums than SSE2's 16.
#ifdef __aarch64__
constexpr bool kIsNeon = true;
#else
constexpr bool kIsNeon = false;
#endif

// The square root of each lane. The compiler would take them one at a time, for errno's sake.
template <class V>
V narrowRoot(V x) {
  [[maybe_unused]] constexpr bool kIsSingle = sizeof x[0] == 4;
#if defined(__x86_64__)
  if constexpr (kIsSingle) return _mm_sqrt_ps(x);
  if constexpr (!kIsSingle) return _mm_sqrt_pd(x);
#elif defined(__aarch64__)
  if constexpr (kIsSingle) return V(vsqrtq_f32(float32x4_t(x)));
  if constexpr (!kIsSingle) return V(vsqrtq_f64(float64x2_t(x)));
#else
  for (size_t i = 0; i < sizeof x / sizeof x[0]; ++i) x[i] = std::sqrt(x[i]);
  return x;
#endif
}

}  // namespace batchlin::cpu
