#include "cuda/host/pieces.h"

namespace batchlin::cuda {
namespace {

// A staircase of shorter rows saves less than the host's zeros cost.
constexpr size_t kLeastRowBytes = 256;

}  // namespace

Piece pieceAt(const Lane& lane, size_t offset, size_t end, bool pinned) {
  const size_t most = pinned ? kDirectBytes : kStagedBytes;
  const size_t bytes = std::min(most, end - offset);
  const size_t rowBytes = lane.itemBytes / lane.order;
  if (lane.region == Region::Whole || rowBytes < kLeastRowBytes || rowBytes > most) {
    return {offset, bytes};
  }
  const int64_t firstRow = offset % lane.itemBytes / rowBytes;
  return {offset, bytes / rowBytes * rowBytes, lane.region, lane.order, rowBytes, firstRow};
}

}  // namespace batchlin::cuda
