// A small matrix in the registers of part of a warp: its factorisation, and a solve by the factor.
#pragma once

#include "cuda/cholesky/numerics.cuh"
#include "cuda/cholesky/warp_staging.cuh"

namespace batchlin::cuda {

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
  __device__ T& at(int i, int j) const { return m_.data[i * m_.rowStep + j * m_.columnStep]; }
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

  struct alignas(16) Word {
    T v[kWord];
  };

 public:
  __device__ explicit Rows(const Staged<T>& m) {
#pragma unroll
    for (int slot = 0; slot < Size::kRows; ++slot) {
      const T* from = m.data + min(rowOf(slot), m.n - 1) * m.rowStep;
      T* const a = a_[slot];
      if (Size::kPads && m.byWords) {
#pragma unroll
        for (int j = 0; j < Size::columnsOf(slot); j += kWord) {
          const Word word = *reinterpret_cast<const Word*>(from + j);
#pragma unroll
          for (int i = 0; i < kWord; ++i) a[j + i] = word.v[i];
        }
      } else {
#pragma unroll
        for (int j = 0; j < Size::columnsOf(slot); ++j) a[j] = j < m.n ? from[j * m.columnStep] : 1;
      }
    }
  }

  // Right-looking. Returns LAPACK's info.
  __device__ int factor(int n) {
    int info = 0;
#pragma unroll
    for (int k = 0; k < Size::kOrder; ++k) {
      const T pivot = fromOwner(a_[k / kLanes][k], k);
      if (info == 0 && !isPivot(pivot)) info = k + 1;
      const Root<T> root = rootOf(pivot);
#pragma unroll
      for (int slot = k / kLanes; slot < Size::kRows; ++slot) a_[slot][k] *= root.inverse;
      if (owns(k)) a_[k / kLanes][k] = root.value, reciprocals_[k / kLanes] = root.inverse;
#pragma unroll
      for (int j = k + 1; j < Size::kOrder; ++j) {
        const T l = fromOwner(a_[j / kLanes][k], j);
#pragma unroll
        for (int slot = j / kLanes; slot < Size::kRows; ++slot) {
          a_[slot][j] = fma(-a_[slot][k], l, a_[slot][j]);
        }
      }
    }
    return info <= n ? info : 0;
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

  __device__ void store(const Staged<T>& m, bool failed) const {
    const T fill = failed ? quietNaN() : 0;
#pragma unroll
    for (int slot = 0; slot < Size::kRows; ++slot) {
      if (rowOf(slot) >= m.n) continue;
      const int last = failed ? -1 : rowOf(slot);
      const auto value = [&](int j) {
        return j < Size::columnsOf(slot) && j <= last ? a_[slot][j] : fill;
      };
      T* to = m.data + rowOf(slot) * m.rowStep;
      if (Size::kPads && m.byWords) {
#pragma unroll
        for (int j = 0; j < Size::kOrder; j += kWord) {
          Word word;
#pragma unroll
          for (int i = 0; i < kWord; ++i) word.v[i] = value(j + i);
          *reinterpret_cast<Word*>(to + j) = word;
        }
      } else {
#pragma unroll
        for (int j = 0; j < Size::kOrder; ++j) {
          if (j < m.n) to[j * m.columnStep] = value(j);
        }
      }
    }
  }

 private:
  __device__ static int rowOf(int slot) { return Size::rowOf(slot); }
  __device__ static bool owns(int row) { return rowOf(row / kLanes) == row; }

  __device__ static T fromOwner(T own, int row) {
    return kLanes == 1 ? own : __shfl_sync(kAllLanes, own, row % kLanes, kLanes);
  }

  T a_[Size::kRows][ceilDiv(Size::kOrder, kWord) * kWord];
  T reciprocals_[Size::kRows] = {};  // Of the diagonal.
};

}  // namespace batchlin::cuda
