// Writes to host memory that go past the cache where they can, which spares reading each line
// before it is written. Neighbouring writes combine, so a line may be shared between two calls.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace batchlin::cuda::streaming {

#ifdef __x86_64__

inline size_t bytesToAlign(const std::byte* to, size_t bytes) {
  return std::min(-reinterpret_cast<uintptr_t>(to) % sizeof(__m128i), bytes);
}

inline void zero(std::byte* to, size_t bytes) {
  size_t at = bytesToAlign(to, bytes);
  if (at > 0) std::memset(to, 0, at);
  for (; at + sizeof(__m128i) <= bytes; at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at), __m128i{});
  }
  if (at < bytes) std::memset(to + at, 0, bytes - at);
}

// `ahead` is how far on the caller will soon be reading.
inline void copy(std::byte* to, const std::byte* from, size_t bytes, size_t ahead) {
  constexpr size_t kLine = 64;
  const auto move = [&](size_t at) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
  };
  size_t at = bytesToAlign(to, bytes);
  if (at > 0) std::memcpy(to, from, at);
  for (; at + kLine <= bytes; at += kLine) {
    __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(from + at) + ahead), 0,
                       2);
    for (size_t part = 0; part < kLine; part += sizeof(__m128i)) move(at + part);
  }
  for (; at + sizeof(__m128i) <= bytes; at += sizeof(__m128i)) move(at);
  if (at < bytes) std::memcpy(to + at, from + at, bytes - at);
}

// Such writes are not ordered with later ones.
inline void finish() { _mm_sfence(); }

#else

inline void zero(std::byte* to, size_t bytes) { std::memset(to, 0, bytes); }
inline void copy(std::byte* to, const std::byte* from, size_t bytes, size_t) {
  std::memcpy(to, from, bytes);
}
inline void finish() {}

#endif

}  // namespace batchlin::cuda::streaming
