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

// Refinement starts where a diagonal entry of the block, times that of its inverse, is more than
// this. A diagonal block gives 1.
constexpr float kRefineAbove = 5;

struct LeafPatches {
  Patch columns;  // The block. Then its eliminated columns as rows, with roots on the diagonal.
  Patch inverse;  // The identity, eliminated alike.
};

// A finished leaf in shared memory. Its readers scale and split it themselves, as the next leaf
// would have to wait for its maker to do so.
struct Leaf {
  LeafPatches& patches;
  float* scales;  // Of the 16 columns: the inverse roots, negated to ask for refinement.

  // kInverseScale times the factor's inverse.
  __device__ SplitBlock inverse() const {
    Fragment w = patches.inverse.load();
    w.scaleRows({fabsf(scales[fragmentRow(0)]), fabsf(scales[fragmentRow(1)])});
    return split(w);
  }

  __device__ bool needsRefinement() const {
    return __any_sync(kAllLanes, min(scales[fragmentRow(0)], scales[fragmentRow(1)]) < 0);
  }

  // With zeros above the diagonal.
  __device__ Fragment factor() const {
    Fragment l;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      const int column = fragmentColumn() + c;
      const float scale = fabsf(scales[column]);
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const float x = patches.columns.at(column, fragmentRow(r));
        const int below = fragmentRow(r) - column;
        l.at(r, c) = below < 0 ? 0 : x * (below > 0 ? scale : 1);
      }
    }
    return l;
  }

  __device__ SplitBlock splitFactor() const { return split(factor()); }
};

__device__ __forceinline__ SplitBlock splitRightSide(const Fragment& c) {
  return split(c * (1 / kInverseScale));
}

// X of X * transpose(L) = C. `parts` is splitRightSide(c), which can be had before the leaf.
template <class AnyLeaf>
__device__ __forceinline__ Fragment solveLeaf(Fragment c, const SplitBlock& parts,
                                              const AnyLeaf& leaf) {
  const SplitBlock inverse = leaf.inverse();
  const bool refine = leaf.needsRefinement();
  Fragment x = product<kSplit>(parts, inverse).total();
  if (__builtin_expect(refine, false)) {
    product<kSplit>(split(x), leaf.splitFactor()).subtractFrom(c);
    x += product<kSplit>(splitRightSide(c), inverse).total();
  }
  return x;
}

// Makes a leaf by elimination without square roots, a row to a lane. The upper 16 lanes run the
// same steps on the identity, which leaves them the transposed inverse.
class LeafMaker {
 public:
  // What can be done before the block is known.
  __device__ explicit LeafMaker(const Leaf& leaf)
      : leaf_(leaf),
        rowAt_(placeOf(laneId() / kBlock, row(), 0)),
        columnAt_(placeOf(laneId() / kBlock, 0, row())),
        diagonalAt_(placeOf(0, row(), row())) {
    asm volatile("" : "+r"(rowAt_), "+r"(columnAt_), "+r"(diagonalAt_));
    Fragment identity;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      identity.at(i / 4, i % 4) =
          fragmentRow(i / 4) == fragmentColumn() + i % 4 ? kInverseScale : 0;
    }
    __syncwarp();
    leaf.patches.inverse.store(identity);
  }

  // Ignores what `block` holds above its diagonal. Returns the pivot of row laneId() % kBlock.
  __device__ float make(const Fragment& block) const {
    Patch& columns = leaf_.patches.columns;
    const bool onBlock = laneId() < kBlock;
    columns.store(block);
    __syncwarp();
    float pivot = columns.at(0, 0);
    float a[kBlock];
#pragma unroll
    for (int j = 0; j < kBlock; j += 4) {
      const float4 four = at<float4>(rowAt_ ^ placeOf(0, 0, j));
      a[j] = four.x, a[j + 1] = four.y, a[j + 2] = four.z, a[j + 3] = four.w;
    }
    const float diagonal = at<float>(diagonalAt_);
    __syncwarp();

    // A finished column becomes a row of the patch, from where all lanes read it four at a time.
    // Every lane also works out the next pivot, by the very operations of the lane that owns it, so
    // that only arithmetic lies between one reciprocal and the next.
    // `left` is a lane's own diagonal entry. On the identity it ends as minus the inverse's.
    float left = onBlock ? diagonal : 0, ownPivot = 0;
#pragma unroll
    for (int k = 0; k + 1 < kBlock; ++k) {
      const float below = __shfl_sync(kAllLanes, a[k], k + 1);
      const float nextDiagonal = __shfl_sync(kAllLanes, left, k + 1);
      if (k + 2 == kBlock) {
        const float stored = at<float>(diagonalAt_);
        ownPivot = row() == k ? pivot : stored;
        __syncwarp();
      }
      const float reciprocal = roughReciprocal(pivot);
      ownOfColumn(k) = a[k];
      __syncwarp();
      float column[kBlock];
      columns.loadRow(k, k + 2, column);
      pivot = fmaf(-(below * reciprocal), below, nextDiagonal);
      const float multiplier = a[k] * reciprocal;
      a[k + 1] = fmaf(-multiplier, below, a[k + 1]);
      left = fmaf(-multiplier, a[k], left);
#pragma unroll
      for (int j = k + 2; j < kBlock; ++j) a[j] = fmaf(-multiplier, column[j], a[j]);
    }

    if (row() + 1 < kBlock) pivot = ownPivot;
    const Root<float> root = refineRoot(pivot, roughInverseRoot(pivot));
    const bool refine = left * diagonal < -kRefineAbove * kInverseScale * kInverseScale;
    __syncwarp();
    if (onBlock) {
      at<float>(diagonalAt_) = root.value;
    } else {
      ownOfColumn(kBlock - 1) = a[kBlock - 1];
      leaf_.scales[row()] = refine ? -root.inverse : root.inverse;
    }
    __syncwarp();
    return pivot;
  }

 private:
  __device__ static int row() { return laneId() % kBlock; }

  // In bytes. The swizzle of a Patch makes places add by exclusive or.
  __device__ static int placeOf(int patch, int row, int column) {
    return patch * sizeof(Patch) + Patch::index(row, column) * sizeof(float);
  }

  template <class T>
  __device__ T& at(int place) const {
    return *reinterpret_cast<T*>(reinterpret_cast<std::byte*>(&leaf_.patches) + place);
  }

  __device__ float& ownOfColumn(int k) const {
    const int line = k * kBlock * sizeof(float);
    return at<float>((columnAt_ ^ (placeOf(0, k, 0) - line)) + line);
  }

  Leaf leaf_;
  int rowAt_, columnAt_, diagonalAt_;  // The lane's places.
};

}  // namespace batchlin::cuda
