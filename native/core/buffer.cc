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

void Buffer::addVerdicts(size_t begin, size_t end, Verdicts& verdicts) {
  if (begin == end) return;
  for (auto at = marked_.upper_bound(begin); at != marked_.end() && at->second.begin < end;) {
    const auto& verdict = at->second.verdict;
    if (verdict->cleared()) {
      at = marked_.erase(at);
      continue;
    }
    if (verdicts.empty() || verdicts.back() != verdict) verdicts.push_back(verdict);
    if (verdict->failed()) return;  // One failure decides it.
    ++at;
  }
}

void Buffer::mark(size_t begin, size_t end, const std::shared_ptr<Verdict>& verdict) {
  if (begin == end) return;
  auto at = marked_.upper_bound(begin);
  // What a range has before `begin` becomes one of its own.
  if (at != marked_.end() && at->second.begin < begin) marked_.emplace_hint(at, begin, at->second);
  at = marked_.erase(at, marked_.upper_bound(end));
  if (at != marked_.end()) at->second.begin = std::max(at->second.begin, end);
  if (verdict) marked_.emplace_hint(at, end, Marked{begin, verdict});
  sweep();
}

void Buffer::sweep() {
  if (marked_.size() <= 2 * keptBySweep_) return;
  std::erase_if(marked_, [](const auto& range) { return range.second.verdict->cleared(); });
  keptBySweep_ = marked_.size();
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
