// A stretch of an operand is copied to shared memory as it lies, by the 16-byte words that cover
// it: as one run where its lines follow each other. Lanes then pick their fragments out element by
// element, or by whole words where float16 lines start on them.
#pragma once

#include <algorithm>
#include <climits>

#include "cuda/matmul/portion.cuh"
#include "cuda/product/copy_word.cuh"

namespace batchlin::cuda {

// How some lines of an operand lie in shared memory.
template <class T>
struct Stretch {
  static constexpr int kWord = 16 / sizeof(T);

  Stretch() = default;
  // There are at most `lines` lines of `length` elements, which lie `apart`.
  Stretch(int lines, int length, int64_t apart, bool alongRows) : apart(apart) {
    const bool aligned = apart % kWord == 0;
    // A word that covers one line's end must not be the one that covers the next one's start.
    const int covering = ceilDiv(length + kWord - 1, kWord);
    words = Divisor(covering);
    joined = true, pitch = length;
    // Whole words are read from eight lines at once, in either orientation.
    const bool ofEight = alongRows || (sizeof(T) == 2 && aligned);
    // Copying line by line costs about as much as a conflict, and more where lines are short.
    int least = lines == 1 ? 0 : apart == length ? conflictsOf(length, ofEight) : INT_MAX;
    const int penalty = covering < (aligned ? 4 : 8) ? 3 : 1;
    for (int more = 0; more < 4 && least > 1 + penalty; ++more) {
      const int padded = (covering + more) * kWord + static_cast<int>(apart & (kWord - 1));
      const int cost = conflictsOf(padded, ofEight) + penalty;
      if (cost < least) least = cost, joined = false, pitch = padded;
    }
    elements = (ceilDiv(lines * pitch, kWord) + 1) * kWord;
  }

  // How far into a word an address lies.
  __device__ static int shiftOf(const T* address) {
    return reinterpret_cast<uintptr_t>(address) / sizeof(T) % kWord;
  }

  // `Threads` threads start the copies. The first element comes to `to + shiftOf(from)`.
  template <int Threads>
  __device__ void fetch(T* to, const T* from, int lines, int length, bool keptInL1) const {
    const int shift = shiftOf(from);
    const auto copy = [&](int at, const T* word, int left) {
      copyWord(to + at, word, sizeof(T) * min(left, kWord), keptInL1);
    };
    if (joined) {
      const int end = shift + (lines - 1) * pitch + length;
#pragma unroll 2
      for (int at = threadIdx.x * kWord; at < end; at += Threads * kWord) {
        copy(at, from - shift + at, end - at);
      }
      return;
    }
#pragma unroll 2
    for (int i = threadIdx.x; i < lines * words.value(); i += Threads) {
      const auto [line, word] = words.divide(i);
      const int start = shift + line * pitch;
      const int along = word * kWord - start % unsigned{kWord};
      if (along < length) copy(start + along, from + line * apart + along, length - along);
    }
  }

  int64_t apart;
  bool joined;
  int pitch, elements;
  Divisor words;  // Of a line, unless they are joined.

 private:
  // The passes that shared memory needs for the loads of one fragment.
  static int conflictsOf(int pitch, bool alongRows) {
    constexpr int kUnit = sizeof(T) == 2 ? 2 : 1, kBanks = sizeof(T) == 8 ? 16 : 32;
    int passes[kBanks] = {}, before = -1;
    for (int line = 0; line < (alongRows ? kBanks / 4 : 4); ++line) {
      for (int at = 0; at < (alongRows ? 4 : kBanks / 4); ++at) {
        const int unit = alongRows ? line * pitch / kUnit + at : line * pitch + at / kUnit;
        if (unit > before) ++passes[(before = unit) % kBanks];
      }
    }
    return std::ranges::max(passes);
  }
};

// A lane's way along its row of each group of eight. Rows past the last repeat it.
template <class T, int Groups>
class Picker {
 public:
  // Two terms, or two pairs in float16, as tensor cores take them.
  using Terms = std::conditional_t<sizeof(T) == 2, uint2, Pair<T>>;
  static constexpr int kStep = sizeof(T) == 2 ? 16 : 8;

