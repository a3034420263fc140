// What softmax and cumsum share: a tile of [slabs][length][width] that a block changes in shared
// memory, and the threads that share each of its lines.
//
// A tile is several whole slabs, or some terms of some columns of one. Which thread has which term
// depends on the shape alone, and never on an address.
#pragma once

#include "cuda/strided/staging.cuh"
#include "native/core/lines.h"

namespace batchlin::cuda {

template <class Stored>
struct LineTiling {
  int64_t allSlabs, length, width;
  bool whole;  // The staged runs are slabs, and not rows.
  int slabs, terms;
  Divisor columns, columnTiles, termTiles;
  int laneBits;  // 2^laneBits threads share a line.
  Staging<Stored> staging;

  // As many whole slabs as fit in `room` elements, one at least.
  static LineTiling ofSlabs(const LineParams& p, int64_t room, int threads) {
    const int64_t slab = p.length * p.width;
    const bool shareWarps = p.width < kWarpSize && room / slab > threads / kWarpSize;
    const Staging<Stored> staging(slab, slab, shareWarps && slab > kPerChunk<Stored>);
    int64_t slabs = std::max<int64_t>(room / slab, 1);
    // A whole number of lines for each thread, or of threads for each line.
    const int64_t lines = slabs * p.width;
    const int64_t even =
        lines > threads ? lines / threads * threads : std::bit_floor<uint64_t>(lines);
    slabs = std::clamp<int64_t>(even / p.width, 1, p.slabs);
    return {p, true, slabs, p.length, p.width, staging, threads};
  }

  static LineTiling ofPart(const LineParams& p, int64_t terms, int64_t columns, int threads) {
    return {p, false, 1, terms, columns, Staging<Stored>(columns, p.width, false), threads};
  }

  int64_t tiles() const {
    return partsOf(allSlabs, slabs) * termTiles.value() * columnTiles.value();
  }
  size_t sharedBytes() const { return staging.sharedBytes(whole ? slabs : terms); }

 private:
  LineTiling(const LineParams& p, bool whole, int64_t slabs, int64_t terms, int64_t columns,
             const Staging<Stored>& staging, int threads)
      : allSlabs(p.slabs),
        length(p.length),
        width(p.width),
        whole(whole),
        slabs(static_cast<int>(slabs)),
        terms(static_cast<int>(terms)),
        columns(columns),
        columnTiles(partsOf(p.width, columns)),
        termTiles(partsOf(p.length, terms)),
        laneBits(
            std::bit_width<uint64_t>(std::clamp<int64_t>(threads / (slabs * columns), 1, terms)) -
            1),
        staging(staging) {}
};

// A block's tile. Every thread of the block makes each call.
template <class Stored, int Threads>
class LineTile {
 public:
  // Tiles are numbered along the columns first, and then along the terms.
  __device__ LineTile(const LineTiling<Stored>& tiling, uint32_t number) : tiling_(tiling) {
    const auto [others, columnTile] = tiling.columnTiles.divide(number);
    const auto [slabTile, termTile] = tiling.termTiles.divide(others);
    const int64_t slab = int64_t{slabTile} * tiling.slabs, top = int64_t{termTile} * tiling.terms;
    const int64_t left = int64_t{columnTile} * tiling.columns.value();
    const int slabs = partAt(slab, tiling.allSlabs, tiling.slabs);
    const int columns = partAt(left, tiling.width, tiling.columns.value());
    terms = partAt(top, tiling.length, tiling.terms);
    pitch = tiling.whole ? columns : tiling.staging.pitch();
    place = termTile;
    chain = int64_t{slabTile} * tiling.columnTiles.value() + columnTile;
    lines_ = slabs * columns;
    runs_ = tiling.whole ? slabs : terms;
    runLength_ = tiling.whole ? terms * columns : columns;
    offset_ = (slab * tiling.length + top) * tiling.width + left;
  }

