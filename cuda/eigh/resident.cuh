// Householder's reduction of a matrix whose triangle lies on chip, in a square team of blocks.
//
// Indices count from the matrix's end, so that the pivot is always the highest. The entry below the
// pivot is the head, and x is the pivot's column below that. One pass applies a step's update and
// multiplies by the next x, whose norm is not needed until afterwards: with c the head's column,
// the reflector is v = e(head) + scale x, and A v = c + scale A x. So the blocks meet once a step,
// and each makes the entries of v, w and the next x for its own rows and columns.
#pragma once

#include "cuda/eigh/held_tile.cuh"
#include "cuda/eigh/mail.cuh"
#include "cuda/eigh/reduction.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda::eigen {

// A thread has up to `Slots`, with `Kept` words in registers. With more than one of `Blocks` to a
// multiprocessor, a block works alone.
template <class T, int Slots, int Kept, int Blocks>
struct Holding {
  using Element = T;
  using Tile = HeldTile<T, Slots, Kept>;
  static constexpr int kSlots = Slots, kBlocks = Blocks, kWords = Slots / Tile::kWord;

  // Then come the partial sums, and the words that registers do not hold.
  struct Shared {
    StepVectors<T, Slots> sides[2];  // Rows, and columns.
    Spread<T, Slots> c;
    Word<T> forms[kHolders / Tile::kWord];
    alignas(16) T scale, tau, shift, headOfW;
    T headOfX;
  };

  // lib/plan/eigh-stages.ts has the same sum.
  static size_t sharedBytes(int groups) {
    const int spilled = std::max(Tile::wordsBefore(groups * kGroup) - Kept, 0);
    return sizeof(Shared) + groups * Tile::kGroupWords * sizeof(Partials<T>) +
           spilled * kHolders * sizeof(Word<T>);
  }
};

__host__ __device__ inline int groupsFor(int order, int side) {
  return ceilDiv(order, kGroup * kAcross * side);
}

// The places of a team's letters. A band is the rows, or the columns, that a block has.
template <class Held>
struct Addresses {
  static constexpr int kVector = Held::kWords * kAcross;
  static constexpr int kRecord = 4 / Held::Tile::kWord;

  int side;

  // Source 0 is c. The others are the sums of the 2 * side blocks' rows or columns.
  __host__ __device__ int vector(int band, int source) const {
    return (band * (2 * side + 1) + source) * kVector;
  }
  __host__ __device__ int form(int block) const { return vector(side, 0) + block; }
  __host__ __device__ int record(int band) const { return form(side * side) + band * kRecord; }
  __host__ __device__ int size() const { return ceilDiv(record(side), 8) * 8; }
};

template <class Held>
class Resident {
  using T = typename Held::Element;
  using Tile = typename Held::Tile;
  using Shared = typename Held::Shared;
  static constexpr int kWord = Tile::kWord, kLastWarp = kHolders / kWarpSize - 1;

 public:
  __device__ Resident(const Reduction<T>& matrix, int first, int side, Letter* boxes,
                      Shared& shared)
      : m_(matrix),
        order_(matrix.n - first),
        side_(Held::kBlocks == 1 ? side : 1),
        rowBand_(blockIdx.x / side_ % side_),
        columnBand_(blockIdx.x % side_),
        warp_(warpId()),
        addresses_{side_},
        boxes_(boxes),
        patience_(matrix.fault),
        shared_(shared),
        partials_(reinterpret_cast<Partials<T>*>(&shared + 1)),
        tile_(&partials_[groupsFor(order_, side_) * Tile::kGroupWords][0][0][0]) {}

  // Until `rest` rows are left.
  __device__ __forceinline__ void run(int rest) {
    load();
    for (Head head(order_ - 2, side_); head.index >= 0 || rest > 0; head.fall(side_)) {
      const bool done = head.index < rest - 1;
      const int groups = done ? groupsFor(rest, side_) : head.slot / kGroup + 1;
      __syncthreads();
      const T form = tile_.sweep(groups, shared_.sides, seat_, partials_);
      if (done) return keepReflector(head), store(rest);
      reinterpret_cast<T*>(shared_.forms)[threadIdx.x] = form;
      if (head.within == rowBand_ * kAcross + seat_.row) {
        tile_.copyRow(head.slot, shared_.c, seat_.column);
      }
      __syncthreads();
      advance(head, groups * Tile::kGroupWords);
    }
  }

 private:
  struct Head {
    int index, slot, within;

    __device__ Head(int index, int side)
        : index(index), slot(index / (kAcross * side)), within(index % (kAcross * side)) {}

