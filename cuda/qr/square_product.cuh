// Products of squares (square.cuh), in the arithmetic of each type.
//
// A SquareProducts has a Store of kStoredSquares in shared memory, whose get() gives one or its
// transpose as terms m, and an Operand x, whose minus(from, m) is from - transpose(m) x.
#pragma once

#include "cuda/common/fragment.cuh"
#include "cuda/qr/square.cuh"
#include "cuda/qr/wave.h"

namespace batchlin::cuda {

// A line for each column, through all the squares.
template <class T>
class alignas(16) LinedSquares {
 public:
  __device__ __forceinline__ void set(int index, const Square<T>& x) {
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      *reinterpret_cast<Quad<T>*>(elements_ + offsetOf(index, c)) = {x.at(0, c), x.at(1, c),
                                                                     x.at(2, c), x.at(3, c)};
    }
  }

  template <bool Transposed>
  __device__ __forceinline__ Square<T> get(int index) const {
    Square<T> x;
    if constexpr (Transposed) {
      const T* const first = elements_ + line(Square<T>::row(0)) + Square<T>::column(0);
#pragma unroll
      for (int r = 0; r < 4; ++r) {
        const auto pair = *reinterpret_cast<const Pair<T>*>(first + line(r) + index * kBlock);
        x.at(r, 0) = pair.x, x.at(r, 1) = pair.y;
      }
    } else {
#pragma unroll
      for (int c = 0; c < 2; ++c) {
        const Quad<T> rows = *reinterpret_cast<const Quad<T>*>(elements_ + offsetOf(index, c));
#pragma unroll
        for (int r = 0; r < 4; ++r) x.at(r, c) = rows.at[r];
      }
    }
    return x;
  }

 private:
  static constexpr int kLine = kStoredSquares * kBlock;

  // In float64, the gaps keep squares and their transposes both free of bank conflicts.
  __device__ static int line(int k) { return k * kLine + (sizeof(T) == 8 ? k / 2 * 2 : 0); }
  __device__ static int offsetOf(int index, int c) {
    return line(Square<T>::column(0)) + c * kLine + index * kBlock + Square<T>::row(0);
  }

  T elements_[kBlock * kLine + kBlock];
};

// Ordinary arithmetic, where tensor cores are switched off.
template <class T, bool TensorCores>
struct SquareProducts {
  using Store = LinedSquares<T>;

  struct Operand {
    Square<T> x;

    __device__ explicit Operand(const Square<T>& x) : x(x) {}
    __device__ Square<T> minus(const Square<T>& from, const Square<T>& m) const {
      return subtract(from, m, x);
    }
  };

  // It takes many instructions, so all of a kernel's products share one copy.
  __device__ __noinline__ static Square<T> subtract(Square<T> from, Square<T> m, Square<T> x) {
#pragma unroll 1
    for (int lane = 0; lane < 4; ++lane) {
#pragma unroll
      for (int term = 0; term < 4; ++term) {
        const T own[2] = {__shfl_sync(kAllLanes, x.at(term, 0), lane, 4),
                          __shfl_sync(kAllLanes, x.at(term, 1), lane, 4)};
#pragma unroll
        for (int r = 0; r < 4; ++r) {
          const int holder = Square<T>::row(r) / 2 * 4 + lane;
          const T factor = __shfl_sync(kAllLanes, m.at(term, r % 2), holder);
          from.at(r, 0) = fma(-factor, own[0], from.at(r, 0));
          from.at(r, 1) = fma(-factor, own[1], from.at(r, 1));
        }
      }
    }
    return from;
  }
};

template <>
struct SquareProducts<double, true> {
  using Store = LinedSquares<double>;

  struct Operand {
    Multiplier<double> parts[2];

    // Operands and sums take their registers in different orders. Unless adding 0 makes new ones,
    // the compiler keeps squares as operands, and moves them in and out of every update.
    __device__ __forceinline__ explicit Operand(Square<double> x) {
      x.forEach([](double& element, int, int) { element += 0; });
      parts[0].set(x.halves[0]);
      parts[1].set(x.halves[1]);
    }

    __device__ __forceinline__ Square<double> minus(Square<double> from,
                                                    const Square<double>& m) const {
#pragma unroll
      for (int c = 0; c < 2; ++c) {
        const Pair<double> terms[2] = {{m.at(0, c), m.at(2, c)}, {m.at(1, c), m.at(3, c)}};
        from.halves[c] = minusProduct(from.halves[c], parts, terms);
      }
      return from;
    }
  };
};

// Two FP16 parts, which take half the instructions of TF32's, and are stored ready to use. Numbers
// must be under 2^16. The low part is raised clear of underflow, so that they keep 22 bits down to
// 2^-14, and are within 2^-36 below that.
template <>
struct SquareProducts<float, true> {
  static constexpr float kRaise = 0x1p11f;

  __device__ __forceinline__ static SplitBlock split(const Square<float>& x) {
    uint32_t hi[4], lo[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float* const pair = x.halves[i % 2].v + i / 2 * 2;
      const __half2 high = __floats2half2_rn(pair[0], pair[1]);
      hi[i] = bitCast<uint32_t>(high);
      lo[i] = bitCast<uint32_t>(__floats2half2_rn((pair[0] - __low2float(high)) * kRaise,
                                                  (pair[1] - __high2float(high)) * kRaise));
    }
    return {bitCast<Part>(hi), bitCast<Part>(lo)};
  }

  class Store {
   public:
    __device__ __forceinline__ void set(int index, const Square<float>& x) {
      blocks_[index].store<kSplit>(split(x));
    }

    template <bool Transposed>
    __device__ __forceinline__ SplitBlock get(int index) const {
      const StoredBlock& block = blocks_[index];
      if constexpr (!Transposed) return block.load<kSplit>();
      // The two core matrices off the diagonal change places.
      const int lane = laneId(), word = 4 * ((lane & 7) | (lane & 8) << 1 | (lane & 16) >> 1);
      return {loadTransposedMatrices(block.hi.words[0] + word),
              loadTransposedMatrices(block.lo.words[0] + word)};
    }

   private:
    StoredBlock blocks_[kStoredSquares];
  };

  struct Operand {
    SplitBlock parts;

    __device__ __forceinline__ explicit Operand(const Square<float>& x) : parts(split(x)) {}

    // Tensor cores round toward zero, so their sums start from zero.
    __device__ __forceinline__ Square<float> minus(Square<float> from, const SplitBlock& m) const {
      Fragment small{}, large{};
      mma(small, parts.hi, m.lo);
      mma(large, parts.hi, m.hi);
      mma(small, parts.lo, m.hi);
#pragma unroll
      for (int i = 0; i < 8; ++i)
        from.halves[i / 4].v[i % 4] -= fmaf(small.v[i], 1 / kRaise, large.v[i]);
      return from;
    }
  };
};

}  // namespace batchlin::cuda
