// Sets the calling thread's floating-point mode for one scope.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace batchlin::cpu {

enum class Subnormals { Keep, Flush };

// Rounds to nearest and masks exceptions, whatever other code has left on the thread. Flushing is
// for speed alone: many x86 cores take over a hundred cycles for an operation on a subnormal.
class FloatMode {
 public:
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

#ifdef __x86_64__
  explicit FloatMode(Subnormals subnormals) : saved_(_mm_getcsr()) {
    _mm_setcsr(_MM_MASK_MASK | (subnormals == Subnormals::Flush ? kFlushInputsAndResults : 0));
  }
  ~FloatMode() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushInputsAndResults = 0x8040;
  unsigned saved_;
#else
  explicit FloatMode(Subnormals) {}
#endif
};

}  // namespace batchlin::cpu
