// How the multipliers of a panel go from the strip that makes them to later ones: StripMail of
// routes.h.
//
// A multiplier is at most 1, so the top bit of its exponent is free. In every 64 bits that bit is a
// stamp, which alternates from panel to panel. So mail needs no flag and no fence, and is cleared
// only once: a panel writes no word that the one before it did not.
#pragma once

#include <cuda/atomic>

#include "cuda/common/ptx.cuh"
#include "cuda/lu/routes.h"
#include "cuda/lu/word.cuh"

namespace batchlin::cuda {

constexpr uint64_t kStampBit = uint64_t{1} << 62;

// A row's multipliers in one group of steps.
struct alignas(16) StampedWord {
  uint64_t halves[2];

  template <class T>
  __device__ Word<T> opened() const {
    return bitCast<Word<T>>(StampedWord{halves[0] & ~kStampBit, halves[1] & ~kStampBit});
  }
};

// The mail of one group of steps. Entry (i, j) of its heading is the multiplier of pivot row i in
// step j, and on the diagonal says which row that is.
class GroupMail {
 public:
  __device__ GroupMail(const StripMail& mail, int64_t member)
      : first_(reinterpret_cast<StampedWord*>(mail.words) + member * mail.memberWords),
        stamp_(mail.stamp ? kStampBit : 0) {}

  __device__ void skip(const StripMail& mail, int groups) { first_ += groups * mail.groupWords; }

  __device__ void sendEntry(int index, uint64_t bits) const {
    entry(index).store(stamped(bits), ::cuda::memory_order_relaxed);
  }
  __device__ uint64_t lookAtEntry(int index) const {
    return entry(index).load(::cuda::memory_order_relaxed);
  }

  // These two are for row `first` + 32 r.
  template <class T>
  __device__ void send(int first, int r, const Word<T>& multipliers) const {
    const auto bits = bitCast<StampedWord>(multipliers);
    asm volatile("st.relaxed.gpu.global.v2.b64 [%0], {%1, %2};" ::"l"(at(first) + r * kWarpSize),
                 "l"(stamped(bits.halves[0])), "l"(stamped(bits.halves[1]))
                 : "memory");
  }
  __device__ StampedWord lookAt(int first, int r) const {
    StampedWord word;
    asm volatile("ld.relaxed.gpu.global.v2.b64 {%0, %1}, [%2];"
                 : "=l"(word.halves[0]), "=l"(word.halves[1])
                 : "l"(at(first) + r * kWarpSize)
                 : "memory");
    return word;
  }
  __device__ const StampedWord* at(int row) const { return first_ + kHeadingWords + row; }

  // Has kStampBit if the bits are still those of the panel before.
  __device__ uint64_t staleness(uint64_t bits) const { return bits ^ stamp_; }

 private:
  __device__ uint64_t stamped(uint64_t bits) const { return bits & ~kStampBit | stamp_; }
  __device__ ::cuda::atomic_ref<uint64_t, ::cuda::thread_scope_device> entry(int index) const {
    return ::cuda::atomic_ref<uint64_t, ::cuda::thread_scope_device>(
        reinterpret_cast<uint64_t*>(first_)[index]);
  }

  StampedWord* first_;
  uint64_t stamp_;
};

}  // namespace batchlin::cuda
