// A thread's share of a tile (tile_shape.h), and what it does with the threads of its columns.
#pragma once

#include "cuda/qr/numerics.cuh"
#include "cuda/qr/packet.cuh"
#include "cuda/qr/tile_shape.h"

namespace batchlin::cuda {

template <class T>
__device__ __forceinline__ bool isOnWords(const T* first, int64_t stride) {
  return (reinterpret_cast<uintptr_t>(first) | stride * sizeof(T)) % 16 == 0;
}

// Calls use<index>(), so that registers can be indexed by it. `index` is below four.
template <class Use>
__device__ __forceinline__ void withIndex(int index, Use use) {
  if (index < 2) {
    index == 0 ? use.template operator()<0>() : use.template operator()<1>();
  } else {
    index == 2 ? use.template operator()<2>() : use.template operator()<3>();
  }
}

using TileBarrier = NamedBarrier<1>;

// A thread's place. One that is not `active` holds zeros, and takes part only in warp-wide steps.
template <int Lanes>
struct Seat {
  static constexpr bool kIsWide = Lanes == kSeveralWarps;
  static constexpr int kLanes = kIsWide ? kWarpSize : Lanes;

  int down, r;  // Of `down` threads, this is number r.
  int team, quad;
  int item, firstColumn;  // Of the part.
  bool active;

  __device__ Seat(const TileShape& shape, int items, int block, int part) {
    down = kIsWide ? shape.down : Lanes;
    r = threadIdx.x % down;
    const int slot = threadIdx.x / down;
    team = slot / shape.across, quad = slot % shape.across;
    item = block * shape.teams + team;
    firstColumn = part * shape.across * kQuad;
    active = team < shape.teams && item < items;
    if (!active) team = 0, item = block * shape.teams;
  }

  __device__ int column() const { return firstColumn + quad * kQuad; }
  // The last column that a thread of this warp holds, or more.
  __device__ int lastOfWarp() const {
    return firstColumn + (warpId() * kWarpSize + kWarpSize - 1) / down * kQuad + kQuad - 1;
  }
};

// Where warps that share a quad meet: a value from each, for each column.
template <class U>
struct Partials {
  U at[kQuad * kMostTileThreads / kWarpSize];
};

// Joins each column's values over the threads that share it, and gives all of them the results.
template <int Lanes, class U, class Join>
class Joiner {
 public:
  __device__ Joiner(const Seat<Lanes>& seat, Partials<U>& partials, Join join)
      : seat_(seat), partials_(partials), join_(join) {}

  // If several warps share a quad, `warps` of the block must call this together.
  __device__ __forceinline__ void operator()(U (&x)[kQuad], int warps) const {
    constexpr int kLanes = Seat<Lanes>::kLanes;
    if constexpr (kLanes <= 4) {
#pragma unroll
      for (int j = 0; j < kQuad; ++j) x[j] = among<kLanes>(x[j]);
    } else {
      // Each quarter of the lanes takes one column, which halves the shuffles.
      const int lane = laneId();
      const U even = trade(x[0], x[2], kLanes / 2), odd = trade(x[1], x[3], kLanes / 2);
      U own = among<kLanes / 4>(trade(even, odd, kLanes / 4));
      if constexpr (Seat<Lanes>::kIsWide) {
        if (lane % 8 == 0) partials_.at[threadIdx.x / kWarpSize * kQuad + lane / 8] = own;
        TileBarrier::wait(warps);
        own = ofColumn(seat_.quad, lane / 8);
      }
#pragma unroll
      for (int j = 0; j < kQuad; ++j) x[j] = __shfl_sync(kAllLanes, own, j * kLanes / 4, kLanes);
    }
  }

  // Afterwards, where several warps share a quad: the result of any column of the block.
  __device__ __forceinline__ U ofColumn(int quad, int j) const {
    const int warps = seat_.down / kWarpSize, own = laneId() % 8;
    const U* const first = partials_.at + (quad * warps + own) * kQuad + j;
    return among<8>(
        join_(own < warps ? first[0] : U{0}, own + 8 < warps ? first[8 * kQuad] : U{0}));
  }

  template <int Width>
  __device__ __forceinline__ U among(U x) const {
#pragma unroll
    for (int step = 1; step < Width; step *= 2) x = join_(x, __shfl_xor_sync(kAllLanes, x, step));
    return x;
  }

 private:
  __device__ __forceinline__ U trade(U low, U high, int step) const {
    const bool isHigh = threadIdx.x & step;
    return join_(isHigh ? high : low, __shfl_xor_sync(kAllLanes, isHigh ? low : high, step));
  }

  const Seat<Lanes>& seat_;
  Partials<U>& partials_;
  Join join_;
};

struct Plus {
  template <class U>
  __device__ U operator()(U x, U y) const {
    return x + y;
  }
};

template <class T, int Lanes>
struct Tile {
  static constexpr int kWord = kWordOf<T>, kRows = kTileGroups * kWord;
  // This thread's rows of a column. Groups before the one that a step starts from are left out.
  using Column = Packet<T>[kTileGroups];

  const Seat<Lanes> seat;
  T a[kRows][kQuad];

  __device__ explicit Tile(const Seat<Lanes>& seat) : seat(seat) {}

