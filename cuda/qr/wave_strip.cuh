// A warp's strip of a band, the panels that are applied to it, and its ties to other blocks: see
// wave.h.
#pragma once

#include "cuda/qr/square.cuh"
#include "cuda/qr/wave.h"

namespace batchlin::cuda {

// Twelve warps of float32 fit a multiprocessor's registers, and eight of float64.
template <class T>
constexpr int kWaveThreads = (sizeof(T) == 4 ? 12 : 8) * kWarpSize;

using WaveBarrier = NamedBarrier<1>;

// A panel in shared memory. Square kBandSquares of its lines is the strict upper part of -T.
template <class T>
struct alignas(16) Panel {
  using Layout = PanelLayout<T>;
  static constexpr int kWords = Layout::kElements / kWordOf<T>;

  T elements[Layout::kElements];

  __device__ T& tau(int k) { return elements[Layout::kTaus + k]; }
  __device__ Quad<T> tausOfRows() const {
    return reinterpret_cast<const Quad<T>*>(elements + Layout::kTaus)[quadLane()];
  }

  __device__ __forceinline__ Square<T> square(int index) const {
    Square<T> x;
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      const Quad<T> rows = *reinterpret_cast<const Quad<T>*>(elements + offsetOf(index, c));
#pragma unroll
      for (int r = 0; r < 4; ++r) x.at(r, c) = rows.at[r];
    }
    return x;
  }

  __device__ __forceinline__ Square<T> transposedSquare(int index) const {
    const T* const first = elements + Layout::line(Square<T>::row(0)) + Square<T>::column(0);
    Square<T> x;
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      const auto pair = *reinterpret_cast<const Pair<T>*>(first + Layout::line(r) + index * kBlock);
      x.at(r, 0) = pair.x, x.at(r, 1) = pair.y;
    }
    return x;
  }

  __device__ __forceinline__ void setSquare(int index, const Square<T>& x) {
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      *reinterpret_cast<Quad<T>*>(elements + offsetOf(index, c)) = {x.at(0, c), x.at(1, c),
                                                                    x.at(2, c), x.at(3, c)};
    }
  }

  // Starts this thread's share of the block's copy.
  __device__ __forceinline__ void fetch(const T* from) {
#pragma unroll 1
    for (int word = threadIdx.x; word < kWords; word += blockDim.x) {
      copyAsync16(elements + word * kWordOf<T>, from + word * kWordOf<T>);
    }
  }

  // By one warp.
  __device__ __forceinline__ void storeTo(T* to) const {
#pragma unroll 10
    for (int word = laneId(); word < kWords; word += kWarpSize) {
      reinterpret_cast<uint4*>(to)[word] = reinterpret_cast<const uint4*>(elements)[word];
    }
  }

 private:
  __device__ static int offsetOf(int index, int c) {
    return Layout::line(Square<T>::column(0)) + c * Layout::kLine + index * kBlock +
           Square<T>::row(0);
  }
};

// `diagonal` is always the square that holds the panel's diagonal, or is negative if an earlier
// band does. The panel's reflectors then have their ones in the heads.
template <class T, bool TensorCores>
struct Strip {
  using Operand = SquareOperand<T, TensorCores>;
  static constexpr int kHalfSquares = kBandSquares / 2;

  Square<T> squares[kBandSquares];
  bool hasLowerHalf;

  __device__ __forceinline__ Square<T> squareAt(int index) const {
    Square<T> x = squares[0];
#pragma unroll
    for (int i = 1; i < kBandSquares; ++i) x.takeIf(i == index, squares[i]);
    return x;
  }