  __device__ Picker(const T* first, int pitch, bool alongRows, int rows)
      : step_(alongRows ? 1 : pitch),
        rows_(rows),
        alongRows_(alongRows),
        grid_(sharedAddress(first) / sizeof(T) | pitch) {
    const int down = alongRows ? pitch : 1;
#pragma unroll
    for (int g = 0; g < Groups; ++g) {
      at_[g] = first + min(8 * g + mmaRow(), rows - 1) * down + own() * step_;
      if (g % 2 == 1 || !byWords()) continue;
      // The lane names a word of two groups.
      const int row = min(8 * g + laneId() / 16 * 8 + laneId() % 8, rows - 1);
      at_[g] = first + (alongRows ? row : row & -8) * down + ofWord() * step_;
    }
  }

  __device__ bool has(int group) const { return group == 0 || 8 * group < rows_; }

  // Of the next step. Unless it is Whole, only `terms` exist.
  template <bool Whole>
  __device__ void next(Terms (&picked)[Groups], int terms) {
    const auto forGroups = [&](auto pick) {
#pragma unroll
      for (int g = 0; g < Groups; ++g) {
        picked[g] = has(g) ? pick(at_[g]) : Terms{};
        at_[g] += kStep * step_;
      }
    };
    const auto exists = [&](int term) { return Whole || term < terms - own(); };
    if constexpr (sizeof(T) > 2) {
      forGroups([&](const T* at) {
        return Terms{exists(0) ? at[0] : 0, exists(4) ? at[4 * step_] : 0};
      });
    } else if (byWords()) {
      nextWords<Whole>(picked, terms);
    } else if (Whole && alongRows_ && grid_ % 2 == 0) {
      forGroups([](const T* at) {
        const auto* const pairs = reinterpret_cast<const uint32_t*>(at);
        return Terms{pairs[0], pairs[4]};
      });
    } else {
      forGroups([&](const T* at) {
        const auto one = [&](int term) -> uint32_t {
          return exists(term) ? reinterpret_cast<const uint16_t*>(at)[term * step_] : 0;
        };
        return Terms{one(0) | one(1) << 16, one(8) | one(9) << 16};
      });
    }
  }

 private:
  // The lane's first term.
  __device__ static int own() { return quadLane() * (sizeof(T) == 2 ? 2 : 1); }

  __device__ bool byWords() const { return sizeof(T) == 2 && grid_ % 8 == 0; }
  // The first term of the word that the lane names.
  __device__ int ofWord() const { return laneId() & (alongRows_ ? 8 : 15); }

  template <bool Whole>
  __device__ void nextWords(Terms (&picked)[Groups], int terms) {
    const auto kept = [&](uint32_t pair, int term) {
      const int left = terms - own() - term;
      return Whole || left > 1 ? pair : left > 0 ? pair & 0xffff : 0;
    };
    const int back = Whole || ofWord() < terms ? 0 : ofWord() * step_;
#pragma unroll
    for (int g = 0; g < Groups; g += 2) {
      const T* const word = at_[g] - back;
      const uint4 four = alongRows_ ? loadMatrices(word) : loadTransposedMatrices(word);
      picked[g] = {kept(four.x, 0), kept(four.y, 8)};
      if constexpr (Groups > 1) picked[g + 1] = {kept(four.z, 0), kept(four.w, 8)};
      at_[g] += kStep * step_;
    }
  }

  const T* at_[Groups];
  int step_, rows_;
  bool alongRows_;
  unsigned grid_;  // Lines start on multiples of its lowest bit, in elements.
};

// Adds the next 16 float16 terms. Unless they are Whole, only `terms` exist.
template <bool Whole, int Down, int Across>
__device__ __forceinline__ void addPicked(MmaTile<float> (&sums)[Down][Across],
                                          Picker<__half, 2 * Down>& left,
                                          Picker<__half, Across>& right, int terms) {
  uint2 a[2 * Down], b[Across];
  left.template next<Whole>(a, terms);
  right.template next<Whole>(b, terms);
#pragma unroll
  for (int i = 0; i < Down * Across; ++i) {
    const int r = i / Across, c = i % Across;
    mma16x8(sums[r][c].v, {a[2 * r].x, a[2 * r].y, a[2 * r + 1].x, a[2 * r + 1].y}, b[c].x, b[c].y);
  }
}

}  // namespace batchlin::cuda