    __device__ void fall(int side) {
      --index;
      if (--within < 0) --slot, within = kAcross * side - 1;
    }
    __device__ int band() const { return static_cast<unsigned>(within) / kAcross; }
    __device__ int place() const { return static_cast<unsigned>(within) % kAcross; }
    __device__ int word() const { return static_cast<unsigned>(slot) / kWord; }
    __device__ int element() const { return static_cast<unsigned>(slot) % kWord; }
  };

  // The sums that a reflection needs: of x's squares, and the head's entries of A x, c and x.
  struct alignas(16) Record {
    T squares, product, c, x;
  };
  // Between passes a warp has a word of slots: half of its lanes for rows, and half for columns.
  struct Entries {
    Word<T> product, c;
  };

  __device__ int ownSide() const { return laneId() / kAcross; }
  __device__ int ownPlace() const { return laneId() % kAcross; }
  __device__ int ownBand() const { return ownSide() ? columnBand_ : rowBand_; }
  __device__ int indexOf(int slot, int band, int place) const {
    return (slot * side_ + band) * kAcross + place;
  }
  __device__ int ownIndex(int e) const { return indexOf(warp_ * kWord + e, ownBand(), ownPlace()); }
  // For i >= j.
  __device__ T& entry(int i, int j) const {
    return (m_.a + int64_t{m_.n - 1} * (m_.pitch + 1))[-i * m_.pitch - j];
  }

  __device__ __forceinline__ void load() {
    const int pivot = order_ - 1;
    tile_.fill(groupsFor(order_, side_), [&](int rowSlot, int columnSlot) {
      const int i = indexOf(rowSlot, rowBand_, seat_.row);
      const int j = indexOf(columnSlot, columnBand_, seat_.column);
      if (columnSlot < rowSlot) return i < order_ ? entry(i, j) : T{0};
      return max(i, j) < order_ ? entry(max(i, j), min(i, j)) : T{0};
    });
    if (warp_ < Held::kWords) {
      Word<T> x;
#pragma unroll
      for (int e = 0; e < kWord; ++e) {
        x.v[e] = ownIndex(e) < pivot - 1 ? entry(pivot, ownIndex(e)) : 0;
      }
      setVectors({}, {}, x);
    }
    if (threadIdx.x > 0) return;
    if (pivot > 0) shared_.headOfX = entry(pivot, pivot - 1);
    if (rowBand_ + columnBand_ == 0) m_.diagonal[m_.n - order_] = entry(pivot, pivot);
  }

  __device__ __forceinline__ void store(int rest) const {
    tile_.empty(groupsFor(rest, side_), [&](int rowSlot, int columnSlot, T x) {
      if (columnSlot > rowSlot) return;
      const int i = indexOf(rowSlot, rowBand_, seat_.row);
      const int j = indexOf(columnSlot, columnBand_, seat_.column);
      if (i < rest && (columnSlot < rowSlot || j <= i)) entry(i, j) = x;
    });
  }

  __device__ void setVectors(const Word<T>& v, const Word<T>& w, const Word<T>& x) const {
    auto& own = shared_.sides[ownSide()];
    own.v[warp_][ownPlace()] = v, own.w[warp_][ownPlace()] = w, own.x[warp_][ownPlace()] = x;
  }

  // The last warp, which is the least likely to have entries, makes the reflection.
  __device__ __forceinline__ void advance(const Head& head, int words) {
    const Mail mail(boxes_, addresses_.size(), order_ - 2 - head.index);
    Entries entries;
    if (warp_ < words) entries = sumEntries(head, mail);
    if (warp_ == kLastWarp) {
      T form;
      Record record = sumScalars(head, words, form);
      if (side_ > 1) tradeScalars(head, mail, record, form);
      reflect(head, record, form);
    }
    if (warp_ < words) keepReflector(head);
    if (warp_ < words && side_ > 1) entries = receiveEntries(mail);
    __syncthreads();
    if (warp_ < words) makeVectors(head, entries);
  }

