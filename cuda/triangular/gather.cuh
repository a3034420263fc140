// The left-looking update of a tile: what it starts as, less the products of the tiles before it.
#pragma once

#include "cuda/product/slab_product.cuh"
#include "cuda/triangular/held.cuh"
#include "cuda/triangular/interleaved.cuh"
#include "cuda/triangular/progress.cuh"
#include "cuda/triangular/window.cuh"

namespace batchlin::cuda {

constexpr int kMostStages = 3;

template <class Shape, int Rows>
using SlabOf = SlabShape<typename Shape::Element, Rows, Shape::kDepth, Shape::kThreads>;

// A row of tiles, from its first, whose flip reverses the rows.
template <class Shape, int Rows, bool AlongRows>
struct TileRow : SlabSource<SlabOf<Shape, Rows>, AlongRows> {
  __device__ TileRow(const Window<typename Shape::Element>& first, int terms)
      : SlabSource<SlabOf<Shape, Rows>, AlongRows>(first.data,
                                                   AlongRows ? first.rowStride : first.columnStride,
                                                   first.rows, terms, threadIdx.x, first.flip) {}
};

// The stages of shared memory that slabs pass through. Warps meet only at its barriers, so they
// drift apart, and one multiplies while another fetches.
template <class Shape>
struct StageRing {
  using T = typename Shape::Element;
  static constexpr int kLeftElements = SlabOf<Shape, Shape::kRows>::kElements;
  static constexpr int kStageElements = kLeftElements + SlabOf<Shape, Shape::kOrder>::kElements;

  struct Barriers {
    PhaseBarrier full[kMostStages], free[kMostStages];
  };
  struct Cursor {
    int index = 0, parity = 0;
  };

  T* stages;
  int size;     // 2 or 3.
  Cursor next;  // Between two updates.

  // A barrier of the block must follow.
  __device__ StageRing(T* memory, int count) : stages(memory), size(count) {
    if (threadIdx.x >= kMostStages) return;
    barriers().full[threadIdx.x].init(Shape::kThreads);
    barriers().free[threadIdx.x].init(Shape::kThreads);
  }

  __device__ static Barriers& barriers() {
    __shared__ Barriers all;
    return all;
  }

  __device__ T* at(const Cursor& cursor) const { return stages + cursor.index * kStageElements; }
  __device__ void advance(Cursor& cursor) const {
    if (++cursor.index == size) cursor = {0, cursor.parity ^ 1};
  }
};

// How an update keeps its sums short, in tiles. A run is summed from zero, and so is a chain of
// runs, which is then folded into the target. A short last chain starts from the source instead,
// whose loads are then not waited for.
struct Summing {
  int run;  // 0 for one slab.
  int chain, shortChain;
  int spared;  // Left over for a short chain.
};

template <class Shape, bool LeftAlongRows, bool RightAlongRows, Summing Rule = Summing{0, 16, 4, 0}>
struct TileUpdate {
  using T = typename Shape::Element;
  using Sums = typename Shape::Sums;

  TileRow<Shape, Shape::kRows, LeftAlongRows> left;
  TileRow<Shape, Shape::kOrder, RightAlongRows> right;
  StageRing<Shape>& ring;
  int strip;        // The warp's first.
  int mmaTiles;     // Those of the strip that matter: none, all, or with Diagonal some.
  int reverseFrom;  // 0, or the number of tiles if they are taken last to first.

  // Subtracts tiles [begin, end). `target` is scratch, and may be `source`. Ends with a barrier.
  template <bool Diagonal>
  __device__ void gather(Sums& sums, Window<T> source, const Window<T>& target, int begin, int end,
                         Progress& progress) const {
    while (true) {
      const bool fromSource = end - begin <= Rule.shortChain;
      const int stop = fromSource ? end : min(begin + Rule.chain, end - Rule.spared);
      if (fromSource) {
        forOwn(sums, source, Diagonal,
               [](MmaTile<T>& sum, const StripPlace<T>& start) { sum = start.load(0); });
      } else {
        forOwn(sums, source, Diagonal, [](MmaTile<T>& sum, const StripPlace<T>&) { sum = {}; });
      }
      subtract<Diagonal>(sums, begin, stop, progress);
      if (fromSource) return;
      forOwn(sums, source, Diagonal, [](MmaTile<T>& sum, const StripPlace<T>& start) {
        const MmaTile<T> total = start.load(0);
#pragma unroll
        for (int i = 0; i < 4; ++i) sum.v[i] += total.v[i];
      });
      if (stop == end) return;
      forOwn(sums, target, false,
             [](MmaTile<T>& sum, const StripPlace<T>& to) { to.store(0, sum); });
      source.data = target.data;
      begin = stop;
    }
  }

