// Householder QR of items whose columns fit a block's registers: see tile_shape.h.
//
// A block applies the reflectors of the item's earlier parts as they appear in global memory, and
// then makes its own. Parts are drawn in order and wait only for earlier ones, so no wait can hang.
// Writes R, with the signs of its rows, and on request the reflectors, which may replace the
// source.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/qr/tile.cuh"

namespace batchlin::cuda {

// What the lanes that share a quad keep of each column until it is stored.
template <class T>
struct alignas(16) ColumnNotes {
  Reflection<T> reflections[kQuad];
  unsigned magnitudes[kQuad];
};

// Shared memory. The pivot's column and row come twice, so that a step needs only one barrier.
template <class T>
struct TileRoom {
  int columnWords, rowQuads, notes;

  // An odd count of words for each team keeps a warp's teams in different banks.
  __host__ __device__ explicit TileRoom(const TileShape& shape)
      : columnWords(shape.teams * (shape.down * kTileGroups + 1)),
        rowQuads(shape.teams * shape.across),
        notes(shape.threads / (shape.down < kWarpSize ? shape.down : kWarpSize)) {}

  size_t bytes() const {
    return 2 * (columnWords * sizeof(Packet<T>) + rowQuads * sizeof(Quad<T>)) +
           notes * sizeof(ColumnNotes<T>);
  }
};

template <class T, int Lanes>
class TileFactoriser : Tile<T, Lanes> {
  using Base = Tile<T, Lanes>;
  using Base::a, Base::seat, Base::kWord, Base::kRows, Base::rowOf, Base::groupRows, Base::forEach;
  static constexpr int kLanes = Seat<Lanes>::kLanes;

 public:
  __device__ TileFactoriser(const FactorStep<T>& step, const TileShape& shape,
                            const Seat<Lanes>& place, std::byte* shared, Partials<T> (&partials)[2])
      : Base(place), step_(step), shape_(shape), room_(shape), partials_(partials) {
    auto* const words = reinterpret_cast<Packet<T>*>(shared);
    auto* const quads = reinterpret_cast<Quad<T>*>(words + 2 * room_.columnWords);
    pivotColumn_ = words + seat.team * (seat.down * kTileGroups + 1) + seat.r;
    pivotRow_ = quads + seat.team * shape.across;
    notes_ = reinterpret_cast<ColumnNotes<T>*>(quads + 2 * room_.rowQuads) + threadIdx.x / kLanes;
  }

  __device__ __forceinline__ void load() {
    const QrSource<T>& source = step_.source;
    forEach([](T& x, int, int) { x = 0; });
    const int rows = seat.active ? source.runs.rowsOf(seat.item) : 0;
    const int ofA = source.n - seat.column(), ofBoth = source.columns - seat.column();
#pragma unroll 1
    for (int side = 0; side < 2; ++side) {
      const MatrixBatch<const T>& from = side == 0 ? source.a : source.b;
      const int begin = side == 0 ? 0 : max(ofA, 0), end = min(side == 0 ? ofA : ofBoth, kQuad);
      if (begin >= end) continue;
      const T* const first =
          source.runs.find(from, seat.item) + (side == 0 ? seat.column() : -ofA) * from.column;
      Base::load(first, from.row, from.column, rows, begin, end);
    }
  }

