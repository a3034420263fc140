// Whole float64 slabs that Hopper's copy engine brings, in the layout of cover.cuh. The fetchers'
// own copies would hold up the loads of the warps that multiply.
//
// The engine spends some 10 ns on each request. So a slab with a long line for each term comes line
// by line, at any alignment. One with a short line for each row comes as one box, if it is aligned.
#pragma once

#include "cuda/matmul/cover.cuh"
#include "cuda/matmul/tensor_map.h"
#include "cuda/product/packed_product.cuh"

namespace batchlin::cuda {

template <class Slab>
class EngineSlabs {
 public:
  EngineSlabs(const MatmulParams& p, const Portions& all, Side side)
      : operand_(side == Side::Left ? all.left : all.right), left_(side == Side::Left) {
    const Lines<double> lines = linesOf<double>(p, all.members, operand_);
    if (!operand_.alongRows || p.k < Slab::kDepth || lines.pitch < p.k ||
        std::max(p.k, operand_.rows) > INT32_MAX / 2 || !suitsEngine(p, operand_, lines)) {
      return;
    }
    boxRows_ = static_cast<int>(std::min<int64_t>(left_ ? all.height : all.width, operand_.rows));
    shared_ = lines.members == 1;
    // The padding of a row is filled with the next terms, which nothing reads.
    map_ = mapOf(lines, Slab::kRowPitch, boxRows_);
  }

  // All fetchers call this, before the first of them arrives at `full`. It fetches the slab from
  // the portion's `term`, and says so, unless they had better do that themselves.
  __device__ __forceinline__ bool fetch(Slab& slab, const Order<double>& portion, int term,
                                        PhaseBarrier& full) const {
    const int rows = left_ ? portion.rows : portion.columns;
    if (operand_.alongRows) {
      if (boxRows_ == 0 || 2 * rows <= boxRows_) return false;
      if (threadIdx.x % kFetchers == 0) fetchBox(slab, portion, term, full);
    } else {
      if (rows < kLeastLine) return false;
      fetchLines(slab, (left_ ? portion.left : portion.right) + term * operand_.pitch, rows, full);
    }
    __syncwarp();
    return true;
  }

 private:
  static constexpr int kLeastLine = 48;

  __device__ static void expect(PhaseBarrier& full, int bytes) {
    asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" ::"r"(full.address()), "r"(bytes)
                 : "memory");
  }

  __device__ void fetchBox(Slab& slab, const Cut& portion, int term, PhaseBarrier& full) const {
    expect(full, boxRows_ * Slab::kRowPitch * sizeof(double));
    HopperEngine::fenceShared();
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(sharedAddress(slab.elements)),
        "l"(&map_), "r"(static_cast<int>(portion.firstTerm) + term),
        "r"(static_cast<int>(left_ ? portion.top : portion.start)),
        "r"(shared_ ? 0 : portion.index), "r"(full.address())
        : "memory");
  }

  __device__ void fetchLines(Slab& slab, const double* first, int rows, PhaseBarrier& full) const {
    constexpr int kApart = kFetchers / Slab::kDepth;
    const int thread = threadIdx.x % kFetchers, line = thread / kApart;
    if (thread % kApart != 0) return;
    // Whole words, whose spare halves reach only sums that are dropped. Every other line starts
    // equally far into its first.
    const auto bytesOf = [&](int i) {
      return ceilDiv(rows + Slab::shiftOf(first, operand_, i), Slab::kWord) * 16;
    };
    if (thread == 0) expect(full, (bytesOf(0) + bytesOf(1)) * (Slab::kDepth / 2));
    HopperEngine::fenceShared();
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(sharedAddress(slab.elements + line * Slab::kTermPitch)),
        "l"(first + line * operand_.pitch - Slab::shiftOf(first, operand_, line)),
        "r"(bytesOf(line)), "r"(full.address())
        : "memory");
  }

  CUtensorMap map_{};
  LinedOperand operand_;
  int boxRows_ = 0;  // Or 0 without a map.
  bool left_, shared_ = false;
};

}  // namespace batchlin::cuda