  // Stages the tile, calls change(line, its first term, its count of terms) for each of the
  // thread's lines, and writes the tile out. Spare threads get a line without terms.
  template <class Change>
  __device__ void rewrite(void* shared, const Stored* from, Stored* to, Change change) const {
    const Staging<Stored>& staging = tiling_.staging;
    Stored* const tile = const_cast<Stored*>(
        staging.template fetch<Threads>(shared, from + offset_, runs_, runLength_));
    const int atOnce = Threads >> tiling_.laneBits;
    const int mine =
        tiling_.width == 1 ? threadIdx.x >> tiling_.laneBits : threadIdx.x & (atOnce - 1);
#pragma unroll 1
    for (int first = 0; first < lines_; first += atOnce) {
      const int line = first + mine;
      const auto [slab, column] = tiling_.columns.divide(min(line, lines_ - 1));
      change(line, tile + slab * staging.pitch() + column, line < lines_ ? terms : 0);
    }
    __syncthreads();
    staging.template send<Threads>(to + offset_, tile, runs_, runLength_);
  }

  int terms;
  int pitch;      // From one term to the next in shared memory.
  int64_t chain;  // The tiles of a chain have the same lines,
  int place;      // and this many of them come before this one.

 private:
  const LineTiling<Stored>& tiling_;
  int lines_, runs_, runLength_;
  int64_t offset_;
};

// The threads that share a line: neighbours for a row, and otherwise evenly spaced in the block.
template <int Threads>
class Lanes {
 public:
  template <class Stored>
  __device__ explicit Lanes(const LineTiling<Stored>& tiling)
      : Lanes(tiling.laneBits, tiling.width == 1) {}

  __device__ Lanes(int laneBits, bool neighbours)
      : count(1 << laneBits),
        spacing_(neighbours ? 1 : Threads >> laneBits),
        bits_((count - 1) * spacing_) {
    own = (threadIdx.x & bits_) >> (__ffs(spacing_) - 1);
  }

  template <class Value>
  struct Scanned {
    Value before, all;
  };

  // Merges the values of the lanes before this one, and of all. Every thread of the block calls it.
  template <class Value, class Merge>
  __device__ Scanned<Value> scan(Value value, Value none, Merge merge) const {
    const int inWarp = bits_ % kWarpSize, earlier = laneId() & inWarp;
    Scanned<Value> result{none, value};
    if (inWarp != 0) {
#pragma unroll 1
      for (int gap = spacing_; gap <= inWarp; gap *= 2) {
        const Value other = fromLane(value, laneId() - gap);
        if (gap <= earlier) value = merge(other, value);
      }
      const Value previous = fromLane(value, laneId() - spacing_);
      result = {earlier > 0 ? previous : none, fromLane(value, laneId() | inWarp)};
    }
    const int across = bits_ - inWarp;
    if (across == 0) return result;

    __shared__ uint64_t storage[Threads * sizeof(Value) / 8];
    Value* const totals = reinterpret_cast<Value*>(storage);
    __syncthreads();
    totals[threadIdx.x] = result.all;
    __syncthreads();
    result.all = none;
#pragma unroll 1
    for (int at = 0; at <= across; at += max(spacing_, kWarpSize)) {
      if (at == (threadIdx.x & across)) result.before = merge(result.all, result.before);
      result.all = merge(result.all, totals[(threadIdx.x & ~across) + at]);
    }
    return result;
  }

  const int count;
  int own;

 private:
  template <class Value>
  __device__ static Value fromLane(Value value, int lane) {
    uint32_t words[sizeof(Value) / 4];
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (uint32_t& word : words) word = __shfl_sync(kAllLanes, word, lane & (kWarpSize - 1));
    return bitCast<Value>(words);
  }

  const int spacing_;
  const int bits_;  // Those of the thread's index that tell the lanes apart.
};

// Calls visit(batch) on `count` terms that lie `step` apart, a few at a time so that their loads
// are in flight together.
template <bool Writes, class Stored, class Visit>
__device__ __forceinline__ void forTerms(Stored* at, int count, int step, Visit visit) {
  constexpr int kBatch = 4;
  const auto take = [&]<int Count>() {
    Arithmetic<Stored> terms[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) terms[i] = convert<Arithmetic<Stored>>(at[i * step]);
    visit(terms);
#pragma unroll
    for (int i = 0; Writes && i < Count; ++i) at[i * step] = convert<Stored>(terms[i]);
    at += Count * step;
    count -= Count;
  };
#pragma unroll 1
  while (count >= kBatch) take.template operator()<kBatch>();
#pragma unroll 1
  while (count > 0) take.template operator()<1>();
}

}  // namespace batchlin::cuda
