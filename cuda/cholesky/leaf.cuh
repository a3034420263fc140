// The 16 x 16 leaf: one warp factors a diagonal block in FP32, and others solve against it.
//
// Leaves follow one another, so this is the critical path of every size above the warp route.
// A solve multiplies by the leaf's inverse on tensor cores. That loses accuracy as the leaf's
// condition grows, so an ill-conditioned leaf asks for one step of iterative refinement.
#pragma once

#include "cuda/cholesky/numerics.cuh"
#include "cuda/common/fragment.cuh"

namespace batchlin::cuda {

// A solve scales its right-hand side down by this, and the inverse up, so that both fit FP16. The
// inverse overflows only where the scaled condition is far past 1 / epsilon.
constexpr float kInverseScale = 0x1p16f;

// Refinement starts where a lane's eight terms inverse(i, j)^2 * a(j, j) add up to more than this.
// A diagonal leaf gives at most 2.
constexpr float kRefineAbove = 8;

// What a solve needs of a leaf.
struct StoredLeaf {
  StoredBlock inverse;
  StoredBlock factor;  // Its first word is zero if the leaf needs no refinement.

  __device__ void store(const SplitBlock& inverseParts, bool refine,
                        const SplitBlock& factorParts) {
    inverse.store<kSplit>(inverseParts);
    if (refine) {
      factor.store<kSplit>(factorParts);
    } else if (laneId() == 0) {
      factor.hi.words[0][0] = 0;
    }
  }
};

__device__ __forceinline__ SplitBlock splitRightSide(const Fragment& c) {
  return split(c * (1 / kInverseScale));
}

// X of X * transpose(L) = C. `parts` is splitRightSide(c), which can be had before the leaf.
__device__ __forceinline__ Fragment solveLeaf(Fragment c, const SplitBlock& parts,
                                              const StoredLeaf& leaf) {
  const SplitBlock inverse = leaf.inverse.load<kSplit>();
  const bool refine = leaf.factor.hi.words[0][0] != 0;
  Fragment x = product<kSplit>(parts, inverse).total();
  if (__any_sync(kAllLanes, refine)) {
    product<kSplit>(split(x), leaf.factor.load<kSplit>()).subtractFrom(c);
    x += product<kSplit>(splitRightSide(c), inverse).total();
  }
  return x;
}

// The factorisation of one leaf, in two patches of shared memory.
class Leaf {
 public:
  // What can be done before the block is known.
  __device__ Leaf(Patch& columns, Patch& inverse) : columns_(columns), inverse_(inverse) {
    Fragment identity;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      identity.at(i / 4, i % 4) =
          fragmentRow(i / 4) == fragmentColumn() + i % 4 ? kInverseScale : 0;
    }
    __syncwarp();
    inverse.store(identity);
  }

  // Eliminates without square roots, a row to a lane. The upper 16 lanes run the same steps on the
  // identity, which leaves them the transposed inverse. Whatever `block` holds above its diagonal
  // stays there.
  __device__ void eliminate(const Fragment& block) {
    const int row = laneId() % kBlock;
    Patch& own = laneId() < kBlock ? columns_ : inverse_;
    __syncwarp();
    columns_.store(block);
    __syncwarp();
    float pivot = columns_.at(0, 0);
    float a[kBlock];
    own.loadRow(row, 0, a);
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      diagonal_[c] = columns_.at(fragmentColumn() + c, fragmentColumn() + c);
    }
    __syncwarp();

    // A finished column becomes a row of the patch, from where all lanes read it four at a time.
    // Every lane also works out the next pivot, by the very operations of the lane that owns it, so
    // that only arithmetic lies between one reciprocal and the next.
#pragma unroll
    for (int k = 0; k + 1 < kBlock; ++k) {
      const float below = __shfl_sync(kAllLanes, a[k], k + 1);
      const float nextDiagonal = __shfl_sync(kAllLanes, a[k + 1], k + 1);
      const float reciprocal = roughReciprocal(pivot);
      own.at(k, row) = a[k];
      __syncwarp();
      float column[kBlock];
      columns_.loadRow(k, k + 2, column);
      pivot = fmaf(-(below * reciprocal), below, nextDiagonal);
      const float multiplier = a[k] * reciprocal;
      a[k + 1] = fmaf(-multiplier, below, a[k + 1]);
#pragma unroll
      for (int j = k + 2; j < kBlock; ++j) a[j] = fmaf(-multiplier, column[j], a[j]);
    }
    own.at(kBlock - 1, row) = a[kBlock - 1];
    __syncwarp();
  }

  // kInverseScale times the factor's inverse.
  __device__ Fragment inverse() const {
    Fragment w = inverse_.load();
    w.scaleRows({root(fragmentRow(0)).inverse, root(fragmentRow(1)).inverse});
    return w;
  }

  __device__ bool needsRefinement(const Fragment& inverse) const {
    float inflation = 0;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      const float w0 = inverse.at(0, c), w1 = inverse.at(1, c);
      inflation = fmaf(fmaf(w0, w0, w1 * w1), diagonal_[c], inflation);
    }
    return __any_sync(kAllLanes, inflation > kRefineAbove * kInverseScale * kInverseScale);
  }

  // With zeros above the diagonal.
  __device__ Fragment factor() const {
    Fragment l;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      const int column = fragmentColumn() + c;
      const Root<float> pivot = root(column);
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const float x = columns_.at(column, fragmentRow(r));
        const int below = fragmentRow(r) - column;
        l.at(r, c) = below > 0 ? x * pivot.inverse : below == 0 ? pivot.value : 0;
      }
    }
    return l;
  }

  // The first row whose pivot is not finite and above its floor, or -1. Lane i gives row i's floor.
  __device__ int firstFailure(float floor) const {
    const int row = laneId() % kBlock;
    return __ffs(__ballot_sync(kAllLanes, !isPivot(columns_.at(row, row), floor))) - 1;
  }

 private:
  __device__ Root<float> root(int row) const {
    const float pivot = columns_.at(row, row);
    return refineRoot(pivot, roughInverseRoot(pivot));
  }

  Patch& columns_;  // The block, then its eliminated columns.
  Patch& inverse_;
  float diagonal_[4];  // Of the lane's columns, before elimination.
};

}  // namespace batchlin::cuda
