#include "cuda/host/channel.h"

#include "cuda/host/staircase.h"
#include "cuda/runtime/crossings.h"

namespace batchlin::cuda {
namespace {

bool isPinned(const std::byte* host) {
  cudaPointerAttributes attributes;
  check(cudaPointerGetAttributes(&attributes, host), "looking at host memory");
  return attributes.type == cudaMemoryTypeHost;
}

// Not every system gives pinned memory the same address on the card.
template <class Byte>
Byte* asTheCardSees(Byte* memory) {
  cudaPointerAttributes attributes;
  check(cudaPointerGetAttributes(&attributes, memory), "looking at memory");
  return static_cast<Byte*>(attributes.devicePointer);
}

}  // namespace

bool isPinned(const void* host, size_t bytes) {
  const auto* const first = static_cast<const std::byte*>(host);
  return isPinned(first) && isPinned(first + bytes - 1);
}

Channel::Channel(const Context& context) : context_(context) {
  context_.stream = stream_.get();
  context_.allowsEarlyStarts = false;
}

void Channel::start(const Copy& copy, std::byte* to, const std::byte* from) {
  const Piece& piece = copy.piece;
  if (piece.region == Region::Whole) {
    check(copyAcross(to, from, piece.bytes, stream()), "copying memory");
  } else {
    ++crossings.copies;
    queueStaircase(context_, piece, asTheCardSees(to), asTheCardSees(from));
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
