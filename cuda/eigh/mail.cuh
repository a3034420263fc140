// How a team's blocks hand each other numbers at every step, with no barrier and no fence: each
// eight bytes say themselves whether they are new.
//
// All numbers are below 2, which frees the exponent's top bit for a stamp. Steps take turns at two
// boxes, which start as zeros, and a box's stamp flips at each use. A block sends step k + 2 only
// once it has heard every other at step k + 1, by when they have all read step k.
#pragma once

#include "cuda/eigh/numbers.cuh"
#include "cuda/eigh/team.cuh"

namespace batchlin::cuda::eigen {

// The sixteen bytes of a Word, or of any other pair of eights.
struct alignas(16) Letter {
  uint64_t low, high;
};

struct Expected {
  bool wanted;
  const Letter* at;
};

class Mail {
 public:
  __device__ Mail(Letter* boxes, int letters, int step)
      : box_(boxes + step % 2 * letters), stamp_(step & 2 ? 0 : kStamp) {}

  __device__ const Letter* at(int place) const { return box_ + place; }

  template <class T>
  __device__ void send(int to, const Word<T>& word) const {
    const Letter letter = bitCast<Letter>(word);
    asm volatile("st.relaxed.gpu.global.v2.b64 [%0], {%1, %2};" ::"l"(box_ + to),
                 "l"((letter.low & ~kStamp) | stamp_), "l"((letter.high & ~kStamp) | stamp_)
                 : "memory");
  }

  // Waits for the letter that from(i) names, for each i. One that is not wanted gives zeros.
  template <class T, int Count, class From>
  __device__ __forceinline__ void receive(Word<T> (&words)[Count], From from,
                                          Patience& patience) const {
    Letter letters[Count];
#pragma unroll
    for (Letter& letter : letters) letter = {stamp_, stamp_};
    patience.await([&] {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        if (!from(i).wanted) continue;
        asm volatile("ld.relaxed.gpu.global.v2.b64 {%0, %1}, [%2];"
                     : "=l"(letters[i].low), "=l"(letters[i].high)
                     : "l"(from(i).at));
      }
      uint64_t stale = 0;
#pragma unroll
      for (Letter& letter : letters) stale |= (letter.low ^ stamp_) | (letter.high ^ stamp_);
      return (stale & kStamp) == 0;
    });
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      words[i] = bitCast<Word<T>>(Letter{letters[i].low & ~kStamp, letters[i].high & ~kStamp});
    }
  }

 private:
  static constexpr uint64_t kStamp = uint64_t{1} << 62;

  Letter* box_;
  uint64_t stamp_;
};

}  // namespace batchlin::cuda::eigen
