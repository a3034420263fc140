// Unknowns on their way from one thread block to others. They need no flag: they cross with their
// bits inverted, so a word that is still zero is a NaN that none is given as.
#pragma once

#include <cuda/atomic>
#include <type_traits>

#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

// Hundreds of blocks may watch one word. Only those next in line need to see it at once.
constexpr unsigned kRelayPause = 500;

// The place of one unknown in global memory, which starts as zero.
template <class T>
class Relayed {
 public:
  using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

  __device__ void send(T x) {
    shared().store(~bitCast<Word>(isnan(x) ? T{quietNaN()} : x), ::cuda::memory_order_relaxed);
  }
  __device__ Word peek() { return shared().load(::cuda::memory_order_relaxed); }
  __device__ static T valueOf(Word word) { return bitCast<T>(~word); }

  // A warp waits as one: lanes that left at different times could hang the barrier after it.
  __device__ T await(bool far) {
    while (true) {
      const Word word = peek();
      if (__all_sync(kAllLanes, word != 0)) return valueOf(word);
      if (far) __nanosleep(kRelayPause);
    }
  }

 private:
  __device__ auto shared() { return ::cuda::atomic_ref<Word, ::cuda::thread_scope_device>(word_); }

  Word word_;
};

// The threads of a block that receive.
constexpr int kRelayThreads = 128;

// For up to 32 rows of `Width` unknowns at a time. Places and counts are in rows.
template <class T, int Width>
class Relay {
  static constexpr int kOwn = kWarpSize * Width / kRelayThreads;

 public:
  __device__ explicit Relay(Relayed<T>* first) : first_(first) {}

  // By one warp.
  __device__ void send(const T* x, int top, int rows) const {
    Relayed<T>* const to = first_ + top * Width + laneId();
#pragma unroll
    for (int at = 0; at < kWarpSize * Width; at += kWarpSize) {
      if (at + laneId() < rows * Width) to[at].send(x[at + laneId()]);
    }
  }

  // Starts the loads, which may come too early.
  __device__ void ask(int top, int rows) {
    Relayed<T>* const from = first_ + top * Width + threadIdx.x;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const int at = i * kRelayThreads;
      held_[i] = at + threadIdx.x < rows * Width ? from[at].peek() : 1;
    }
  }

  // Asks again until all have come, as Relayed::await does.
  __device__ void receive(T* x, int top, int rows, bool far) {
    while (true) {
      bool complete = true;
#pragma unroll
      for (int i = 0; i < kOwn; ++i) complete &= held_[i] != 0;
      if (__all_sync(kAllLanes, complete)) break;
      if (far) __nanosleep(kRelayPause);
      ask(top, rows);
    }
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      x[threadIdx.x + i * kRelayThreads] = Relayed<T>::valueOf(held_[i]);
    }
  }

 private:
  Relayed<T>* first_;
  typename Relayed<T>::Word held_[kOwn] = {};
};

}  // namespace batchlin::cuda