  __device__ __forceinline__ Entries sumEntries(const Head& head, const Mail& mail) const {
    const Word<T>* const parts = partials_[warp_][ownSide()][ownPlace()];
    Word<T> product = parts[0], other = parts[1];
#pragma unroll
    for (int i = 2; i < kAcross; i += 2) addTo(product, parts[i]), addTo(other, parts[i + 1]);
    addTo(product, other);
    const Word<T> c = shared_.c[warp_][ownPlace()];
    if (side_ == 1) {
#pragma unroll
      for (T& sum : product.v) sum += __shfl_xor_sync(kAllLanes, sum, kAcross);
    } else {
      const int place = warp_ * kAcross + ownPlace();
      const int source = 1 + (ownSide() ? side_ + rowBand_ : columnBand_);
      mail.send(addresses_.vector(ownBand(), source) + place, product);
      if (ownSide() && rowBand_ == head.band())
        mail.send(addresses_.vector(columnBand_, 0) + place, c);
    }
    return {product, c};
  }

  __device__ __forceinline__ Entries receiveEntries(const Mail& mail) {
    constexpr int kAtOnce = 9;
    const Letter* own = mail.at(addresses_.vector(ownBand(), 0) + warp_ * kAcross + ownPlace());
    Entries entries{};
#pragma unroll 1
    for (int first = 0; first <= 2 * side_; first += kAtOnce) {
      Word<T> words[kAtOnce];
      const auto from = [&](int i) {
        return Expected{i <= 2 * side_ - first, own + i * Addresses<Held>::kVector};
      };
      mail.receive(words, from, patience_);
      own += kAtOnce * Addresses<Held>::kVector;
      if (first == 0) entries.c = words[0];
      if (first > 0) addTo(entries.product, words[0]);
#pragma unroll
      for (int i = 1; i < kAtOnce; ++i) addTo(entries.product, words[i]);
    }
    return entries;
  }

  // The block's shares. The record means something only in the blocks that hold the head's row, and
  // its entries only in the one that holds its column too.
  __device__ __forceinline__ Record sumScalars(const Head& head, int words, T& form) const {
    Word<T> forms = shared_.forms[laneId()];
#pragma unroll
    for (int i = kWarpSize; i < kHolders / kWord; i += kWarpSize) {
      addTo(forms, shared_.forms[i + laneId()]);
    }
    form = forms.v[0];
#pragma unroll
    for (int e = 1; e < kWord; ++e) form += forms.v[e];
    T squares = 0;
#pragma unroll
    for (int j = 0; j < Held::kWords; j += 2) {
      if (j + ownSide() >= words) continue;
      const Word<T> x = shared_.sides[1].x[j + ownSide()][ownPlace()];
      squares += addProducts(T{0}, x, x);
    }
    const T product = partials_[head.word()][0][head.place()][ownPlace()].v[head.element()];
    const T c = shared_.c[head.word()][head.place()].v[head.element()], x = shared_.headOfX;
    form = foldLanes(form);
    return {foldLanes(squares), foldLanes<kAcross>(product), c, x};
  }

  __device__ __forceinline__ void tradeScalars(const Head& head, const Mail& mail, Record& record,
                                               T& form) {
    constexpr int kRecord = Addresses<Held>::kRecord;
    constexpr int kForms = ceilDiv(kMostSide * kMostSide, kWarpSize);
    struct Packed {
      Word<T> words[kRecord];
    };
    if (laneId() == 0) mail.send(addresses_.form(rowBand_ * side_ + columnBand_), Word<T>{form});
    if (laneId() == 0 && rowBand_ == head.band()) {
      const Packed packed = bitCast<Packed>(record);
#pragma unroll
      for (int i = 0; i < kRecord; ++i)
        mail.send(addresses_.record(columnBand_) + i, packed.words[i]);
    }
    Word<T> words[kRecord + kForms];
    const Letter* const records = mail.at(addresses_.record(laneId()));
    const Letter* const forms = mail.at(addresses_.form(laneId()));
    const auto from = [&](int i) {
      const int skipped = (i - kRecord) * kWarpSize;
      if (i < kRecord) return Expected{laneId() < side_, records + i};
      return Expected{laneId() + skipped < side_ * side_, forms + skipped};
    };
    mail.receive(words, from, patience_);
    form = 0;
#pragma unroll
    for (int i = 0; i < kForms; ++i) form += words[kRecord + i].v[0];
    form = foldLanes(form);
    const auto own = [&](int i) { return words[i / kWord].v[i % kWord]; };
    const auto ofHead = [&](int i) { return __shfl_sync(kAllLanes, own(i), head.band()); };
    record = {foldLanes<kAcross>(own(0)), foldLanes<kAcross>(own(1)), ofHead(2), ofHead(3)};
  }

