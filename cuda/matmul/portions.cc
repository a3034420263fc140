#include "cuda/matmul/portions.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "cuda/common/geometry.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr size_t kMostHotBytes = 24 * 1024;
constexpr int kLeastHotReaders = 512;

bool updatesInPlace(const MatmulParams& p, OutStrides out) {
  const auto fits = [&](double x) {
    return p.dtype == Dtype::Float64 || (std::abs(x) >= FLT_MIN && std::abs(x) <= FLT_MAX);
  };
  const Matrices& rest = p.residual;
  return rest.data == p.out && rest.dtype == p.dtype && p.dtype != Dtype::Float16 &&
         rest.rowStride == out.row && rest.columnStride == 1 && p.batchRank <= 1 &&
         (p.batch == 1 || rest.batchStrides[0] == out.member) && fits(p.alpha) && fits(p.beta);
}

// Overlapping tiles repeat some sums, which only a product that is mostly stores can afford.
int overlapOf(const MatmulParams& p, OutStrides out, int length) {
  constexpr int kLeastLineBytes = 256, kLeastTiles = 6;
  const int size = static_cast<int>(sizeOf(p.dtype)), sector = kSectorBytes / size;
  const bool bare = !p.residual.data && p.alpha == 1 && p.dtype == p.a.dtype && !p.symmetric;
  const bool ragged = (reinterpret_cast<uintptr_t>(p.out) / size | out.row | out.member) % sector;
  const int64_t tiles = ceilDiv(p.n, length);
  const bool cheap = tiles >= kLeastTiles || tiles * (length - sector) + sector >= p.n;
  const bool shallow = p.k <= 96 * 8 / size;
  return bare && ragged && shallow && tiles > 1 && length * size >= kLeastLineBytes && cheap
             ? sector
             : 0;
}

bool isMadeWhole(const MatmulParams& p) {
  const MatmulPlan& plan = p.plan;
  return p.a.dtype == Dtype::Float16 &&
         (plan.tileRows != plan.tileColumns || plan.tileRows > kTile || p.n <= plan.tileRows);
}

}  // namespace

LinedOperand::LinedOperand(const Matrices& operand, int64_t rows, int64_t k)
    : Matrices(operand),
      rows(rows),
      alongRows(columnStride == 1 && (rowStride != 1 || rows == 1)),
      pitch((alongRows ? rows : k) == 1 ? 0
            : alongRows                 ? rowStride
                                        : columnStride) {
  requirePlan(k == 0 || rowStride == 1 || columnStride == 1,
              "an operand has neither adjacent rows nor adjacent terms");
}

Portions::Portions(const MatmulParams& p, Members members, OutStrides out, int depth, bool turn,
                   bool mayOverlap)
    : members(members),
      turned(turn),
      height(static_cast<int>(turn ? p.plan.tileColumns : p.plan.tileRows)),
      width(static_cast<int>(turn ? p.plan.tileRows : p.plan.tileColumns)),
      mirrors(p.symmetric && !isMadeWhole(p)),
      left(turn ? p.b : p.a, turn ? p.n : p.m, p.k),
      right(turn == p.symmetric ? p.b : p.a, turn ? p.m : p.n, p.k),
      splits(p, depth),
      out(splits.count > 1 ? OutStrides::dense(p) : out),
      updates(splits.count == 1 && updatesInPlace(p, out)),
      splitCount(splits.count) {
  requirePlan(!mirrors || height == width || p.n <= std::min(height, width),
              "a symmetric product needs square tiles, or only one");
  if (mayOverlap && splits.count == 1) overlap = overlapOf(p, out, turn ? height : width);
  const int ofRows = turn ? overlap : 0, ofColumns = overlap - ofRows;
  rowStep = height - ofRows, columnStep = width - ofColumns;
  const int64_t down = ceilDiv(left.rows - ofRows, rowStep);
  const int64_t across = ceilDiv(right.rows - ofColumns, columnStep);
  requirePlan(down * across <= INT32_MAX / splits.count, "there are too many tiles");
  tiles = Divisor(mirrors ? triangular(down) : down * across);
  const auto isHot = [&](const LinedOperand& operand, int64_t readers) {
    return operand.rows * p.k * sizeOf(operand.dtype) <= kMostHotBytes &&
           readers * (isShared(operand) ? members.count : 1) >= kLeastHotReaders;
  };
  left.keptInL1 = isHot(left, across), right.keptInL1 = isHot(right, down);
  requirePlan(blocks() <= INT32_MAX, "there are too many tiles");
  wholeBands = static_cast<int>(down / kBandTiles);
  bandTiles = Divisor(std::min<int64_t>(down, kBandTiles) * across);
  lastBandHeight = Divisor(std::max<int64_t>(down % kBandTiles, 1));
}

void Portions::shareLastRound(const MatmulParams& p, int places) {
  constexpr int64_t kMostPieces = 4, kLeastColumns = 16;
  const int64_t rest = blocks() % places, columns = std::min<int64_t>(width, right.rows);
  if (p.symmetric || overlap > 0 || rest == 0 || blocks() > INT32_MAX - places) return;
  firstPiece = blocks() - rest;
  pieces = std::clamp<int64_t>(std::min(places / rest, columns / kLeastColumns), 1, kMostPieces);
  morePieces = rest * (pieces - 1);
}

}  // namespace batchlin::cuda
