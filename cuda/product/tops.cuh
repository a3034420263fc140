// Keeps long float64 sums small. From time to time the top 32 bits of each total move aside, and
// its sum goes on from the rest, where a rounding costs a millionth as much.
#pragma once

#include "cuda/product/mma_tile.cuh"

namespace batchlin::cuda {

// Inf and NaN stay in the sum. So does what is nearly as large, as a float's test is cheaper.
__device__ __forceinline__ int topOf(double x) {
  return isfinite(__int_as_float(__double2hiint(x))) ? __double2hiint(x) : 0;
}

__device__ __forceinline__ double fromTop(int top) { return __hiloint2double(top, 0); }

// This rounds the total once.
__device__ __forceinline__ void moveToTop(double& sum, int& top) {
  const double total = sum + fromTop(top);
  top = topOf(total);
  sum = total - fromTop(top);
}

// This does not, for one more addition.
__device__ __forceinline__ void moveExactlyToTop(double& sum, int& top) {
  const double old = fromTop(top);
  top = topOf(sum + old);
  sum += old - fromTop(top);
}

// The tops of a thread's `Tiles` MMA tiles, where the registers have no room for them.
template <int Tiles, int Threads>
class SharedTops {
 public:
  using Memory = int4[Tiles][Threads];

  __device__ explicit SharedTops(Memory& memory) : memory_(memory) {}

  // `move` is one of the two functions above. Only the first `Used` tiles take part.
  template <int Used = Tiles, class Move>
  __device__ void take(MmaTile<double>* sums, Move move) {
#pragma unroll
    for (int i = 0; i < Used; ++i) {
      int4 four = load(i);
      forFour(sums[i], four, move);
      memory_[i][threadIdx.x] = four;
    }
    any_ = true;
  }

  template <int Used = Tiles>
  __device__ void addTo(MmaTile<double>* sums) const {
#pragma unroll
    for (int i = 0; i < Used; ++i) {
      int4 four = load(i);
      forFour(sums[i], four, [](double& sum, int top) { sum += fromTop(top); });
    }
  }

 private:
  __device__ int4 load(int i) const { return any_ ? memory_[i][threadIdx.x] : int4{}; }

  template <class Use>
  __device__ static void forFour(MmaTile<double>& sums, int4& tops, Use use) {
    use(sums.v[0], tops.x), use(sums.v[1], tops.y), use(sums.v[2], tops.z), use(sums.v[3], tops.w);
  }

  Memory& memory_;
  bool any_ = false;
};

}  // namespace batchlin::cuda