  // `spoilt` has a bit for each team, and starts as 0.
  __device__ __forceinline__ void scale(unsigned& spoilt) {
    unsigned sizes[kQuad] = {};
    forEach([&](T& x, int, int j) { sizes[j] = max(sizes[j], magnitudeOf(x)); });
    Joiner(seat, reinterpret_cast<Partials<unsigned>&>(partials_[0]),
           [](unsigned x, unsigned y) { return max(x, y); })(sizes, warps());
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      if (seat.active && seat.column() + j < step_.source.columns) {
        const int64_t entry = step_.entryOf(seat.item, seat.column() + j);
        if (step_.magnitudes) sizes[j] = step_.magnitudes[entry];
        if (step_.exponents && seat.r == 0)
          step_.exponents[entry] = -ColumnScale<T>(sizes[j]).exponent();
      }
      if (ColumnScale<T>(sizes[j]).isFinite() || seat.column() + j >= step_.source.n) continue;
      atomicOr(&spoilt, 1u << seat.team);
      if (step_.flags.spoilt && seat.r == 0) atomicOr(step_.flags.spoilt + seat.item, 1);
    }
    __syncthreads();
    T factors[kQuad];
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      if (spoilt >> seat.team & 1) sizes[j] = magnitudeOf(notANumber<T>());
      if (leadsLanes()) notes_->magnitudes[j] = sizes[j];
      factors[j] = ColumnScale<T>(sizes[j]).forward();
    }
    forEach([&](T& x, int, int j) { x *= factors[j]; });
  }

  __device__ __forceinline__ void applyEarlierParts() {
    const int end = min(seat.firstColumn, step_.count);
    for (int k = 0; k < end;) {
      const int known = min(awaitReflectors(k, end), end);
      Base::reflect(step_.reflectors, step_.source.runs.rows, k, known, true, partials_);
      k = known;
    }
  }

  // A warp leaves after its last column, and the barriers count only those that are left.
  __device__ __forceinline__ void factor() {
    const int end = min(seat.firstColumn + shape_.across * kQuad, step_.count);
    const int ownEnd = min(seat.lastOfWarp() + 1, end);
    int k = seat.firstColumn, present = warps();
    if (k >= end) return;
#pragma unroll 1
    for (int group = k / groupRows(); k < ownEnd; ++group) {
      withIndex(group, [&]<int Group>() {
#pragma unroll 1
        for (const int groupEnd = min(ownEnd, (Group + 1) * groupRows()); k < groupEnd; ++k) {
          publishPivot<Group>(k);
          TileBarrier::wait(present);
          present = warps() - (k - seat.firstColumn) / kQuad * seat.down / kWarpSize;
          clearColumn<Group>(k, present);
        }
      });
    }
    // Tells the rest that it has read the last pivot.
    if (k < end) TileBarrier::wait(present);
  }

  __device__ __forceinline__ void storeReflectors() {
    const Reflectors<T>& to = step_.reflectors;
    if (!to.v) return;
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      const int column = seat.column() + j;
      if (!seat.active || column >= step_.count) continue;
      const Reflection<T> reflection = notes_->reflections[j];
      const T toUnit = reflection.toUnit();
      if (seat.r == 0) to.tau[seat.item * to.tauMember + column] = reflection.signedTau();
      T* const first = to.v + seat.item * to.member + column * to.pitch;
#pragma unroll
      for (int i = 0; i < kRows; i += kWord) {
        Packet<T> v;
#pragma unroll
        for (int e = 0; e < kWord; ++e) {
          v.at[e] = rowOf(i + e) > column ? a[i + e][j] * toUnit : T(rowOf(i + e) == column);
        }
        if (rowOf(i) < step_.source.runs.rows) *reinterpret_cast<Packet<T>*>(first + rowOf(i)) = v;
      }
    }
    if (seat.firstColumn + shape_.across * kQuad >= step_.source.columns) return;
    __syncwarp();
    if (seat.active && leadsLanes() && seat.column() < step_.count) {
      __threadfence();
      atomicAdd(readyFlags() + seat.column() / kQuad, 1);
    }
  }

  __device__ __forceinline__ void storeR() {
    if (!seat.active) return;
    const int earlier = min(seat.firstColumn, step_.count);
    if (earlier > 0) {
      const T* const tau = step_.reflectors.tau + seat.item * step_.reflectors.tauMember;
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (rowOf(i) < earlier && hasSignBit(tau[rowOf(i)])) negated_ |= 1u << i;
      }
    }
    T back[kQuad], diagonal[kQuad];
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      back[j] = ColumnScale<T>(notes_->magnitudes[j]).back(step_.exponents != nullptr);
      diagonal[j] = seat.column() + j < step_.count ? fabs(notes_->reflections[j].beta) : T{0};
    }
    forEach([&](T& x, int i, int j) {
      const int below = rowOf(i) - seat.column();
      // 0 - x, unlike -x, leaves no negative zeros.
      const T above = negated_ >> i & 1 ? 0 - x : x;
      x = (below < j ? above : below == j ? diagonal[j] : T{0}) * back[j];
    });
    const MatrixBatch<T>& r = step_.r;
    Base::store(r.at + seat.item * r.member + seat.column(), r.row, 1, step_.rRows,
                step_.source.columns - seat.column());
  }

 private:
  __device__ static int warps() { return blockDim.x / kWarpSize; }
  __device__ static bool leadsLanes() { return threadIdx.x % kLanes == 0; }
  __device__ int* readyFlags() const { return step_.flags.ready + seat.item * step_.flags.member; }

  // Waits for reflector k, and gives the end of those that are known to be stored.
  __device__ __forceinline__ int awaitReflectors(int k, int end) const {
    const int quad = k / kQuad + laneId(), writers = seat.down / kLanes;
    while (true) {
      const bool isReady = quad * kQuad < end && loadAcquire(readyFlags() + quad) == writers;
      const unsigned missing = ~__ballot_sync(kAllLanes, isReady);
      if (missing & 1) continue;
      __syncwarp();
      return k + kQuad * (missing == 0 ? kWarpSize : __ffs(missing) - 1);
    }
  }

  // Shares what is under the pivot, and the pivot's row.
  template <int Group>
  __device__ __forceinline__ void publishPivot(int k) {
    const int place = k - rowOf(Group * kWord), local = k - seat.firstColumn;
    if (seat.active && seat.quad == local / kQuad) {
      Packet<T>* const to = pivotColumn_ + (k & 1) * room_.columnWords;
      withIndex(local % kQuad, [&]<int J>() {
#pragma unroll
        for (int g = Group; g < kTileGroups; ++g) {
          Packet<T> x;
#pragma unroll
          for (int e = 0; e < kWord; ++e)
            x.at[e] = g > Group || e > place ? a[g * kWord + e][J] : 0;
          to[g * seat.down] = x;
        }
      });
    }
    if (seat.active && static_cast<unsigned>(place) < kWord) {
      Quad<T> row;
#pragma unroll
      for (int i = 0; i < kWord * kQuad; ++i) {
        const int e = i / kQuad, j = i % kQuad;
        row.at[j] = e == 0 || e == place ? a[Group * kWord + e][j] : row.at[j];
      }
      pivotRow_[(k & 1) * room_.rowQuads + seat.quad] = row;
    }
  }

  // The products with the column are taken before its length is known, so that one join serves
  // both.
  template <int Group>
  __device__ __forceinline__ void clearColumn(int k, int present) {
    const int place = k - rowOf(Group * kWord), local = k - seat.firstColumn;
    typename Base::Column x;
#pragma unroll
    for (int g = Group; g < kTileGroups; ++g) {
      x[g] = pivotColumn_[(k & 1) * room_.columnWords + g * seat.down];
    }
    const Quad<T>* const pivotRow = pivotRow_ + (k & 1) * room_.rowQuads;
    const T pivot = pivotRow[local / kQuad].at[local % kQuad];
    const Quad<T> row = pivotRow[seat.quad];

    const Joiner add(seat, partials_[0], Plus{});
    T sums[kQuad], squares = 0;
    if constexpr (!Seat<Lanes>::kIsWide) {
      T halves[2] = {};
#pragma unroll
      for (int i = Group * kWord; i < kRows; ++i) {
        halves[i % 2] = fma(x[i / kWord].at[i % kWord], x[i / kWord].at[i % kWord], halves[i % 2]);
      }
      squares = add.template among<kLanes>(halves[0] + halves[1]);
    }
    Base::template multiply<Group>(x, sums);
    add(sums, present);
    if constexpr (Seat<Lanes>::kIsWide) squares = add.ofColumn(local / kQuad, local % kQuad);

    const auto reflection = Reflection<T>::of(pivot, squares);
    const T gain = reflection.gain();
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      sums[j] = seat.column() + j > k ? fma(reflection.head, row.at[j], sums[j]) * gain : 0;
    }
