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

// Strip s has s cells and then the patches of its leaf. The leaves' scales follow the last strip.
struct Square {
  Cell* cells;
  int strips;

  __host__ __device__ static constexpr int cellsIn(int strip) {
    return strip + int{sizeof(LeafPatches) / sizeof(Cell)};
  }
  __host__ __device__ static constexpr int cellsBefore(int strip) {
    return triangular(strip - 1) + cellsIn(0) * strip;
  }
  __host__ __device__ static constexpr int bytes(int strips) {
    return cellsBefore(strips) * sizeof(Cell) + strips * kBlock * sizeof(float);
  }

  __device__ Cell* cellsOf(int strip) const { return cells + cellsBefore(strip); }
  __device__ Leaf leafOf(int strip) const {
    return {*reinterpret_cast<LeafPatches*>(cellsOf(strip) + strip),
            reinterpret_cast<float*>(cellsOf(strips)) + strip * kBlock};
  }
};

// StoredPart::store, in one instruction where the card has it.
__device__ __forceinline__ void storeShared(StoredPart& to, const Part& part) {
#if __CUDA_ARCH__ >= 900
  const int lane = laneId(), line = (lane & 7) | (lane & 8) << 1 | (lane & 16) >> 1;
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                   sharedAddress(to.words[0] + 4 * line)),
               "r"(part.x), "r"(part.z), "r"(part.y), "r"(part.w)
               : "memory");
#else
  to.store(part);
#endif
}

template <int Parts>
__device__ __forceinline__ void storeShared(StoredBlock& to, const SplitBlock& block) {
  storeShared(to.hi, block.hi);
  if (Parts == kSplit) storeShared(to.lo, block.lo);
}

// One warp's share. Its cells hold the blocks left of `diagonal`, and `io` connects it to the
// matrix:
//   prepare(fragment, block)      finishes an input block
//   store(fragment, block, last)  takes the factor's blocks, in order
//   shares(), share(square)       once the strip's leaf and the blocks below it are solved
//   pivotFloor(), fail(row)       the lowest good pivot; the strip's first row to fall short
template <int Parts, class Io>
__device__ __forceinline__ void factorStrip(const Square& square, int strip, Fragment diagonal,
                                            Io& io) {
  using LeafReady = NamedBarrier<1>;
  using ColumnReady = NamedBarrier<2>;
  Cell* const mine = square.cellsOf(strip);
  const int strips = square.strips;
  const Leaf leaf = square.leafOf(strip);
  const LeafMaker maker(leaf);
  const int sharers = io.shares() ? 1 : 0;

  Fragment x{};
  if (strip > 0) {
    Fragment c = mine[0].input.load();
    io.prepare(c, 0);
    SplitBlock rightSide = splitRightSide(c);
    Cell* above = square.cells;
    float* scales = square.leafOf(0).scales;
#pragma unroll 1
    for (int block = 0;;) {
      LeafReady::wait(strips - block);
      x = solveLeaf(c, rightSide, Leaf{*reinterpret_cast<LeafPatches*>(above + block), scales});
      const SplitBlock parts = split(x);
      storeShared<Parts>(mine[block].solved, parts);
      product<Parts>(parts, parts).subtractFrom(diagonal);
      if (++block == strip) break;

      ColumnReady::wait(strips - block + sharers);
      above += Square::cellsIn(block - 1);
      scales += kBlock;
      ProductSum<Parts> update;
#pragma unroll Io::kUnroll
      for (int k = block - 1; k >= 0; --k) {
        update.add(mine[k].solved.load<Parts, Side::Left>(), above[k].solved.load<Parts>());
      }
      io.store(x, block - 1, false);
      c = mine[block].input.load();
      io.prepare(c, block);
      update.subtractFrom(c);
      rightSide = splitRightSide(c);
    }
    ColumnReady::arrive(strips - strip + sharers);
  }

  const float pivot = maker.make(diagonal);
  if (io.shares()) {
    // Waiting keeps this warp from reaching ColumnReady before its last use has ended.
    LeafReady::wait(strips - strip);
    if (strip + 1 < strips) ColumnReady::wait(strips - strip);
    io.share(square);
  } else {
    LeafReady::arrive(strips - strip);
  }

  const int failure = __ffs(__ballot_sync(kAllLanes, !isPivot(pivot, io.pivotFloor()))) - 1;
  if (failure >= 0 && laneId() == 0) io.fail(failure);
  if (strip > 0) io.store(x, strip - 1, false);
  io.store(leaf.factor(), strip, true);
}

}  // namespace batchlin::cuda
