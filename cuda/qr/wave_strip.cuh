// A warp's strip of a band, the panels that are applied to it, and its ties to other blocks: see
// wave.h.
#pragma once

#include "cuda/qr/square_product.cuh"

namespace batchlin::cuda {

// Twelve warps of float32 fit a multiprocessor's registers, and eight of float64.
template <class T>
constexpr int kWaveThreads = (sizeof(T) == 4 ? 12 : 8) * kWarpSize;

using WaveBarrier = NamedBarrier<1>;

// A panel at rest, alike in global and shared memory. It is I - V T transpose(V).
template <class T, bool TensorCores>
struct alignas(16) Panel {
  T taus[kBlock];  // T's diagonal, signed as in Reflectors of steps.h.
  // The band's rows of V, and then the strict upper part of -T.
  typename SquareProducts<T, TensorCores>::Store squares;

  __device__ Quad<T> tausOfRows() const {
    return reinterpret_cast<const Quad<T>*>(taus)[quadLane()];
  }

  // Starts this thread's share of the block's copy.
  __device__ __forceinline__ void fetch(const T* from) {
    static_assert(sizeof(Panel) <= kPanelElements * sizeof(T));
#pragma unroll 4
    for (int word = threadIdx.x; word < words(); word += blockDim.x) {
      copyAsync16(reinterpret_cast<uint4*>(this) + word,
                  reinterpret_cast<const uint4*>(from) + word);
    }
  }

  // By one warp.
  __device__ __forceinline__ void storeTo(T* to) const {
#pragma unroll
    for (int first = 0; first < words(); first += kWarpSize) {
      const int word = first + laneId();
      if (word < words())
        reinterpret_cast<uint4*>(to)[word] = reinterpret_cast<const uint4*>(this)[word];
    }
  }

 private:
  __device__ static constexpr int words() { return sizeof(Panel) / sizeof(uint4); }
};

// `diagonal` is always the square that holds the panel's diagonal, or is negative if an earlier
// band does. The panel's reflectors then have their ones in the heads.
template <class T, bool TensorCores>
struct Strip {
  using Operand = typename SquareProducts<T, TensorCores>::Operand;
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
  __device__ __forceinline__ void reflect(const Panel<T, TensorCores>& panel, int diagonal,
                                          Square<T>& heads) {
    Square<T> sums{};
    forSquares(diagonal, [&](int i) {
      sums = Operand(squares[i]).minus(sums, panel.squares.template get<false>(i));
    });
    sums.forEach([&](T& x, int r, int c) { x = heads.at(r, c) - x; });

    // Tensor cores round toward zero. Left to them, T's diagonal would shrink R in every band.
    const Quad<T> taus = panel.tausOfRows();
    Square<T> weights = sums;
    weights.forEach([&](T& x, int r, int) { x *= fabs(taus.at[r]); });
    weights = Operand(sums).minus(weights, panel.squares.template get<!Rising>(kBandSquares));

    heads.forEach([&](T& x, int r, int c) { x -= weights.at(r, c); });
    const Operand operand(weights);
    forSquares(diagonal, [&](int i) {
      squares[i] = operand.minus(squares[i], panel.squares.template get<true>(i));
    });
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
