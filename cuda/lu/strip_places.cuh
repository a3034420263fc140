// Where the rows of a panel would be, had its exchanges been made.
//
// Only ties between pivots and the end of a panel need to know, so the pivots are merely listed
// until then. It all lies in shared memory.
#pragma once

#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

// A row is known to its holder by a seat: its thread's number, and then which of that thread's it
// is. A thread's rows are 32 apart.
template <int Rows>
__device__ __forceinline__ int rowInSeat(unsigned seat) {
  const unsigned thread = seat / Rows;
  return (thread / kWarpSize * Rows + seat % Rows) * kWarpSize + thread % kWarpSize;
}

// Beside the seat of a pivot that is zero or not finite.
constexpr unsigned kFailedPivot = 1 << 15;

template <int Rows>
class Places {
 public:
  struct Tally {
    int settled, exchanges, failed;
  };

  static constexpr size_t bytesFor(int seats) {
    return sizeof(Tally) + seats * (sizeof(int32_t) + 3 * sizeof(uint16_t));
  }

  __device__ explicit Places(void* memory) : tally_(static_cast<Tally*>(memory)) {}

  __device__ const Tally& tally() const { return *tally_; }
  // Room for what the permutation was before the panel.
  __device__ int32_t* origins() const { return reinterpret_cast<int32_t*>(tally_ + 1); }
  __device__ uint16_t* pivots() const { return reinterpret_cast<uint16_t*>(origins() + seats()); }
  __device__ uint16_t* placeOf() const { return pivots() + seats(); }
  __device__ uint16_t* rowAt() const { return placeOf() + seats(); }

  __device__ void start() const {
    if (threadIdx.x == 0) *tally_ = {};
    for (int row = threadIdx.x; row < seats(); row += blockDim.x)
      placeOf()[row] = rowAt()[row] = row;
  }

  // For one warp, whose first lane lists the pivots: makes the exchanges of the steps before `end`.
  __device__ void settle(int end) const {
    const int lane = laneId();
    __syncwarp();
    Tally tally = *tally_;
#pragma unroll 1
    while (tally.settled < end) {
      const int first = tally.settled, count = min(end - first, kWarpSize);
      const unsigned pivot = lane < count ? pivots()[first + lane] : 0;
      const int failed = __ffs(__ballot_sync(kAllLanes, pivot >= kFailedPivot));
      const int chosen = rowInSeat<Rows>(pivot & ~kFailedPivot);
#pragma unroll 1
      for (int i = 0; i < count; ++i) {
        const int step = first + i, row = __shfl_sync(kAllLanes, chosen, i);
        if (lane != 0) continue;
        const int place = placeOf()[row], displaced = rowAt()[step];
        placeOf()[displaced] = place, rowAt()[place] = displaced;
        placeOf()[row] = step, rowAt()[step] = row;
        tally.exchanges += place != step;
      }
      if (tally.failed == 0 && failed != 0) tally.failed = first + failed;
      tally.settled += count;
    }
    __syncwarp();
    if (lane == 0) *tally_ = tally;
  }

 private:
  __device__ static int seats() { return blockDim.x * Rows; }

  Tally* tally_;
};

}  // namespace batchlin::cuda