#pragma unroll
    for (int e = 0; e < kWord; ++e) x[Group].at[e] = e == place ? reflection.head : x[Group].at[e];
    Base::template subtract<Group>(x, sums);

    if (static_cast<unsigned>(place) < kWord && hasSignBit(reflection.beta)) {
      negated_ |= 1u << (Group * kWord + place);
    }
    if (leadsLanes() && seat.quad == local / kQuad) notes_->reflections[local % kQuad] = reflection;
  }

  const FactorStep<T>& step_;
  const TileShape& shape_;
  const TileRoom<T> room_;
  Partials<T> (&partials_)[2];
  Packet<T>* pivotColumn_;
  Quad<T>* pivotRow_;
  ColumnNotes<T>* notes_;
  unsigned negated_ = 0;  // A bit for each of this thread's rows.
};

template <class T, int Lanes>
__global__ void __launch_bounds__(kMostTileThreads)
    factorTileKernel(const __grid_constant__ FactorStep<T> step,
                     const __grid_constant__ TileShape shape, unsigned* tickets) {
  extern __shared__ __align__(16) std::byte tileShared[];
  __shared__ Partials<T> partials[2];
  __shared__ unsigned ticket, spoilt;
  awaitEarlierKernels();
  if (threadIdx.x == 0) {
    ticket = shape.parts > 1 ? countAround(tickets, gridDim.x - 1) : blockIdx.x;
    spoilt = 0;
  }
  __syncthreads();
  const int drawn = __shfl_sync(kAllLanes, ticket, 0);
  const Seat<Lanes> seat(shape, step.items, drawn % step.items, drawn / step.items);
  TileFactoriser<T, Lanes> tile(step, shape, seat, tileShared, partials);
  tile.load();
  tile.scale(spoilt);
  tile.applyEarlierParts();
  tile.factor();
  __syncwarp();
  tile.storeReflectors();
  tile.storeR();
}

template <class T>
void factorTiles(const Context& context, const FactorStep<T>& step, int threads) {
  const auto shape = TileShape::of<T>(step.source.runs.rows, step.source.columns, threads);
  shape.withLanes([&]<int Lanes>() {
    launch<factorTileKernel<T, Lanes>>(
        context, {shape.blocks(step.items), shape.threads, TileRoom<T>(shape).bytes()}, step, shape,
        context.counters);
  });
}

}  // namespace batchlin::cuda
