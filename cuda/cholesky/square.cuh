// Factors a square that is held in shared memory, a warp to each 16-row strip.
//
// Left-looking: while one warp factors its leaf, those below gather the updates of their next
// block. Between two leaves lie only one solve and one product, both in the next leaf's own warp.
// Uses the named barriers 1 and 2.
#pragma once

#include "cuda/cholesky/leaf.cuh"

namespace batchlin::cuda {

// A block's place in shared memory: the input until it is solved, then its split form.
union Cell {
  Patch input;
  StoredBlock solved;
};

// Strip s has a record of s cells and then its StoredLeaf, which is all that a solve against
// those 16 columns reads.
constexpr int kLeafCells = sizeof(StoredLeaf) / sizeof(Cell);
__host__ __device__ constexpr int cellsBefore(int strip) {
  return triangular(strip - 1) + kLeafCells * strip;
}

__device__ __forceinline__ StoredLeaf& leafOf(Cell* record, int strip) {
  return *reinterpret_cast<StoredLeaf*>(record + strip);
}

// One warp's share. Its record holds the blocks left of `diagonal`, and `io` connects it to the
// matrix:
//   prepare(fragment, block)  finishes an input block
//   store(fragment, block, last)  takes the factor's blocks, in order
//   share(parts, block), shareLeaf(...)  take the record as it is made
//   pivotFloor(), fail(row)   the lane's lowest good pivot; the strip's first row to fall short
template <int Parts, class Io>
__device__ __forceinline__ void factorStrip(Cell* cells, Patch& scratch, int strip, int strips,
                                            Fragment diagonal, Io& io) {
  using LeafReady = NamedBarrier<1>;
  using StripReady = NamedBarrier<2>;
  Cell* const mine = cells + cellsBefore(strip);
  const bool hasBelow = strip + 1 < strips;

  Leaf leaf(scratch, mine[strip].input);
  Fragment x{};
  for (int block = 0; block < strip; ++block) {
    Cell* const above = cells + cellsBefore(block);
    ProductSum<Parts> update;
    if (block > 0) {
      StripReady::wait(strips - block);
      io.store(x, block - 1, false);
#pragma unroll 1
      for (int k = block - 1; k >= 0; --k) {
        update.add(mine[k].solved.load<Parts, Side::Left>(), above[k].solved.load<Parts>());
      }
    }
    Fragment c = mine[block].input.load();
    io.prepare(c, block);
    update.subtractFrom(c);
    const SplitBlock rightSide = splitRightSide(c);

    LeafReady::wait(strips - block);
    x = solveLeaf(c, rightSide, leafOf(above, block));
    const SplitBlock parts = split(x);
    product<Parts>(parts, parts).subtractFrom(diagonal);
    mine[block].solved.store<Parts>(parts);
    io.share(parts, block);
  }
  if (strip > 0 && hasBelow) StripReady::arrive(strips - strip);

  leaf.eliminate(diagonal);
  const Fragment inverse = leaf.inverse();
  const SplitBlock inverseParts = split(inverse);
  const bool refine = leaf.needsRefinement(inverse);
  SplitBlock factorParts{};
  if (refine) factorParts = split(leaf.factor());
  __syncwarp();
  if (hasBelow) {
    leafOf(mine, strip).store(inverseParts, refine, factorParts);
    LeafReady::arrive(strips - strip);
  }
  io.shareLeaf(inverseParts, refine, factorParts);

  const int failure = leaf.firstFailure(io.pivotFloor());
  if (failure >= 0 && laneId() == 0) io.fail(failure);
  const Fragment factor = leaf.factor();
  if (strip > 0) io.store(x, strip - 1, false);
  io.store(factor, strip, true);
}

}  // namespace batchlin::cuda