  __device__ int groupRows() const { return seat.down * kWord; }
  __device__ int rowOf(int i) const { return i / kWord * groupRows() + seat.r * kWord + i % kWord; }

  // Calls visit(element, i, j).
  template <class Visit>
  __device__ __forceinline__ void forEach(Visit visit) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kQuad; ++j) visit(a[i][j], i, j);
    }
  }

  // `first` is row 0 of this thread's quad, of which only the columns from `begin` to `end` are
  // read.
  __device__ __forceinline__ void load(const T* first, int64_t rowStride, int64_t columnStride,
                                       int rows, int begin, int end) {
    const bool isWhole = begin <= 0 && end >= kQuad;
    if (isWhole && columnStride == 1 && isOnWords(first, rowStride)) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (rowOf(i) >= rows) continue;
        const Quad<T> x = *reinterpret_cast<const Quad<T>*>(first + rowOf(i) * rowStride);
#pragma unroll
        for (int j = 0; j < kQuad; ++j) a[i][j] = x.at[j];
      }
    } else if (isWhole && rowStride == 1 && rows % kWord == 0 && isOnWords(first, columnStride)) {
#pragma unroll
      for (int word = 0; word < kTileGroups * kQuad; ++word) {
        const int i = word / kQuad * kWord, j = word % kQuad;
        if (rowOf(i) >= rows) continue;
        const auto x = *reinterpret_cast<const Packet<T>*>(first + j * columnStride + rowOf(i));
#pragma unroll
        for (int e = 0; e < kWord; ++e) a[i + e][j] = x.at[e];
      }
    } else {
      forEach([&](T& x, int i, int j) {
        if (rowOf(i) < rows && j >= begin && j < end) {
          x = first[rowOf(i) * rowStride + j * columnStride];
        }
      });
    }
  }

  __device__ __forceinline__ void store(T* first, int64_t rowStride, int64_t columnStride, int rows,
                                        int columns) {
    if (columns >= kQuad && columnStride == 1 && isOnWords(first, rowStride)) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (rowOf(i) >= rows) continue;
        *reinterpret_cast<Quad<T>*>(first + rowOf(i) * rowStride) = {a[i][0], a[i][1], a[i][2],
                                                                     a[i][3]};
      }
    } else {
      forEach([&](T& x, int i, int j) {
        if (rowOf(i) < rows && j < columns) first[rowOf(i) * rowStride + j * columnStride] = x;
      });
    }
  }

  template <int Group>
  __device__ __forceinline__ void multiply(const Column& x, T (&sums)[kQuad]) const {
#pragma unroll
    for (int i = Group * kWord; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kQuad; ++j) {
        sums[j] = fma(x[i / kWord].at[i % kWord], a[i][j], i == Group * kWord ? T{0} : sums[j]);
      }
    }
  }

  template <int Group>
  __device__ __forceinline__ void subtract(const Column& x, const T (&weights)[kQuad]) {
#pragma unroll
    for (int i = Group * kWord; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kQuad; ++j)
        a[i][j] = fma(-x[i / kWord].at[i % kWord], weights[j], a[i][j]);
    }
  }

  // Applies the first `count` stored reflectors, the last first unless `rising`. They have
  // `rows` rows. If several warps share a quad, the whole block must call this.
  __device__ __forceinline__ void reflect(const Reflectors<T>& reflectors, int rows, int count,
                                          bool rising, Partials<T> (&partials)[2]) {
#pragma unroll 1
    for (int turn = 0; turn < kTileGroups; ++turn) {
      const int group = rising ? turn : kTileGroups - 1 - turn;
      const int low = group * groupRows(), high = min(count, (group + 1) * groupRows());
      if (low >= high) continue;
      withIndex(group, [&]<int Group>() {
        reflectFrom<Group>(reflectors, rows, rising ? low : high - 1, high - low, rising ? 1 : -1,
                           partials);
      });
    }
  }

 private:
  // Each reflector is fetched while the one before it is applied.
  template <int Group>
  __device__ __forceinline__ void reflectFrom(const Reflectors<T>& reflectors, int rows, int k,
                                              int count, int step, Partials<T> (&partials)[2]) {
    const T* v = reflectors.v + seat.item * reflectors.member + k * reflectors.pitch + rowOf(0);
    const T* tau = reflectors.tau + seat.item * reflectors.tauMember + k;
    Column x, next = {};
    T nextTau;
    const auto fetch = [&] {
#pragma unroll
      for (int g = Group; g < kTileGroups; ++g) {
        if (rowOf(g * kWord) < rows)
          next[g] = *reinterpret_cast<const Packet<T>*>(v + g * groupRows());
      }
      nextTau = *tau;
      v += step * reflectors.pitch, tau += step;
    };
    fetch();
#pragma unroll 1
    for (; count > 0; --count, k += step) {
#pragma unroll
      for (int g = Group; g < kTileGroups; ++g) x[g] = next[g];
      const T gain = fabs(nextTau);
      if (count > 1) fetch();
      T sums[kQuad];
      multiply<Group>(x, sums);
      Joiner(seat, partials[k & 1], Plus{})(sums, blockDim.x / kWarpSize);
#pragma unroll
      for (int j = 0; j < kQuad; ++j) sums[j] *= gain;
      subtract<Group>(x, sums);
    }
  }
};

}  // namespace batchlin::cuda
