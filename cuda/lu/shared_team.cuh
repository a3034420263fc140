// The team of eliminate.cuh that is several thread blocks.
#pragma once

#include <cuda/atomic>

#include "cuda/lu/eliminate.cuh"
#include "cuda/lu/routes.h"

namespace batchlin::cuda {

// One block's part. Every warp puts its best row in its line before it is known which wins, so that
// a column costs one barrier. Even and odd steps have their own claims, as a warp may be a step
// ahead of another.
template <class T>
struct BlockVote {
  Claim (*claims)[kWarpSize];  // [step % 2][warp]
  T* lines;
  int pitch, warp, warps;

  __device__ uint32_t nominate(const Claim& claim, int step) {
    const Claim best = strongest<T>(claim);
    if (laneId() == 0) claims[step % 2][warp] = best;
    return best.tag;
  }

  __device__ Claim winner(int step) const {
    __syncthreads();
    return strongest<T>(laneId() < warps ? claims[step % 2][laneId()] : Claim{});
  }
};

// A row on its way to the other blocks of a panel, an element in each lane. Every 64-bit word holds
// 32 bits of an element beside the row's place and a stamp, so it needs no flag and no fence.
template <class T>
class Letter {
 public:
  static constexpr int kWords = sizeof(T) / 4;

  // Consecutive letters in one box have different stamps, and none has that of cleared memory.
  __device__ Letter(uint64_t* box, int column) : words_(box + laneId()), stamp_(1 + column % 512) {}

  __device__ void send(T element, int place) const {
    const auto parts = bitCast<Parts>(element);
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      word(i).store(uint64_t{Claim::tagOf(place, stamp_)} << 32 | parts.bits[i], kRelaxed);
    }
  }

  // A warp waits as one: lanes that left at different times could hang the barrier after it.
  __device__ T receive(int& place) const {
    for (unsigned looks = 0; looks < kMostLooks; ++looks) {
      Parts parts;
      bool arrived = true;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        const uint64_t seen = word(i).load(kRelaxed);
        const Claim label{0, 0, static_cast<uint32_t>(seen >> 32)};
        parts.bits[i] = static_cast<uint32_t>(seen);
        place = label.place();
        arrived = arrived && label.holder() == stamp_;
      }
      if (__all_sync(kAllLanes, arrived)) return bitCast<T>(parts);
    }
    __trap();
    return 0;
  }

 private:
  struct Parts {
    uint32_t bits[kWords];
  };

  static constexpr auto kRelaxed = ::cuda::memory_order_relaxed;
  // About half a minute. Only a card that runs fewer blocks than it reports can take so long, and
  // the call then fails instead of hanging.
  static constexpr unsigned kMostLooks = 1u << 26;

  __device__ auto word(int i) const {
    return ::cuda::atomic_ref<uint64_t, ::cuda::thread_scope_device>(words_[i * kWarpSize]);
  }

  uint64_t* words_;
  int stamp_;
};

// Each block sends its best row to all, and all pick the same one: a column costs one trip through
// L2. A block is at most a step ahead of another, so two boxes for each are enough.
template <class T>
struct SharedTeam {
  static constexpr int kPitch = RowShape<T, kNarrowWidth>::pitchFor(kNarrowWidth);

  BlockVote<T> block;
  Claim* remoteClaims;  // One for each warp.
  T* remoteLines;       // One for each block.
  uint64_t* mail;       // [block][step % 2][words]
  int own, blocks, left;

  __device__ uint32_t nominate(const Claim& claim, int step) { return block.nominate(claim, step); }

  __device__ PivotRow<T> elect(int step) const {
    const int warp = block.warp;
    const auto letterOf = [&](int sender) {
      return Letter<T>(mail + (sender * 2 + step % 2) * Letter<T>::kWords * kWarpSize, left + step);
    };
    const Claim local = block.winner(step);
    if (warp == block.warps - 1) {
      const bool any = local.tag != Claim::kNobody;
      letterOf(own).send(any ? block.lines[local.holder() * kPitch + laneId()] : 0, local.place());
    }

    Claim best;
    for (int sender = warp; sender < blocks; sender += block.warps) {
      int place;
      const T element = letterOf(sender).receive(place);
      remoteLines[sender * kPitch + laneId()] = element;
      const Claim claim = Claim::of(element, Claim::tagOf(place, sender));
      if (claim.beats(best)) best = claim;
    }
    if (laneId() == step) remoteClaims[warp] = best;
    __syncthreads();
    best = strongest<T>(laneId() < block.warps ? remoteClaims[laneId()] : Claim{});
    return {remoteLines + best.holder() * kPitch, best.place()};
  }
};

}  // namespace batchlin::cuda
