// How a team's blocks hand each other two numbers for each row at every step, with no barrier and
// no fence: each word says itself whether it is new.
//
// The numbers are scaled to below 2, which frees the exponent's top bit for a stamp. Steps take
// turns at two boxes, and a box's stamp flips at each use. A block sends step k + 2 only once it
// has all of step k + 1, whose senders had read step k. The boxes start as zeros.
#pragma once

#include "cuda/eigh/numbers.cuh"

namespace batchlin::cuda {

template <class T>
class Mail {
 public:
  static constexpr int kWords = sizeof(T) / 4;

  struct Letter {
    uint64_t words[kWords];
  };
  struct Numbers {
    T product, column;
  };

  __host__ __device__ static int64_t wordsFor(int rows) { return 2 * kWords * int64_t{rows}; }

  __device__ Mail(uint64_t* boxes, int rows, int step)
      : box_(boxes + step % 2 * kWords * rows), rows_(rows), stamp_(step & 2 ? 0 : kStamp) {}

  __device__ void send(int row, Numbers numbers) const {
    const Letter letter = bitCast<Letter>(Numbers{numbers.product * kDown, numbers.column * kDown});
#pragma unroll
    for (int i = 0; i < kWords; ++i) box_[i * rows_ + row] = (letter.words[i] & ~kStamp) | stamp_;
  }

  // Whether the letter is of this step.
  __device__ bool fetch(int row, Letter& letter) const {
    bool fresh = true;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      letter.words[i] = box_[i * rows_ + row];
      fresh &= (letter.words[i] & kStamp) == stamp_;
    }
    return fresh;
  }

  __device__ static Numbers open(Letter letter) {
#pragma unroll
    for (uint64_t& word : letter.words) word &= ~kStamp;
    const Numbers numbers = bitCast<Numbers>(letter);
    return {numbers.product * (1 / kDown), numbers.column * (1 / kDown)};
  }

 private:
  static constexpr uint64_t kStamp = uint64_t{1} << 62;
  // Entries start below 1, so none grows past n, and no product past 2n.
  static constexpr T kDown = T(0x1p-24);

  volatile uint64_t* box_;
  int rows_;
  uint64_t stamp_;
};

}  // namespace batchlin::cuda
