// A small matrix in the registers of part of a warp: its factorisation, and a solve by the factor.
#pragma once

#include "cuda/cholesky/numerics.cuh"
#include "cuda/cholesky/warp_staging.cuh"

namespace batchlin::cuda {

// NaN for a pivot that is not a positive normal number. After scaling, a subnormal one is far below
// its row's rounding error.
__device__ __forceinline__ Root<float> rootOfNormal(float d) {
  return refineRoot(d, roughInverseRoot(d));
}
__device__ __forceinline__ Root<double> rootOfNormal(double d) { return rootOf(d); }

// Scales up the tiny rows of a staged matrix: see Limits in numerics.cuh.
template <class Size>
class RowScaling {
  using T = typename Size::Element;

 public:
  __device__ explicit RowScaling(const Staged<T>& m) : m_(m) {
    bool tiny = false;
#pragma unroll
    for (int slot = 0; slot < Size::kRows; ++slot) {
      tiny |= scaleOf(min(Size::rowOf(slot), m.n - 1)) != 1;
    }
    needed_ = Size::kOrder > 1 && __any_sync(kAllLanes, tiny);
    if (!needed_) return;
    forRows([&](int slot, int row) {
      if (scaleOf(row) != 1) scaled_ |= 1 << slot;
#pragma unroll 1
      for (int j = 0; j < row; ++j) at(row, j) *= scaleOf(row) * scaleOf(j);
    });
    forRows([&](int, int row) { at(row, row) *= scaleOf(row) * scaleOf(row); });
  }

  // What this lane's row was multiplied by.
  __device__ T scale(int slot) const { return scaled_ >> slot & 1 ? Limits<T>::kTinyScale : 1; }

  __device__ void undo() const {
    if (!needed_) return;
    forRows([&](int slot, int row) {
#pragma unroll 1
      for (int j = 0; (scaled_ >> slot & 1) && j <= row; ++j)
        at(row, j) *= 1 / Limits<T>::kTinyScale;
    });
  }

 private:
  __device__ T& at(int i, int j) const { return m_.template row<Size>(i)[j * m_.columnStep]; }
  __device__ T scaleOf(int row) const { return isTiny(at(row, row)) ? Limits<T>::kTinyScale : 1; }

  template <class Visit>
  __device__ void forRows(Visit visit) const {
#pragma unroll 1
    for (int slot = 0; Size::rowOf(slot) < m_.n; ++slot) visit(slot, Size::rowOf(slot));
    __syncwarp();
  }

  const Staged<T>& m_;
  bool needed_;
  int scaled_ = 0;  // A bit for each slot.
};

// A lane's rows of one matrix. Entries above the diagonal or past n hold anything: they only ever
// flow into each other.
template <class Size>
class Rows {
  using T = typename Size::Element;
  static constexpr int kWord = Size::kWord, kLanes = Size::kLanes;
  // Columns reach the other lanes by shuffles within a panel, and as words beyond it.
  static constexpr int kPanel = kLanes >= 8 ? kWord : Size::kOrder;
  static_assert(kPanel == Size::kOrder || (Size::kPads && Size::kRounds == 1));

  struct alignas(16) Word {
    T v[kWord];
  };

 public:
  __device__ explicit Rows(const Staged<T>& m) {
    const T* from[Size::kRows];
#pragma unroll
    for (int slot = 0; slot < Size::kRows; ++slot)
      from[slot] = m.template row<Size>(min(rowOf(slot), m.n - 1));
    if (Size::kPads && m.byWords) {
#pragma unroll
      for (int j = 0; j < Size::kOrder; j += kWord) {
#pragma unroll
        for (int slot = j / kLanes; slot < Size::kRows; ++slot) {
          const Word word = *reinterpret_cast<const Word*>(from[slot] + j);
#pragma unroll
          for (int i = 0; i < kWord; ++i) a_[slot][j + i] = word.v[i];
        }
      }
    } else {
#pragma unroll
      for (int j = 0; j < Size::kOrder; ++j) {
        const int at = min(j, m.n - 1) * m.columnStep;
#pragma unroll
        for (int slot = j / kLanes; slot < Size::kRows; ++slot) a_[slot][j] = from[slot][at];
      }
    }
  }

  // Right-looking. Returns LAPACK's info. It overwrites the warp's staged matrices at `shared`.
  __device__ int factor(int n, T* shared) {
    // One word more than a matrix needs keeps the warp's matrices in different banks.
    Word* const words = reinterpret_cast<Word*>(shared) + laneId() / kLanes * (Size::kOrder + 1);
    const int good = factorFrom<0>(words, 0);
    return good < n ? good + 1 : 0;
  }

