// Householder QR of items that each fit a block's registers: see tile_shape.h.
//
// Writes R, with the signs of its rows, and on request the reflectors.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/qr/tile.cuh"

namespace batchlin::cuda {

// What the lanes that share a quad keep of each column until it is stored.
template <class T>
struct alignas(16) ColumnNotes {
  Householder<T> reflections[kQuad];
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
                            const Seat<Lanes>& place, std::byte* shared, Partials<T>& partials)
      : Base(place), step_(step), room_(shape), partials_(partials) {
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
    Joiner(seat, reinterpret_cast<Partials<unsigned>&>(partials_),
           [](unsigned x, unsigned y) { return max(x, y); })(sizes, warps());
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      const ColumnScale<T> own(sizes[j]);
      const int column = seat.column() + j;
      if (step_.exponents && seat.active && seat.r == 0 && column < step_.source.columns) {
        step_.exponentOf(seat.item, column) = -own.exponent();
      }
      if (!own.isFinite() && column < step_.source.n) atomicOr(&spoilt, 1u << seat.team);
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

  // A warp leaves after its last column, and the barriers count only those that are left.
  __device__ __forceinline__ void factor() {
    const int ownEnd = min(seat.lastOfWarp() + 1, step_.count);
    int k = 0, present = warps();
#pragma unroll 1
    for (int group = 0; k < ownEnd; ++group) {
      withIndex(group, [&]<int Group>() {
#pragma unroll 1
        for (const int groupEnd = min(ownEnd, (Group + 1) * groupRows()); k < groupEnd; ++k) {
          publishPivot<Group>(k);
          TileBarrier::wait(present);
          present = warps() - k / kQuad * seat.down / kWarpSize;
          clearColumn<Group>(k, present);
        }
      });
    }
    // Tells the rest that it has read the last pivot.
    if (k < step_.count) TileBarrier::wait(present);
  }

  __device__ __forceinline__ void storeReflectors(const Reflectors<T>& to) {
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      const int column = seat.column() + j;
      if (!seat.active || column >= step_.count) continue;
      const Householder<T> h = notes_->reflections[j];
      if (seat.r == 0) to.tau[seat.item * to.tauMember + column] = signedTau(h);
      T* const first = to.v + seat.item * to.member + column * to.pitch;
#pragma unroll
      for (int i = 0; i < kRows; i += kWord) {
        Packet<T> v;
#pragma unroll
        for (int e = 0; e < kWord; ++e) {
          v.at[e] = rowOf(i + e) > column ? a[i + e][j] * h.scale : T(rowOf(i + e) == column);
        }
        if (rowOf(i) < step_.source.runs.rows) *reinterpret_cast<Packet<T>*>(first + rowOf(i)) = v;
      }
    }
  }

  __device__ __forceinline__ void storeR() {
    if (!seat.active) return;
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
    const int64_t columns = step_.source.columns;
    Base::store(step_.rOf(seat.item) + seat.column(), columns, 1, step_.rRows,
                columns - seat.column());
  }

 private:
  __device__ static int warps() { return blockDim.x / kWarpSize; }
  __device__ static bool leadsLanes() { return threadIdx.x % kLanes == 0; }

  // Shares what is under the pivot, and the pivot's row.
  template <int Group>
  __device__ __forceinline__ void publishPivot(int k) {
    const int place = k - rowOf(Group * kWord);
    if (seat.active && seat.quad == k / kQuad) {
      Packet<T>* const to = pivotColumn_ + (k & 1) * room_.columnWords;
      withIndex(k % kQuad, [&]<int J>() {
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
    const int place = k - rowOf(Group * kWord);
    typename Base::Column x;
#pragma unroll
    for (int g = Group; g < kTileGroups; ++g) {
      x[g] = pivotColumn_[(k & 1) * room_.columnWords + g * seat.down];
    }
    const Quad<T>* const pivotRow = pivotRow_ + (k & 1) * room_.rowQuads;
    const T pivot = pivotRow[k / kQuad].at[k % kQuad];
    const Quad<T> row = pivotRow[seat.quad];

    const Joiner add(seat, partials_, Plus{});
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
    if constexpr (Seat<Lanes>::kIsWide) squares = add.ofColumn(k / kQuad, k % kQuad);

    // The column is v over its scale, once `head` stands in the pivot's place.
    const auto h = Householder<T>::of(pivot, squares);
    const T head = pivot - h.beta, gain = h.tau * h.scale;
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      sums[j] = seat.column() + j > k ? fma(h.scale, sums[j], row.at[j]) * gain : 0;
    }
#pragma unroll
    for (int e = 0; e < kWord; ++e) x[Group].at[e] = e == place ? head : x[Group].at[e];
    Base::template subtract<Group>(x, sums);

    if (static_cast<unsigned>(place) < kWord && hasSignBit(h.beta)) {
      negated_ |= 1u << (Group * kWord + place);
    }
    if (leadsLanes() && seat.quad == k / kQuad) notes_->reflections[k % kQuad] = h;
  }

  const FactorStep<T>& step_;
  const TileRoom<T> room_;
  Partials<T>& partials_;
  Packet<T>* pivotColumn_;
  Quad<T>* pivotRow_;
  ColumnNotes<T>* notes_;
  unsigned negated_ = 0;  // A bit for each of this thread's rows.
};

template <class T, int Lanes>
__global__ void __launch_bounds__(kMostTileThreads)
    factorTileKernel(const __grid_constant__ FactorStep<T> step,
                     const __grid_constant__ Reflectors<T> to,
                     const __grid_constant__ TileShape shape) {
  extern __shared__ __align__(16) std::byte tileShared[];
  __shared__ Partials<T> partials;
  __shared__ unsigned spoilt;
  if (threadIdx.x == 0) spoilt = 0;
  awaitEarlierKernels();
  const Seat<Lanes> seat(shape, step.items, blockIdx.x, 0);
  TileFactoriser<T, Lanes> tile(step, shape, seat, tileShared, partials);
  tile.load();
  __syncthreads();
  tile.scale(spoilt);
  tile.factor();
  __syncwarp();
  if (to.v) tile.storeReflectors(to);
  tile.storeR();
}

template <class T>
void factorTiles(const Context& context, const FactorStep<T>& step, const Reflectors<T>& to) {
  const auto shape = TileShape::of<T>(step.source.runs.rows, step.source.columns, kMostTileThreads);
  requirePlan(shape.parts == 1, "the matrix does not fit one block");
  shape.withLanes([&]<int Lanes>() {
    launch<factorTileKernel<T, Lanes>>(
        context, {shape.blocks(step.items), shape.threads, TileRoom<T>(shape).bytes()}, step, to,
        shape);
  });
}

}  // namespace batchlin::cuda
