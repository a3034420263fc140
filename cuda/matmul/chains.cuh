// The levels of a tile's sums, which keep their error within the root of k roundings.
//
// A chain of slabs adds to the sums in registers, which then join the totals and start again.
// float32 has one more level below that, as each run of its terms starts from zero.
#pragma once

#include <algorithm>
#include <cmath>

#include "cuda/matmul/portion.cuh"
#include "cuda/product/tops.cuh"

namespace batchlin::cuda {

constexpr int kFloatRun = 16;  // The terms of a float32 run.

// The slabs of a chain, where each has `depth` terms of type Element.
template <class Element>
int chainOf(int64_t k, int depth) {
  const double root = std::max(std::sqrt(k), 16.0);
  // Each float64 term, and each float32 run, costs at most half a rounding. Sixteen float16 terms
  // cost about one, as tensor cores round toward zero.
  constexpr size_t kBytes = sizeof(Element);
  if (kBytes == 8) return static_cast<int>(root / depth) + 1;
  return std::max(static_cast<int>(root * (kBytes == 2 ? 14 : kFloatRun) / depth), 1);
}

// Totals that are touched so seldom that they lie in local memory.
template <class Tile>
class TotalsInMemory {
 public:
  __device__ explicit TotalsInMemory(typename Tile::Sum* totals) : totals_(totals) {}

  __device__ void take(typename Tile::Sums& sums) {
    addTo(sums);
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) {
      totals_[i] = Tile::at(sums, i);
      Tile::at(sums, i) = 0;
    }
    any_ = true;
  }

  __device__ void addTo(typename Tile::Sums& sums) const {
    if (!any_) return;
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) Tile::at(sums, i) += totals_[i];
  }

 private:
  typename Tile::Sum* totals_;
  bool any_ = false;
};

template <class Tile>
class TotalsInRegisters {
 public:
  __device__ explicit TotalsInRegisters(float*) {}

  __device__ void take(typename Tile::Sums& sums) {
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) {
      totals_[i] += Tile::at(sums, i);
      Tile::at(sums, i) = 0;
    }
  }

  __device__ void addTo(typename Tile::Sums& sums) const {
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) Tile::at(sums, i) += totals_[i];
  }

 private:
  double totals_[Tile::kSums] = {};
};

// Where there are no registers for whole totals.
template <class Tile>
class TopsInRegisters {
 public:
  __device__ explicit TopsInRegisters(float*) {}

  __device__ void take(typename Tile::Sums& sums) {
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) moveToTop(Tile::at(sums, i), tops_[i]);
  }

  __device__ void addTo(typename Tile::Sums& sums) const {
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) Tile::at(sums, i) += fromTop(tops_[i]);
  }

 private:
  int tops_[Tile::kSums] = {};
};

template <class Tile>
using TotalsOf = std::conditional_t<
    sizeof(typename Tile::Sum) == 4, TotalsInMemory<Tile>,
    std::conditional_t<(Tile::kSums > 32), TopsInRegisters<Tile>, TotalsInRegisters<Tile>>>;

template <class Tile>
class Chains : public TotalsOf<Tile> {
 public:
  // `memory` has room for the sums.
  __device__ explicit Chains(float* memory) : TotalsOf<Tile>(memory) {}

  // Before each slab but the first.
  __device__ void advance(typename Tile::Sums& sums, int length) {
    if (++slabs_ < length) return;
    this->take(sums);
    slabs_ = 0;
  }

 private:
  int slabs_ = 0;
};

}  // namespace batchlin::cuda
