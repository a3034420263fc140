// One tile of the sums of consecutive groups, or of one piece of a group. See runtime/widest.h.
#pragma once

#include <algorithm>
#include <cstring>

#include "native/core/segments.h"
#include "native/cpu/runtime/widest.h"

namespace batchlin::cpu::segments {

// The side of a tile. A result of one column has tiles of kSide² rows.
constexpr int kSide = 128;
// A tile's sums, and a run of each operand.
constexpr int kScratch = kSide * kSide + 2 * kSegmentRun * kSide;

template <class T>
struct RowRun {
  const int32_t* offsets;  // Of `groups` groups.
  int64_t groups;
  T* out;  // The first one's result.
  int64_t top, left;
  int rows, columns;  // Of the tile.
  T ridge;            // 0 for a group's later pieces.
};

template <class T>
const T* rowAt(const SegmentParams& p, int64_t position) {
  return static_cast<const T*>(p.x) +
         (p.indices ? p.rowOf(p.indices[position]) : position) * p.width;
}

template <class T>
T factorAt(const void* factors, int64_t position) {
  return factors ? static_cast<const T*>(factors)[position] : T{1};
}

// For a result of one column, which is a weighted sum of rows.
template <class T>
struct SumKernel {
  template <int Bytes>
  static void addRun(const SegmentParams& p, const RowRun<T>& s, int64_t first, int count,
                     T* sums) {
    using L = Lanes<T, Bytes>;
    const T* rows[kSegmentRun];
    T factors[kSegmentRun];
    for (int r = 0; r < count; ++r) {
      rows[r] = rowAt<T>(p, first + r) + s.top;
      factors[r] = factorAt<T>(p.weights, first + r) * factorAt<T>(p.other, first + r);
    }
    int i = 0;
    for (; i + L::kCount <= s.rows; i += L::kCount) {
      typename L::Vector run = {};
      for (int r = 0; r < count; ++r) run += L::at(rows[r] + i) * factors[r];
      L::at(sums + i) += run;
    }
    for (; i < s.rows; ++i) {
      T run = 0;
      for (int r = 0; r < count; ++r) run += rows[r][i] * factors[r];
      sums[i] += run;
    }
  }

  template <int Bytes>
  static void run(const SegmentParams& p, const RowRun<T>& s, T* scratch) {
    for (int64_t g = 0; g < s.groups; ++g) {
      T* const out = s.out + g * p.width + s.top;
      const int64_t begin = s.offsets[g], end = s.offsets[g + 1];
      std::fill_n(out, s.rows, T{0});
      for (int64_t chain = begin; chain < end; chain += kSegmentChain) {
        T* const sums = chain == begin ? out : scratch;
        if (sums != out) std::fill_n(sums, s.rows, T{0});
        for (int64_t at = chain; at < std::min(chain + kSegmentChain, end); at += kSegmentRun) {
          addRun<Bytes>(p, s, at, std::min<int64_t>(kSegmentRun, end - at), sums);
        }
        if (sums == out) continue;
        for (int i = 0; i < s.rows; ++i) out[i] += sums[i];
      }
    }
  }
};

template <class T, int Bytes>
class GramTile {
  using L = Lanes<T, Bytes>;
  // A patch of sums stays in registers over a run.
  static constexpr int kPatchRows = 4;

 public:
  GramTile(const SegmentParams& p, const RowRun<T>& s, T* scratch)
      : p_(p),
        s_(s),
        diagonal_(p.square && s.top == s.left),
        height_(ceilDiv(s.rows, kPatchRows) * kPatchRows),
        pitch_(ceilDiv(s.columns, L::kCount) * L::kCount),
        sums_(scratch),
        lefts_(scratch + kSide * kSide),
        rights_(lefts_ + kSegmentRun * kSide) {
    std::fill_n(lefts_, 2 * kSegmentRun * kSide, T{0});
  }

