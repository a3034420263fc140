// The memory behind tensors, and the record of which of its bytes are spoiled or in doubt.
#pragma once

#include <cstddef>
#include <map>
#include <memory>

#include "native/core/backend.h"
#include "native/core/verdict.h"

namespace batchlin {

// Any thread may construct one and ask its size. All else, the destruction of one that has been
// used included, belongs to the back end's thread.
class Buffer {
 public:
  Buffer(Backend& backend, size_t bytes) : backend_(backend), bytes_(bytes) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  size_t bytes() const { return bytes_; }
  // Allocates on first use, so memory is held only between the work that needs it and the release.
  std::byte* memory();
  bool allocated() const { return memory_ != nullptr; }

  // Adds those that have failed or are pending for a byte of [begin, end), but none twice running.
  void addVerdicts(size_t begin, size_t end, Verdicts& verdicts);
  // Null makes the bytes sound.
  void mark(size_t begin, size_t end, const std::shared_ptr<Verdict>& verdict);

 private:
  struct Marked {
    size_t begin;
    std::shared_ptr<Verdict> verdict;
  };

  // Forgets the ranges whose verdicts have cleared, at a constant cost for each range marked.
  void sweep();

  Backend& backend_;
  const size_t bytes_;
  void* memory_ = nullptr;
  std::map<size_t, Marked> marked_;  // By their ends. Disjoint; almost always empty.
  size_t keptBySweep_ = 0;
};

// A range of bytes that an operation reads or writes: in a buffer, or else in host memory.
struct Operand {
  std::shared_ptr<Buffer> buffer;
  std::byte* host = nullptr;
  size_t offset = 0;
  size_t bytes = 0;

  void* address() const { return (buffer ? buffer->memory() : host) + offset; }
  bool overlaps(const Operand& other) const;
  bool coincides(const Operand& other) const;

  void addVerdicts(Verdicts& verdicts) const;
  void mark(const std::shared_ptr<Verdict>& verdict) const;
};

}  // namespace batchlin