  // Turns this lane's rows of b into those of x, where L transpose(L) x = b.
  __device__ void solve(T (&x)[Size::kRows], int n) const {
#pragma unroll
    for (int k = 0; k < Size::kOrder; ++k) {
      if (k >= n) break;
      if (owns(k)) x[k / kLanes] *= reciprocals_[k / kLanes];
      const T y = fromOwner(x[k / kLanes], k);
#pragma unroll
      for (int slot = k / kLanes; slot < Size::kRows; ++slot) {
        if (rowOf(slot) > k) x[slot] = fma(-a_[slot][k], y, x[slot]);
      }
    }
#pragma unroll
    for (int k = Size::kOrder - 1; k >= 0; --k) {
      if (k >= n) continue;
      T sum = 0;
#pragma unroll
      for (int slot = Size::kRows - 1; slot >= k / kLanes; --slot) {
        if (rowOf(slot) > k && rowOf(slot) < n) sum = fma(a_[slot][k], x[slot], sum);
      }
#pragma unroll
      for (int apart = 1; apart < kLanes; apart *= 2) sum += __shfl_xor_sync(kAllLanes, sum, apart);
      if (owns(k)) x[k / kLanes] = (x[k / kLanes] - sum) * reciprocals_[k / kLanes];
    }
  }

  __device__ void store(const Staged<T>& m) const {
    const auto value = [&](int slot, int j) {
      return j <= slot * kLanes || (j < Size::columnsOf(slot) && j <= rowOf(slot)) ? a_[slot][j]
                                                                                   : 0;
    };
    T* to[Size::kRows];
#pragma unroll
    for (int slot = 0; slot < Size::kRows; ++slot) to[slot] = m.template row<Size>(rowOf(slot));
    if (Size::kPads && m.byWords) {
#pragma unroll
      for (int j = 0; j < Size::kOrder; j += kWord) {
#pragma unroll
        for (int slot = 0; slot < Size::kRows; ++slot) {
          Word word;
#pragma unroll
          for (int i = 0; i < kWord; ++i) word.v[i] = value(slot, j + i);
          const bool kept = !Size::kFolds || (j < Size::columnsOf(slot) && j <= rowOf(slot));
          if (kept && rowOf(slot) < m.n) *reinterpret_cast<Word*>(to[slot] + j) = word;
        }
      }
    } else {
      // From the right, so that columns past the edge land on the last one before it does.
#pragma unroll
      for (int j = Size::kOrder - 1; j >= 0; --j) {
        const int at = min(j, m.n - 1) * m.columnStep;
#pragma unroll
        for (int slot = 0; slot < Size::kRows; ++slot) {
          if (rowOf(slot) < m.n) to[slot][at] = value(slot, j);
        }
      }
    }
  }

 private:
  // Returns how many pivots are good. A loop of this size would not be unrolled.
  template <int First>
  __device__ __forceinline__ int factorFrom(Word* words, int good) {
#pragma unroll
    for (int k = First; k < First + kPanel; ++k) {
      if (eliminate(k, First + kPanel)) good = k + 1;
    }
    if constexpr (First + kPanel < Size::kOrder) {
      updateRest(First, words);
      good = factorFrom<First + kPanel>(words, good);
    }
    return good;
  }

  // Finishes column k and updates those before `end`. A bad pivot makes NaN of its own root and of
  // all later ones, and then this returns false.
  __device__ __forceinline__ bool eliminate(int k, int end) {
    const T pivot = fromOwner(a_[k / kLanes][k], k);
    // Order 1 is never scaled, so its pivot may be subnormal.
    const Root<T> root = Size::kOrder == 1 ? rootOf(pivot) : rootOfNormal(pivot);
#pragma unroll
    for (int slot = k / kLanes; slot < Size::kRows; ++slot) a_[slot][k] *= root.inverse;
    if (owns(k)) a_[k / kLanes][k] = root.value, reciprocals_[k / kLanes] = root.inverse;
#pragma unroll
    for (int j = k + 1; j < end; ++j) subtract(j, k, fromOwner(a_[j / kLanes][k], j));
    return root.value == root.value;
  }

  // By the panel from column `first`, of which each row is one word.
  __device__ __forceinline__ void updateRest(int first, Word* words) {
    __syncwarp();
#pragma unroll
    for (int slot = (first + kWord) / kLanes; slot < Size::kRows; ++slot) {
      Word word;
#pragma unroll
      for (int i = 0; i < kWord; ++i) word.v[i] = a_[slot][first + i];
      if ((slot + 1) * kLanes <= Size::kOrder || rowOf(slot) < Size::kOrder)
        words[rowOf(slot)] = word;
    }
    __syncwarp();
#pragma unroll
    for (int j = first + kWord; j < Size::kOrder; ++j) {
      const Word word = words[j];
#pragma unroll
      for (int i = 0; i < kWord; ++i) subtract(j, first + i, word.v[i]);
    }
  }

  // Column j loses l times column k.
  __device__ __forceinline__ void subtract(int j, int k, T l) {
#pragma unroll
    for (int slot = j / kLanes; slot < Size::kRows; ++slot) {
      a_[slot][j] = fma(-a_[slot][k], l, a_[slot][j]);
    }
  }

  __device__ static int rowOf(int slot) { return Size::rowOf(slot); }
  __device__ static bool owns(int row) { return rowOf(row / kLanes) == row; }

  __device__ static T fromOwner(T own, int row) {
    return kLanes == 1 ? own : __shfl_sync(kAllLanes, own, row % kLanes, kLanes);
  }

  T a_[Size::kRows][ceilDiv(Size::kOrder, kWord) * kWord];
  T reciprocals_[Size::kRows] = {};  // Of the diagonal.
};

}  // namespace batchlin::cuda