  // A compact-WY update of the heads and the strip, by the first reflector first if `Rising`.
  template <bool Rising>
  __device__ __forceinline__ void reflect(const Panel<T>& panel, int diagonal, Square<T>& heads) {
    Square<T> sums{};
    forSquares(diagonal, [&](int i) { sums = Operand(squares[i]).minus(sums, panel.square(i)); });
    sums.forEach([&](T& x, int r, int c) { x = heads.at(r, c) - x; });

    // Tensor cores round toward zero. Left to them, T's diagonal would shrink R in every band.
    const Quad<T> taus = panel.tausOfRows();
    Square<T> weights = sums;
    weights.forEach([&](T& x, int r, int) { x *= fabs(taus.at[r]); });
    weights = Operand(sums).minus(
        weights, Rising ? panel.square(kBandSquares) : panel.transposedSquare(kBandSquares));

    heads.forEach([&](T& x, int r, int c) { x -= weights.at(r, c); });
    const Operand operand(weights);
    forSquares(diagonal,
               [&](int i) { squares[i] = operand.minus(squares[i], panel.transposedSquare(i)); });
  }

 private:
  // Leaves out a half in which the reflectors are zero. Finer branches would cost more than they
  // save, as the products of one run hide each other's latency.
  template <class Visit>
  __device__ __forceinline__ void forSquares(int diagonal, Visit visit) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (half == 0 ? diagonal >= kHalfSquares : !hasLowerHalf) continue;
#pragma unroll
      for (int i = 0; i < kHalfSquares; ++i) visit(half * kHalfSquares + i);
    }
  }
};

// A count that another warp raises. All lanes of a warp make each call together.
class Count {
 public:
  __device__ explicit Count(const int* flag) : flag_(flag) {}

  __device__ bool isKnownToPass(int index) const { return known_ > index; }
  __device__ __forceinline__ void awaitPast(int index) {
    while (known_ <= index) known_ = __reduce_min_sync(kAllLanes, loadAcquire(flag_));
  }

  __device__ __forceinline__ static void announce(int* flag, int count) {
    __syncwarp();
    if (laneId() == 0) storeRelease(flag, count);
  }

 private:
  const int* flag_;
  int known_ = 0;
};

// Announcing heads takes a fence, so a warp that has no need to wait does it only this often.
constexpr int kHeadsToAnnounce = 4;

// A warp's place in the wave.
template <class T>
struct WaveSeat {
  int item, band;
  int firstStrip, strip;  // The first of the tile, and this warp's.
  int end;                // Of the panels that act on any strip of the tile.
  bool active, isLastBand;
  int* bandFlags;
  Packet<T>* heads;

  __device__ WaveSeat(const WaveLaunch<T>& wave, int item, int band, int tile)
      : item(item),
        band(band),
        firstStrip(tile * wave.stripsOfTile),
        strip(firstStrip + warpId()),
        end(min(min(wave.panels.count, (band + 1) * kBandSquares), firstStrip + wave.stripsOfTile)),
        active(strip < wave.relay.strips),
        isLastBand(band == wave.panels.bands - 1),
        bandFlags(wave.relay.flags +
                  (int64_t{item} * wave.panels.bands + band) * (wave.relay.strips + 1)),
        heads(reinterpret_cast<Packet<T>*>(wave.relay.heads) + laneId() +
              (int64_t{item} * wave.relay.strips + strip) * wave.panels.count * kWords *
                  kWarpSize) {}

  __device__ int diagonalOf(int panel) const { return panel - band * kBandSquares; }
  __device__ int* headsFlag() const { return bandFlags + 1 + strip; }

  __device__ __forceinline__ Square<T> receive(int panel) const {
    Packet<T> words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = heads[(panel * kWords + i) * kWarpSize];
    return bitCast<Square<T>>(words);
  }

  __device__ __forceinline__ void send(int panel, const Square<T>& x) const {
    const auto words = bitCast<Packet<Packet<T>, kWords>>(x);
#pragma unroll
    for (int i = 0; i < kWords; ++i) heads[(panel * kWords + i) * kWarpSize] = words.at[i];
  }

 private:
  static constexpr int kWords = sizeof(Square<T>) / sizeof(Packet<T>);
};

// All of the block's threads call this, first.
__device__ __forceinline__ WaveOrder::Place drawTile(const WaveOrder& order, unsigned* tickets) {
  __shared__ unsigned ticket;
  awaitEarlierKernels();
  if (threadIdx.x == 0) ticket = countAround(tickets, gridDim.x - 1);
  __syncthreads();
  return order.placeOf(__shfl_sync(kAllLanes, ticket, 0));
}

}  // namespace batchlin::cuda