 private:
  static constexpr int kPerTile = Shape::kOrder / Shape::kDepth;

  // Calls visit(sum, its place in the window) for each MMA tile of the warp.
  template <class Visit>
  __device__ void forOwn(Sums& sums, const Window<T>& window, bool lowerOnly, Visit visit) const {
#pragma unroll
    for (int s = 0; s < Shape::kOwnStrips; ++s) {
      StripPlace<T> place(window, strip + s, lowerOnly);
#pragma unroll
      for (int c = 0; c < Shape::kMmaTiles; ++c, place.advance()) visit(sums[s][c], place);
    }
  }

  template <bool Diagonal>
  __device__ void subtract(Sums& sums, int beginTile, int endTile, Progress& progress) const {
    const int begin = beginTile * kPerTile, end = endTile * kPerTile;
    auto& barriers = ring.barriers();
    auto filling = ring.next;
    Sums run = {};
#pragma unroll 1
    for (int slab = begin, next = begin; slab < end; ++slab) {
#pragma unroll 1
      for (; next < min(slab + ring.size, end); ++next) {
        // The whole chain of tasks waits for what is left to do once the last tile has come.
        if (next > slab && progress.holdsUp(next / kPerTile + 1)) break;
        // A copy that was still on its way could leave L1 the start of the next tile, as it was.
        const bool cached = left.passesThroughL1() || right.passesThroughL1();
        if (cached && !progress.knows(next / kPerTile + 1)) awaitCopies();
        progress.await(next / kPerTile + 1);
        barriers.free[filling.index].wait(filling.parity ^ 1);
        fetch(ring.at(filling), next);
        barriers.full[filling.index].arriveAfterCopies();
        ring.advance(filling);
      }
      barriers.full[ring.next.index].wait(ring.next.parity);
      if (mmaTiles > 0) multiply<Diagonal>(Rule.run > 0 ? run : sums, ring.at(ring.next));
      barriers.free[ring.next.index].arrive();
      ring.advance(ring.next);
      if constexpr (Rule.run > 0) {
        if ((end - 1 - slab) % (Rule.run * kPerTile) == 0) endRun(sums, run);
      }
    }
    __syncthreads();
  }

  __device__ static void endRun(Sums& sums, Sums& run) {
#pragma unroll
    for (int i = 0; i < 4 * Shape::kOwnStrips * Shape::kMmaTiles; ++i) {
      const int s = i / 4 / Shape::kMmaTiles, c = i / 4 % Shape::kMmaTiles;
      sums[s][c].v[i % 4] += run[s][c].v[i % 4];
      run[s][c].v[i % 4] = 0;
    }
  }

  __device__ void fetch(T* stage, int index) const {
    const int slab = reverseFrom ? reverseFrom * kPerTile - 1 - index : index;
    left.fetch(stage, slab * Shape::kDepth);
    right.fetch(stage + StageRing<Shape>::kLeftElements, slab * Shape::kDepth);
  }

  template <bool Diagonal>
  __device__ void multiply(Sums& sums, const T* stage) const {
    const auto a = left.fragments(stage, strip * kMmaRows);
    const auto b = right.fragments(stage + StageRing<Shape>::kLeftElements, 0);
    if constexpr (std::is_same_v<typename Shape::Left, Multiplier<float>> && !Diagonal) {
      subtractInterleaved<Shape::kDepth, 4 / Shape::kOwnStrips>(sums, a, b);
    } else {
      subtractTerms<typename Shape::Left, Shape::kDepth, Rule.run == 0>(
          sums, a, b, 0, Diagonal ? mmaTiles : Shape::kMmaTiles);
    }
  }
};

}  // namespace batchlin::cuda
