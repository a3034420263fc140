// Loads, stores and the register transpose, over any Isa. Part of body.h.
#pragma once

// Arrays of vectors stay in registers only if every loop over them is unrolled and inlined.
#define BATCHLIN_INLINE [[gnu::always_inline]] inline
#define BATCHLIN_UNROLL _Pragma("GCC unroll 16")

template <class T>
using Vector = typename Isa<T>::Vector;

template <class T>
using Bits = typename Isa<T>::Bits;

template <class T>
constexpr int kLanes = sizeof(Vector<T>) / sizeof(T);

template <class T>
BATCHLIN_INLINE Vector<T> load(const T* from) {
  typedef Vector<T> Unaligned __attribute__((aligned(sizeof(T))));
  return *reinterpret_cast<const Unaligned*>(from);
}

template <class T>
BATCHLIN_INLINE void store(T* to, Vector<T> value) {
  typedef Vector<T> Unaligned __attribute__((aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(to) = value;
}

// These two take `count` lanes, or all if there are no more.
template <class T>
BATCHLIN_INLINE Vector<T> load(const T* from, int count) {
  return count >= kLanes<T> ? load(from) : Isa<T>::loadFirst(from, count);
}

template <class T>
BATCHLIN_INLINE void store(T* to, Vector<T> value, int count) {
  count >= kLanes<T> ? store(to, value) : Isa<T>::storeFirst(to, value, count);
}

// How far a loop over consecutive elements asks for memory ahead of itself.
constexpr int kAheadBytes = 4096;

BATCHLIN_INLINE void prefetchAhead(const void* from) {
  __builtin_prefetch(static_cast<const std::byte*>(from) + kAheadBytes, 0, kIntoLevel2);
}

template <class T>
BATCHLIN_INLINE Vector<T> laneNumbers() {
  static constexpr T kNumbers[kMostLanes] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kNumbers);
}

// Lanes of a, followed by those of b.
template <int... Picks, class V>
BATCHLIN_INLINE V pickLanes(V a, V b) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, Picks...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Picks...});
#endif
}

// Alternates the elements of a and b from the low or high half of every Group lanes.
template <int Group, int Half, class V, int... I>
BATCHLIN_INLINE V zip(V a, V b, std::integer_sequence<int, I...>) {
  return pickLanes<(I / Group * Group + Half * Group / 2 + I % Group / 2 +
                    I % 2 * sizeof...(I))...>(a, b);
}

// Alternates the even or odd runs of Run lanes of a and b.
template <int Run, int Odd, class V, int... I>
BATCHLIN_INLINE V weave(V a, V b, std::integer_sequence<int, I...>) {
  return pickLanes<((I & ~Run) + Odd * Run + (I & Run ? sizeof...(I) : 0))...>(a, b);
}

template <class T, int Run = 1>
BATCHLIN_INLINE T sumOfLanes(Vector<T> x) {
  if constexpr (Run == kLanes<T>) {
    return x[0];
  } else {
    constexpr std::make_integer_sequence<int, kLanes<T>> lanes;
    return sumOfLanes<T, 2 * Run>(x + weave<Run, 1>(x, x, lanes));
  }
}

template <int Run, class V, int N>
BATCHLIN_INLINE void transposeRuns(V (&rows)[N]) {
  if constexpr (Run < N) {
    constexpr std::make_integer_sequence<int, N> lanes;
    BATCHLIN_UNROLL
    for (int i = 0; i < N; ++i) {
      if (i & Run) continue;
      const V a = rows[i], b = rows[i | Run];
      rows[i] = weave<Run, 0>(a, b, lanes);
      rows[i | Run] = weave<Run, 1>(a, b, lanes);
    }
    transposeRuns<2 * Run>(rows);
  }
}

// Transposes the small squares within each 16 bytes, then moves whole squares: every step is a
// single shuffle instruction on x86 and Arm.
template <class V, int N>
BATCHLIN_INLINE void transpose(V (&rows)[N]) {
  constexpr int kGroup = 16 * N / sizeof(V);
  constexpr std::make_integer_sequence<int, N> lanes;
  BATCHLIN_UNROLL
  for (int round = 1; round < kGroup; round *= 2) {
    V zipped[N];
    BATCHLIN_UNROLL
    for (int i = 0; i < N; i += 2) {
      const int source = i / kGroup * kGroup + i % kGroup / 2;
      zipped[i] = zip<kGroup, 0>(rows[source], rows[source + kGroup / 2], lanes);
      zipped[i + 1] = zip<kGroup, 1>(rows[source], rows[source + kGroup / 2], lanes);
    }
    BATCHLIN_UNROLL
    for (int i = 0; i < N; ++i) rows[i] = zipped[i];
  }
  transposeRuns<kGroup>(rows);
}