  __device__ __forceinline__ void reflect(const Head& head, const Record& record, T form) const {
    const auto h = Householder<T>::of(record.x, record.squares);
    const T ofHead = fma(h.scale, record.product, record.c);
    const T whole = fma(h.scale, fma(h.scale, form, record.product), ofHead);
    const T shift = -h.tau * h.tau / 2 * whole, headOfW = fma(h.tau, ofHead, shift);
    if (laneId() > 0) return;
    shared_.scale = h.scale, shared_.tau = h.tau, shared_.shift = shift, shared_.headOfW = headOfW;
    if (rowBand_ + columnBand_ > 0) return;
    const int next = m_.n - 1 - head.index;
    m_.beside[next - 1] = h.beta, m_.tau[next] = h.tau;
    m_.diagonal[next] = fma(T{-2}, headOfW, record.c);
  }

  __device__ __forceinline__ void makeVectors(const Head& head, const Entries& entries) const {
    const T scale = shared_.scale, tau = shared_.tau, shift = shared_.shift;
    const T headOfW = shared_.headOfW;
    Word<T> v, w, x = shared_.sides[ownSide()].x[warp_][ownPlace()];
#pragma unroll
    for (int e = 0; e < kWord; ++e) {
      const int below = head.index - ownIndex(e);
      const T c = entries.c.v[e], product = fma(scale, entries.product.v[e], c);
      v.v[e] = below == 0 ? 1 : x.v[e] * scale;
      w.v[e] = below > 0 ? fma(tau, product, shift * v.v[e]) : below == 0 ? headOfW : 0;
      const T next = c - fma(v.v[e], headOfW, w.v[e]);
      x.v[e] = below > 1 ? next : 0;
      if (below == 1 && ownSide()) shared_.headOfX = next;
    }
    setVectors(v, w, x);
  }

  // Writes the step before's reflector to its pivot's row, while the warp would only wait. Every
  // block has been heard since it loaded its tile from there.
  __device__ __forceinline__ void keepReflector(const Head& head) const {
    if (rowBand_ != columnBand_ || head.index == order_ - 2) return;
    const auto& v = shared_.sides[0].v[warp_][ownPlace()];
#pragma unroll
    for (int pair = 0; pair < kWord; pair += 2) {
      const int e = pair + ownSide();
      if (ownIndex(e) <= head.index) entry(head.index + 2, ownIndex(e)) = v.v[e];
    }
  }

  const Reduction<T> m_;
  const int order_, side_, rowBand_, columnBand_, warp_;
  const Seat seat_;
  const Addresses<Held> addresses_;
  Letter* const boxes_;
  Patience patience_;
  Shared& shared_;
  Partials<T>* const partials_;
  Tile tile_;
};

template <class Held>
__global__ void __launch_bounds__(kHolders, Held::kBlocks)
    residentKernel(const Reduction<typename Held::Element> reduction, int first, int rest, int side,
                   Letter* boxes) {
  extern __shared__ uint4 shared[];
  const int64_t member = blockIdx.x / (side * side);
  if (boxes) boxes += member * 2 * Addresses<Held>{side}.size();
  awaitEarlierKernels();
  Resident<Held>(reduction.part(member, 1), first, side, boxes,
                 *reinterpret_cast<typename Held::Shared*>(shared))
      .run(rest);
}

template <class Held, class T>
void reduceHeld(const Context& context, const Reduction<T>& reduction, int side, int first,
                int end) {
  const int groups = groupsFor(reduction.n - first, side);
  const size_t sharedBytes = Held::sharedBytes(groups);
  requirePlan(side <= kMostSide && groups * kGroup <= Held::kSlots &&
                  sharedBytes <= static_cast<size_t>(context.facts.sharedMemoryPerBlock),
              "a team cannot hold its matrix");
  const size_t bytes =
      side == 1 ? 0 : reduction.batch * 2 * Addresses<Held>{side}.size() * sizeof(Letter);
  const Workspace boxes(context.pool, bytes);
  if (bytes > 0) check(cudaMemsetAsync(boxes.data(), 0, bytes, context.stream), "clearing memory");
  launchTeams<residentKernel<Held>>(context, reduction.batch, {side * side, kHolders}, sharedBytes,
                                    reduction, first, reduction.n - end, side,
                                    reinterpret_cast<Letter*>(boxes.data()));
}

// By the smaller holding where that will do.
template <class Small, class Large, class T>
void reduceByEither(const Context& context, const Reduction<T>& reduction, int side, int first,
                    int end) {
  const bool small = side == 1 && reduction.n - first <= Small::kSlots * kAcross;
  (small ? reduceHeld<Small, T> : reduceHeld<Large, T>)(context, reduction, side, first, end);
}

}  // namespace batchlin::cuda::eigen
