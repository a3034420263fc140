// Copies equally spaced runs of elements to shared memory and back, in whole chunks whatever their
// alignment.
//
// Each element keeps its place in its chunk, so a run brings up to 15 bytes from either side of it.
// They lie in the same allocation, and nobody uses them.
#pragma once

#include "cuda/common/ptx.cuh"
#include "cuda/strided/elements.cuh"
#include "cuda/strided/indexing.cuh"
#include "cuda/strided/instructions.cuh"

namespace batchlin::cuda {

template <class Stored>
class Staging {
 public:
  static constexpr int kChunk = kPerChunk<Stored>;

  Staging() = default;

  // Runs of up to `length` elements start `spacing` apart. If they will be read `across`, a warp's
  // lanes taking one each, their pitch avoids multiples of 32 bytes, which holds bank conflicts to
  // four ways.
  Staging(int64_t length, int64_t spacing, bool across) {
    const auto conflicts = [&](int64_t pitch) { return across && pitch % (2 * kChunk) == 0; };
    int64_t pitch = length;
    if (length != spacing || conflicts(pitch)) {
      pitch += kChunk - 1;  // So that no two runs share a chunk.
      while ((spacing - pitch) % kChunk != 0 || conflicts(pitch)) ++pitch;
    }
    pitch_ = static_cast<int>(pitch);
    spacing_ = spacing;
    joined_ = pitch == length;
    length_ = Divisor(length);
    chunks_ = Divisor((length + 2 * kChunk - 2) / kChunk);
  }

  // From one run to the next in shared memory.
  __host__ __device__ int pitch() const { return pitch_; }

  size_t sharedBytes(int runs) const { return (runs * pitch_ + 2 * kChunk) * sizeof(Stored); }

  // Every thread of the block calls this. Gives the place of `from`, once all has arrived.
  template <int Threads>
  __device__ const Stored* fetch(void* shared, const Stored* from, int runs, int length) const {
    const int lead = placeInChunk(from);
    Stored* const to = static_cast<Stored*>(shared);
    if (joined_) {
      const int end = lead + runs * length;
#pragma unroll 4
      for (int at = threadIdx.x * kChunk; at < end; at += Threads * kChunk) {
        copyAsync16(to + at, from - lead + at);
      }
    } else {
      copyRuns<Threads>(sharedAddress(to + lead), reinterpret_cast<uintptr_t>(from), runs, length);
    }
    awaitCopies();
    __syncthreads();
    return to + lead;
  }

  // Writes what fetch gave to runs that are spaced as its were. Every thread of the block calls
  // this, after a barrier. Nothing outside the runs is written.
  template <int Threads>
  __device__ void send(Stored* to, const Stored* tile, int runs, int length) const {
    const bool alike = placeInChunk(to) == placeInChunk(tile);
    if (joined_ || runs == 1) {
      const int count = runs * length;
      const int head = alike ? min(count, -placeInChunk(to) & (kChunk - 1)) : count;
      const int tail = head + (count - head) / kChunk * kChunk;
#pragma unroll 4
      for (int at = head + threadIdx.x * kChunk; at < tail; at += Threads * kChunk) {
        *reinterpret_cast<uint4*>(to + at) = *reinterpret_cast<const uint4*>(tile + at);
      }
      for (int at = threadIdx.x; at < head; at += Threads) to[at] = tile[at];
      if (const int at = tail + threadIdx.x; at < count) to[at] = tile[at];
    } else if (alike && (placeInChunk(to) | length | length_.value() | pitch_) % kChunk == 0) {
      sendRuns<Threads, uint4>(to, tile, runs, length);
    } else {
      sendRuns<Threads, Stored>(to, tile, runs, length);
    }
  }

 private:
  template <int Threads, class Word>
  __device__ void sendRuns(Stored* to, const Stored* tile, int runs, int length) const {
    constexpr int kPerWord = sizeof(Word) / sizeof(Stored);
#pragma unroll 4
    for (int at = threadIdx.x * kPerWord; at < runs * length_.value(); at += Threads * kPerWord) {
      const auto [run, place] = length_.divide(at);
      if (place >= length) continue;
      *reinterpret_cast<Word*>(to + run * spacing_ + place) =
          *reinterpret_cast<const Word*>(tile + run * pitch_ + place);
    }
  }

  template <int Threads>
  __device__ void copyRuns(uint32_t to, uintptr_t from, int runs, int length) const {
    constexpr int kBytes = sizeof(Stored);
    const Sweep<Threads> sweep(chunks_);
    const uint32_t toStep = sweep.step * pitch_ * kBytes;
    const int64_t fromStep = sweep.step * spacing_ * kBytes;
#pragma unroll 1
    for (int chunk = sweep.place; chunk < chunks_.value(); chunk += Threads) {
      uint32_t target = to + sweep.line * pitch_ * kBytes + 16 * chunk;
      uintptr_t source = from + sweep.line * spacing_ * kBytes + 16 * chunk;
      // A run reaches this chunk if it starts far enough into its first.
      const int beyond = 16 * chunk - length * kBytes;
#pragma unroll 1
      for (int run = sweep.line; run < runs; run += 2 * sweep.step) {
#pragma unroll
        for (int i = 0; i < 2; ++i, target += toStep, source += fromStep) {
          const bool wanted =
              (static_cast<int>(target % 16) > beyond) & (i == 0 || run + sweep.step < runs);
          copyChunkIf(wanted, target & ~15u, source & ~uintptr_t{15});
        }
      }
    }
  }

  int pitch_ = 0;
  bool joined_ = false;  // The runs follow each other without a gap, here and there.
  int64_t spacing_ = 0;
  Divisor length_;  // Of the longest run.
  Divisor chunks_;  // The most that a run touches.
};

}  // namespace batchlin::cuda
