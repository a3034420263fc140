// Lazy allocation, and the verdicts of ranges of bytes.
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

void Buffer::addVerdicts(size_t begin, size_t end, Verdicts& verdicts) const {
  for (const auto& [from, to, verdict] : marked_) {
    if (std::max(begin, from) >= std::min(end, to) || verdict->cleared()) continue;
    if (std::ranges::find(verdicts, verdict) == verdicts.end()) verdicts.push_back(verdict);
    if (verdict->failed()) return;  // One failure decides it.
  }
}

void Buffer::mark(size_t begin, size_t end, const std::shared_ptr<Verdict>& verdict) {
  std::vector<Marked> rest;
  for (const auto& [from, to, earlier] : marked_) {
    if (earlier->cleared()) continue;
    if (from < begin) rest.push_back({from, std::min(to, begin), earlier});
    if (to > end) rest.push_back({std::max(from, end), to, earlier});
  }
  if (verdict) rest.push_back({begin, end, verdict});
  marked_ = std::move(rest);
}

bool Operand::overlaps(const Operand& other) const {
  return buffer == other.buffer &&
         std::max(position(*this), position(other)) <
             std::min(position(*this) + bytes, position(other) + other.bytes);
}

bool Operand::coincides(const Operand& other) const {
  return buffer == other.buffer && position(*this) == position(other) && bytes == other.bytes;
}

void Operand::addVerdicts(Verdicts& verdicts) const {
  if (buffer) buffer->addVerdicts(offset, offset + bytes, verdicts);
}

void Operand::mark(const std::shared_ptr<Verdict>& verdict) const {
  if (buffer) buffer->mark(offset, offset + bytes, verdict);
}

}  // namespace batchlin