  void sum(int64_t begin, int64_t end, T* out) {
    int64_t chain = begin;
    do {
      std::fill_n(sums_, height_ * pitch_, T{0});
      for (int64_t at = chain; at < std::min(chain + kSegmentChain, end); at += kSegmentRun) {
        const int count = std::min<int64_t>(kSegmentRun, end - at);
        pack(at, count);
        addRun(count);
      }
      store(out, chain > begin);
    } while ((chain += kSegmentChain) < end);
    if (p_.square) mirror(out);
    if (!diagonal_ || s_.ridge == 0) return;
    for (int64_t i = s_.top; i < s_.top + s_.rows; ++i) out[i * (p_.width + 1)] += s_.ridge;
  }

 private:
  static void copyScaled(T* to, const T* from, int count, T factor) {
    int i = 0;
    for (; i + L::kCount <= count; i += L::kCount) L::at(to + i) = L::at(from + i) * factor;
    for (; i < count; ++i) to[i] = from[i] * factor;
  }

  void pack(int64_t first, int count) {
    for (int r = 0; r < count; ++r) {
      const T* const x = rowAt<T>(p_, first + r);
      const T* const y =
          p_.square ? x : static_cast<const T*>(p_.other) + (first + r) * p_.otherWidth;
      copyScaled(lefts_ + r * kSide, x + s_.top, s_.rows, factorAt<T>(p_.weights, first + r));
      copyScaled(rights_ + r * kSide, y + s_.left, s_.columns, 1);
    }
  }

  template <int Vectors>
  void addPatch(int i, int j, int count) {
    typename L::Vector patch[kPatchRows * Vectors] = {};
    for (int r = 0; r < count; ++r) {
#pragma GCC unroll 8
      for (int at = 0; at < kPatchRows * Vectors; ++at) {
        patch[at] += L::at(rights_ + r * kSide + j + at % Vectors * L::kCount) *
                     lefts_[r * kSide + i + at / Vectors];
      }
    }
#pragma GCC unroll 8
    for (int at = 0; at < kPatchRows * Vectors; ++at) {
      L::at(sums_ + (i + at / Vectors) * pitch_ + j + at % Vectors * L::kCount) += patch[at];
    }
  }

  void addRun(int count) {
    for (int i = 0; i < height_; i += kPatchRows) {
      const int columns = diagonal_ ? std::min(i + kPatchRows, s_.columns) : s_.columns;
      int j = 0;
      for (; j + L::kCount < columns; j += 2 * L::kCount) addPatch<2>(i, j, count);
      if (j < columns) addPatch<1>(i, j, count);
    }
  }

  // Above the diagonal of a square it stores what mirror() replaces.
  void store(T* out, bool adds) const {
    for (int i = 0; i < s_.rows; ++i) {
      T* const to = out + (s_.top + i) * p_.otherWidth + s_.left;
      const T* const from = sums_ + i * pitch_;
      if (adds) {
        for (int j = 0; j < s_.columns; ++j) to[j] += from[j];
      } else {
        copyScaled(to, from, s_.columns, 1);
      }
    }
  }

  void mirror(T* out) const {
    for (int64_t j = s_.left; j < s_.left + s_.columns; ++j) {
      for (int64_t i = std::max(s_.top, j + 1); i < s_.top + s_.rows; ++i) {
        out[j * p_.width + i] = out[i * p_.width + j];
      }
    }
  }

  const SegmentParams& p_;
  const RowRun<T>& s_;
  const bool diagonal_;
  const int height_, pitch_;
  T *const sums_, *const lefts_, *const rights_;
};

template <class T>
struct GramKernel {
  template <int Bytes>
  static void run(const SegmentParams& p, const RowRun<T>& s, T* scratch) {
    GramTile<T, Bytes> tile(p, s, scratch);
    for (int64_t g = 0; g < s.groups; ++g) {
      tile.sum(s.offsets[g], s.offsets[g + 1], s.out + g * p.width * p.otherWidth);
    }
  }
};

}  // namespace batchlin::cpu::segments
