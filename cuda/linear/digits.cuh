// One slab's width of one row of x, as the right operand of integer tensor cores.
//
// Under a power of two of the stretch's own, each element is an integer of 31 bits, and that is
// four signed digits of a byte each. Products with the weights' codes are then exact.
#pragma once

#include "cuda/linear/activations.cuh"

namespace batchlin::cuda {

constexpr int kDigits = 4;
// The integers are 2^kDigitShift times the elements as they would be narrowed to FP16.
constexpr int kDigitShift = 20;
// Sums of x are stored this many times too large, for they meet integers that are read as floats:
// as multiples of 2^-149. That spares converting those.
constexpr float kSumsExcess = 0x1p110f, kSumsShortfall = 0x1p39f;

// Rows of float32 or float16 whose elements are adjacent.
struct Rows {
  const std::byte* data;
  int64_t pitch;  // In bytes.
  bool halves;
  bool byFours;  // Four elements from a multiple of four on are one load.

  Rows() = default;
  explicit Rows(const Matrices& from)
      : data(static_cast<const std::byte*>(from.data)),
        pitch(from.rowStride * sizeOf(from.dtype)),
        halves(from.dtype == Dtype::Float16),
        byFours((reinterpret_cast<uintptr_t>(data) | pitch) % (4 * sizeOf(from.dtype)) == 0) {}

  __device__ const std::byte* at(int row, int column) const {
    return data + row * pitch + (static_cast<unsigned>(column) << (halves ? 1 : 2));
  }
};

// Two runs of four elements, eight columns apart. Only widen() waits for whole runs' loads.
class FetchedRuns {
 public:
  __device__ void fetch(const Rows& from, const std::byte* first) {
    if (from.byFours && from.halves) {
      const auto* const runs = reinterpret_cast<const uint2*>(first);
      const uint2 front = runs[0], back = runs[2];
      runs_[0] = {front.x, front.y, back.x, back.y};
    } else if (from.byFours) {
      const auto* const runs = reinterpret_cast<const uint4*>(first);
      runs_[0] = runs[0], runs_[1] = runs[2];
    } else {
      const Dtype dtype = from.halves ? Dtype::Float16 : Dtype::Float32;
      float x[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) x[i] = loadAs<float>(first, dtype, i + i / 4 * 4);
      memcpy(runs_, x, sizeof x);
    }
  }

  __device__ void widen(const Rows& from, float (&x)[8]) const {
    memcpy(x, runs_, sizeof x);
    if (!from.byFours || !from.halves) return;
    const uint32_t pairs[4] = {runs_[0].x, runs_[0].y, runs_[0].z, runs_[0].w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      x[2 * i] = __low2float(bitCast<__half2>(pairs[i]));
      x[2 * i + 1] = __high2float(bitCast<__half2>(pairs[i]));
    }
  }

 private:
  uint4 runs_[2] = {};
};

// A warp's own, in shared memory.
class alignas(16) DigitStretch {
 public:
  // Where a lane's first run lies in the stretch.
  __device__ static int ownColumn() { return laneId() / 2 * kBlock + laneId() % 2 * 4; }

  __device__ void init() { reinterpret_cast<uint32_t*>(zeros_)[laneId()] = 0; }

  // Takes the lane's two runs, and if SummedGroup is not 0 sums each group of so many. Gives what
  // undoes the narrowing: NaN, unless all of the stretch is finite.
  template <int SummedGroup>
  __device__ float take(float (&x)[8]) {
    const auto larger = [](float a, float b) {
      asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(fabsf(a)), "f"(fabsf(b)));
      return a;
    };
    const float own = larger(larger(larger(x[0], x[1]), larger(x[2], x[3])),
                             larger(larger(x[4], x[5]), larger(x[6], x[7])));
    const float largest = __int_as_float(__reduce_max_sync(kAllLanes, __float_as_int(own)));
    const PowerOfTwo scale(largest, kActivationTop);
    // 128 is added to each lower digit, and taken from its byte afterwards.
    uint32_t whole[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      x[i] *= scale.value();
      whole[i] = __float2int_rn(x[i] * (1 << kDigitShift)) + 0x808080u;
    }
    __syncwarp();
#pragma unroll
    for (int digit = 0; digit < kDigits; ++digit) {
      // In the order of a Plane's bytes.
      const auto word = [&](int first) {
        const uint32_t two = digit < 2 ? 0x5140 : 0x7362;
        return __byte_perm(__byte_perm(whole[first], whole[first + 4], two),
                           __byte_perm(whole[first + 1], whole[first + 5], two),
                           digit % 2 == 0 ? 0x5410 : 0x7632) ^
               (digit < kDigits - 1 ? 0x80808080 : 0);
      };
      reinterpret_cast<uint2*>(lines_[digit])[laneId()] = {word(0), word(2)};
    }
    if constexpr (SummedGroup > 0) {
      constexpr int kLanes = SummedGroup / 8;
      float sum = ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]));
#pragma unroll
      for (int apart = 1; apart < kLanes; apart *= 2) sum += __shfl_xor_sync(kAllLanes, sum, apart);
      if (laneId() % kLanes == 0) sums_[laneId() / kLanes] = sum * kSumsExcess;
    }
    __syncwarp();
    return largest < INFINITY ? scale.inverse() : quietNaN();
  }

  // The right operands of products 2i and 2i + 1. Product s takes step s in the first half of k and
  // step s + 8 in the second. Its first four columns are the one's digits, and the rest the
  // other's.
  __device__ uint4 operands(int i) const {
    const int matrix = laneId() / 8, column = laneId() % 8, side = matrix % 2;
    const std::byte* const line =
        column / kDigits == side ? lines_[column % kDigits] + side * kSlab / 2 : zeros_;
    const std::byte* const first = line + matrix / 2 * kBlock;
    return loadMatrices(first + 2 * i * kBlock);
  }

  __device__ const float* sums() const { return sums_; }

 private:
  std::byte lines_[kDigits][kSlab + 16];  // Padded against bank conflicts.
  std::byte zeros_[kSlab / 2];
  float sums_[kSlab / kBlock];
};

}  // namespace batchlin::cuda
