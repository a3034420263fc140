// A factorisation makes many products, whose shapes its plan does not list. So their tiles are
// chosen here, by a rule that is cheaper than the estimates of lib/plan/matmul-cost.ts.
#include "cuda/matmul/block_product.h"

#include <algorithm>

#include "cuda/common/geometry.h"
#include "cuda/matmul/routes.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int64_t kMostOutputs = int64_t{1} << 30;  // Of a launch, unless one member is more.
constexpr int kLeastTermsOfASplit = 128, kMostSplits = 1024;
// Each block of the largest tile is alone on its multiprocessor, so only a long k repays its ends.
constexpr int kLargestTileTermsFrom = 384;
// Shared memory for the float64 tiles of 128 x 128 and of 64 x 64, and for float32's of 128 x 128.
constexpr int kLargestTileBytes = 198 * 1024, kMiddleTileBytes = 102 * 1024;

struct Sides {
  int longer, shorter;
};

MatmulPlan planOf(const DeviceFacts& facts, bool isDouble, int64_t batch, int64_t m, int64_t n,
                  int64_t k) {
  const int64_t longer = std::max(m, n), shorter = std::min(m, n);
  const auto count = [&](Sides tile) {
    return batch * ceilDiv(longer, tile.longer) * ceilDiv(shorter, tile.shorter);
  };
  const int64_t mostSplits = std::clamp<int64_t>(k / kLeastTermsOfASplit, 1, kMostSplits);
  const auto fills = [&](Sides tile) { return count(tile) * mostSplits >= facts.multiprocessors; };
  const auto pads = [&](Sides tile) {
    return 8 * batch * m * n < 7 * count(tile) * tile.longer * tile.shorter;
  };
  const int room = facts.sharedMemoryPerBlock;

  Sides tile{32, 32};
  if (shorter <= 16) {
    tile = longer <= 16   ? Sides{16, 16}
           : shorter <= 8 ? Sides{64, 8}
           : isDouble     ? Sides{64, 16}
                          : Sides{fills({128, 16}) && longer > 96 ? 128 : 32, 16};
  } else if (k >= kLargestTileTermsFrom && !pads({128, 128}) &&
             count({128, 128}) >= 4 * facts.multiprocessors &&
             room >= (isDouble ? kLargestTileBytes : kMiddleTileBytes)) {
    tile = {128, 128};
  } else if (shorter > 32 && fills({64, 64}) &&
             (!isDouble || (k > 64 && room >= kMiddleTileBytes))) {
    tile = {64, 64};
  } else if (longer > 32 && fills({64, 32})) {
    tile = {64, 32};
  }
  MatmulPlan plan;
  plan.route = MatmulRoute::Tiled;
  plan.tileRows = m >= n ? tile.longer : tile.shorter;
  plan.tileColumns = m >= n ? tile.shorter : tile.longer;
  const int blocks = facts.multiprocessors * (tile.longer * tile.shorter >= 64 * 64 ? 2 : 4);
  plan.splits = std::clamp<int64_t>(blocks / count(tile), 1, mostSplits);
  return plan;
}

template <class T>
Matrices matricesOf(Block<const T> block) {
  Matrices matrices{block.at, sizeof(T) == 8 ? Dtype::Float64 : Dtype::Float32, block.row,
                    block.column};
  matrices.batchStrides[0] = block.member;
  return matrices;
}

}  // namespace

template <class T>
void blockProduct(const Context& context, int64_t batch, int64_t m, int64_t n, int64_t k, T alpha,
                  Block<const T> a, Block<const T> b, T beta, Block<T> c, int64_t planned) {
  if (batch == 0 || m == 0 || n == 0) return;
  if (c.column != 1 && n > 1) {
    requirePlan(c.row == 1, "a result has neither adjacent rows nor adjacent columns");
    return blockProduct<T>(context, batch, n, m, k, alpha, b.transposed(), a.transposed(), beta,
                           c.transposed(), planned);
  }
  MatmulParams p;
  p.batchRank = 1, p.batch = p.batchSizes[0] = batch;
  p.m = m, p.n = n, p.k = k;
  p.a = matricesOf<T>(a), p.b = matricesOf<T>(b.transposed());
  if (beta != 0) p.residual = matricesOf<T>(c);
  p.out = c.at, p.dtype = p.a.dtype;
  p.alpha = alpha, p.beta = beta;
  p.plan = planOf(context.facts, sizeof(T) == 8, planned > 0 ? planned : batch, m, n, k);
  const auto multiply = sizeof(T) == 8 ? multiplyTiledFloat64 : multiplyTiledFloat32;
  const int64_t group = std::max<int64_t>(kMostOutputs / (m * n), 1);
  for (int64_t first = 0; first < batch; first += group) {
    multiply(context, p, {first, std::min(group, batch - first)}, {c.row, c.member});
  }
}

template void blockProduct(const Context&, int64_t, int64_t, int64_t, int64_t, float,
                           Block<const float>, Block<const float>, float, Block<float>, int64_t);
template void blockProduct(const Context&, int64_t, int64_t, int64_t, int64_t, double,
                           Block<const double>, Block<const double>, double, Block<double>,
                           int64_t);

}  // namespace batchlin::cuda
