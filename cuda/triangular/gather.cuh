// The left-looking update of a tile: what it starts as, less the products of the tiles before it.
#pragma once

#include "cuda/triangular/progress.cuh"
#include "cuda/triangular/slabs.cuh"

namespace batchlin::cuda {

constexpr int kMostStages = 3;

// The stages of shared memory that slabs pass through. Warps meet only at its barriers, so they
// drift apart, and one multiplies while another fetches.
template <class Shape>
struct StageRing {
  using T = typename Shape::Element;
  static constexpr int kStageElements = 2 * Slab<Shape>::kElements;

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

template <class Shape, bool LeftAlongRows, bool RightAlongRows>
struct TileUpdate {
  using T = typename Shape::Element;
  using Strip = typename Shape::Strip;

  SlabSource<Shape, LeftAlongRows> left;
  SlabSource<Shape, RightAlongRows> right;
  StageRing<Shape>& ring;
  int strip;
  int panes;        // Those of the strip that matter: none, all, or with Diagonal some.
  int reverseFrom;  // 0, or the number of tiles if they are taken last to first.

  // Subtracts tiles [begin, end). `target` is scratch, and may be `source`. Ends with a barrier.
  template <bool Diagonal>
  __device__ void gather(Strip& sums, Window<T> source, const Window<T>& target, int begin, int end,
                         Progress& progress) const {
    while (true) {
      const bool last = end - begin <= kChain;
      const StripPlace<T> start(source, strip, Diagonal);
#pragma unroll
      for (int c = 0; c < Shape::kPanes; ++c) sums[c] = last ? start.load(c) : Pane<T>{};
      subtract<Diagonal>(sums, begin, last ? end : begin + kChain, progress);
      if (last) return;
#pragma unroll
      for (int c = 0; c < Shape::kPanes; ++c) {
        const Pane<T> total = StripPlace<T>(source, strip, Diagonal).load(c);
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[c].v[i] += total.v[i];
      }
#pragma unroll
      for (int c = 0; c < Shape::kPanes; ++c) StripPlace<T>(target, strip).store(c, sums[c]);
      source.data = target.data;
      begin += kChain;
    }
  }

 private:
  // A sum's error grows with the root of its length, so it is folded into the target after this
  // many tiles. A float32 sum rounds only once for each slab.
  static constexpr int kChain = sizeof(T) == 8 ? 16 : 64;
  static constexpr int kSteps = Slab<Shape>::kSteps, kPerTile = Slab<Shape>::kPerTile;

  template <bool Diagonal>
  __device__ void subtract(Strip& sums, int beginTile, int endTile, Progress& progress) const {
    const int begin = beginTile * kPerTile, end = endTile * kPerTile;
    const int ahead = ring.size - 1;
    auto& barriers = ring.barriers();
    auto filling = ring.next;
    // Each turn starts one slab on its way, and multiplies one that started earlier.
#pragma unroll 1
    for (int slab = begin; begin < end && slab < end + ahead; ++slab) {
      if (slab < end) {
        progress.await(slab / kPerTile + 1);
        barriers.free[filling.index].wait(filling.parity ^ 1);
        fetch(ring.at(filling), slab);
        barriers.full[filling.index].arriveAfterCopies();
        ring.advance(filling);
      }
      if (slab - begin < ahead) continue;
      barriers.full[ring.next.index].wait(ring.next.parity);
      if (panes > 0) multiply<Diagonal>(sums, ring.at(ring.next));
      barriers.free[ring.next.index].arrive();
      ring.advance(ring.next);
    }
    __syncthreads();
  }

  __device__ void fetch(T* stage, int index) const {
    const int slab = reverseFrom ? reverseFrom * kPerTile - 1 - index : index;
    left.fetch(stage, slab * Slab<Shape>::kDepth);
    right.fetch(stage + Slab<Shape>::kElements, slab * Slab<Shape>::kDepth);
  }

  template <bool Diagonal>
  __device__ void multiply(Strip& sums, const T* stage) const {
    typename Shape::Left a[kSteps];
#pragma unroll
    for (int s = 0; s < kSteps; ++s) {
      const Pair<T> upper = left.pair(stage, strip * kPaneRows, s);
      const Pair<T> lower = left.pair(stage, strip * kPaneRows + 8, s);
      a[s].set({upper.x, upper.y, lower.x, lower.y});
    }
#pragma unroll
    for (int c = 0; c < Shape::kPanes; ++c) {
      if (Diagonal && c % 2 == 0 && c >= panes) break;
      Pair<T> b[kSteps];
#pragma unroll
      for (int s = 0; s < kSteps; ++s) {
        b[s] = right.pair(stage + Slab<Shape>::kElements, c * kPaneColumns, s);
      }
      sums[c] = minusProduct(sums[c], a, b);
    }
  }
};

}  // namespace batchlin::cuda
