// Lazy allocation, and the bookkeeping that carries a failure to whatever depends on it.
#include "native/core/buffer.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace batchlin {
namespace {

// Comparable between operands of one buffer, or between two in host memory.
uintptr_t position(const Operand& operand) {
  return reinterpret_cast<uintptr_t>(operand.host) + operand.offset;
}

}  // namespace

Buffer::~Buffer() {
  if (memory_) backend_.release(memory_, bytes_);
}

std::byte* Buffer::memory() {
  if (!memory_ && bytes_ > 0) memory_ = backend_.allocate(bytes_);
  return static_cast<std::byte*>(memory_);
}

void Buffer::requireSound(size_t begin, size_t end) const {
  for (const Spoiled& range : spoiled_) {
    if (std::max(begin, range.begin) < std::min(end, range.end)) {
      throw Error(range.failure.code, range.failure.message);
    }
  }
}

void Buffer::markSound(size_t begin, size_t end) {
  std::vector<Spoiled> rest;
  for (const Spoiled& range : spoiled_) {
    if (range.begin < begin)
      rest.push_back({range.begin, std::min(range.end, begin), range.failure});
    if (range.end > end) rest.push_back({std::max(range.begin, end), range.end, range.failure});
  }
  spoiled_ = std::move(rest);
}

void Buffer::markSpoiled(size_t begin, size_t end, const Failure& failure) {
  markSound(begin, end);
  spoiled_.push_back({begin, end, failure});
}

bool Operand::overlaps(const Operand& other) const {
  return buffer == other.buffer &&
         std::max(position(*this), position(other)) <
             std::min(position(*this) + bytes, position(other) + other.bytes);
}

bool Operand::coincides(const Operand& other) const {
  return buffer == other.buffer && position(*this) == position(other) && bytes == other.bytes;
}

void Operand::requireSound() const {
  if (buffer) buffer->requireSound(offset, offset + bytes);
}

void Operand::markSound() const {
  if (buffer) buffer->markSound(offset, offset + bytes);
}

void Operand::markSpoiled(const Failure& failure) const {
  if (buffer) buffer->markSpoiled(offset, offset + bytes, failure);
}

}  // namespace batchlin
