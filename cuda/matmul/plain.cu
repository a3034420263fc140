// Products in ordinary float32 or float64 arithmetic, by tiles of 64 x 64.
//
// It takes operands of any types, with a gate, and the tiles that FP16 parts could not make
// accurately.
// Panels of both operands pass through shared memory, and each thread sums a patch of the tile.
#include <cmath>
#include <type_traits>

#include "cuda/matmul/plain_patch.cuh"
#include "cuda/runtime/grid_steps.h"

namespace batchlin::cuda {
namespace {

// One operand's panel on its way to shared memory. Adjacent threads load along whichever axis is
// adjacent in memory.
template <class T, class View>
class PanelLoader {
 public:
  __device__ PanelLoader(const GatedView& view, int64_t top, int64_t rows)
      : view_(view), top_(top), rows_(min(rows - top, int64_t{kPanelRows})) {
    const bool alongK = view.values.columnStride == 1;
    row_ = alongK ? threadIdx.x / kStepK : threadIdx.x % kStepRows;
    k_ = alongK ? threadIdx.x % kStepK : threadIdx.x / kStepRows;
  }

  __device__ void fetch(int64_t first, int64_t end) {
    const int depth = min(end - first, int64_t{kPanelDepth});
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const bool inside = row(i) < rows_ && k(i) < depth;
      values_[i] = inside ? view_.template at<T>(top_ + row(i), first + k(i)) : 0;
    }
  }

  __device__ void store(Panel<T>& panel) const {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) panel[k(i)][row(i)] = values_[i];
  }

 private:
  static constexpr int kLoads = kPanelRows * kPanelDepth / kPatches;
  static constexpr int kStepRows = kPanelRows / 2, kStepK = kPatches / kStepRows;

  __device__ int row(int i) const { return row_ + i % 2 * kStepRows; }
  __device__ int k(int i) const { return k_ + i / 2 * kStepK; }

  View view_;
  int64_t top_;
  int rows_, row_, k_;
  T values_[kLoads];
};

// A patch is settled after each `chain` panels.
template <class T, class View, class Patch>
__global__ void __launch_bounds__(kPatches, std::is_same_v<View, BareView> ? 2 : 1)
    multiplyTiles(const __grid_constant__ MatmulParams p, Members members, const int* wanted,
                  int chain, int64_t firstBlock) {
  __shared__ __align__(32) Panel<T> left, right;
  const int64_t across = ceilDiv(p.n, kPanelRows), down = ceilDiv(p.m, kPanelRows);
  const int64_t block = firstBlock + blockIdx.x;
  const int64_t index = block / (across * down);
  const int64_t top = block / across % down * kPanelRows;
  const int64_t start = block % across * kPanelRows;
  awaitEarlierKernels();
  if (wanted &&
      !wanted[(index * ceilDiv(p.m, kTile) + top / kTile) * ceilDiv(p.n, kTile) + start / kTile]) {
    return;
  }

  const int64_t member = members.first + index;
  PanelLoader<T, View> a(operandOf(p, Side::Left, member), top, p.m);
  PanelLoader<T, View> b(operandOf(p, Side::Right, member), start, p.n);
  Patch patch;
  int unsettled = 0;
  // Each turn fetches one panel while it multiplies the one before.
  for (int64_t first = 0; first < p.k + kPanelDepth; first += kPanelDepth) {
    a.fetch(first, p.k);
    b.fetch(first, p.k);
    if (first > 0) {
      patch.add(left, right);
      if (++unsettled == chain || first >= p.k) {
        patch.settle();
        unsettled = 0;
      }
    }
    __syncthreads();
    a.store(left);
    b.store(right);
    __syncthreads();
  }
  patch.store(Epilogue(p, member), top, start);
}

}  // namespace

void multiplyPlainly(const Context& context, const MatmulParams& p, Members members,
                     const int* wanted) {
  const int64_t blocks = members.count * ceilDiv(p.m, kPanelRows) * ceilDiv(p.n, kPanelRows);
  const double flops = 2.0 * blocks * kPanelRows * kPanelRows * p.k;
  // Two levels of sqrt(k) terms keep a sum within the bound.
  const int chain = static_cast<int>(std::sqrt(p.k) / kPanelDepth) + 1;
  withOperands(p, [&]<class T, class View>() {
    // A product whose tiles are made again has told its progress already.
    const Watch watch = wanted ? Watch() : p.watch;
    forGridSteps(context, watch, {blocks, flops, sizeof(T)}, [&](int64_t first, int64_t count) {
      const auto launchWith = [&]<class Patch>() {
        launch<multiplyTiles<T, View, Patch>>(context, {count, kPatches}, p, members, wanted, chain,
                                              first);
      };
      if constexpr (sizeof(T) == 8) {
        if (p.plan.tensorCores) return launchWith.template operator()<TensorPatch>();
      }
      launchWith.template operator()<PlainPatch<T>>();
    });
  });
}

}  // namespace batchlin::cuda
