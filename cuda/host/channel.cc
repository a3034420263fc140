#include "cuda/host/channel.h"

#include "cuda/runtime/context.h"
#include "cuda/runtime/crossings.h"

namespace batchlin::cuda {
namespace {

bool isPinned(const std::byte* host) {
  cudaPointerAttributes attributes;
  check(cudaPointerGetAttributes(&attributes, host), "looking at host memory");
  return attributes.type == cudaMemoryTypeHost;
}

void queueBand(cudaStream_t stream, const Piece& piece, int64_t row, std::byte* to,
               const std::byte* from) {
  const ByteRange moved = piece.moved(row);
  const size_t at = row * piece.rowBytes + moved.begin;
  const size_t rows = piece.rows;
  cudaMemcpy3DParms copy{};
  copy.dstPtr = {to + at, piece.rowBytes, moved.size(), rows};
  copy.srcPtr = {const_cast<std::byte*>(from) + at, piece.rowBytes, moved.size(), rows};
  copy.extent = {moved.size(), static_cast<size_t>(std::min(piece.bandRows, piece.rows - row)),
                 static_cast<size_t>(piece.items)};
  copy.kind = cudaMemcpyDefault;
  check(copyAcross(copy, stream), "copying a triangle");
}

}  // namespace

bool isPinned(const void* host, size_t bytes) {
  const auto* const first = static_cast<const std::byte*>(host);
  return isPinned(first) && isPinned(first + bytes - 1);
}

void Channel::start(const Copy& copy, std::byte* to, const std::byte* from) {
  const Piece& piece = copy.piece;
  if (piece.region == Region::Whole) {
    check(copyAcross(to, from, piece.bytes, stream()), "copying memory");
  }
  for (int64_t row = 0; row < piece.rows; row += piece.bandRows) {
    queueBand(stream(), piece, row, to, from);
  }
  Entry& entry = entries_[started_ % kDepth];
  entry.copy = copy;
  check(cudaEventRecord(entry.done.get(), stream()), "copying memory");
  ++started_;
}

const Channel::Copy* Channel::ended() const {
  if (empty()) return nullptr;
  const Entry& entry = entries_[retired_ % kDepth];
  const cudaError_t status = cudaEventQuery(entry.done.get());
  if (status == cudaErrorNotReady) return nullptr;
  check(status, "running queued work");
  return &entry.copy;
}

void Channel::drain() noexcept {
  // A failure here is sticky, so a later call reports it.
  waitFor(stream());
  started_ = retired_ = 0;
}

std::byte* Channel::staging(uint64_t index) {
  PinnedMemory& memory = entries_[index % kDepth].staging;
  if (!memory.get()) check(cudaMallocHost(memory.receive(), kStagedBytes), "pinning host memory");
  return static_cast<std::byte*>(memory.get());
}

}  // namespace batchlin::cuda
