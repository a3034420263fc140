#include "cuda/host/pieces.h"

#include "cuda/common/geometry.h"

namespace batchlin::cuda {
namespace {

// Below these the copy engines lose more than a staircase saves.
constexpr size_t kLeastRowBytes = 512;
constexpr size_t kLeastBandBytes = 512 * 1024;
constexpr int kBandStep = 32;  // Rows.
constexpr int kMostBands = 8;  // Of a matrix.

}  // namespace

Piece pieceAt(const Lane& lane, size_t offset, size_t end, bool pinned) {
  const size_t most = pinned ? kDirectBytes : kStagedBytes;
  const Piece whole{.offset = offset, .bytes = std::min(most, end - offset)};
  const size_t rowBytes = lane.itemBytes / lane.order;
  if (lane.region == Region::Whole || rowBytes < kLeastRowBytes || rowBytes > most) {
    return whole;
  }

  Piece piece{.offset = offset, .region = lane.region, .order = lane.order, .rowBytes = rowBytes};
  piece.items = std::max<size_t>(whole.bytes / lane.itemBytes, 1);
  piece.firstRow = offset % lane.itemBytes / rowBytes;
  piece.rows = std::min<int64_t>(lane.order - piece.firstRow, most / rowBytes);
  piece.bytes = piece.items * piece.rows * rowBytes;
  const int64_t least = std::max<int64_t>(ceilDiv(lane.order, kMostBands),
                                          kLeastBandBytes / (piece.items * rowBytes));
  piece.bandRows = ceilDiv(least, kBandStep) * kBandStep;
  return piece;
}

}  // namespace batchlin::cuda
