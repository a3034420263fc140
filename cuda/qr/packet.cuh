// Adjacent numbers that move together.
#pragma once

#include "cuda/product/mma_tile.cuh"
#include "cuda/qr/steps.h"

namespace batchlin::cuda {

template <class T, int Count = kWordOf<T>>
struct alignas(16) Packet {
  T at[Count];
};

template <class T>
using Quad = Packet<T, kQuad>;

// Writes as many of the two as there is `room` for, which may be negative.
template <class T, class Room>
__device__ __forceinline__ void storePair(T* to, T first, T second, Room room) {
  const bool isWhole = room > 1 && reinterpret_cast<uintptr_t>(to) % sizeof(Pair<T>) == 0;
  if (isWhole) *reinterpret_cast<Pair<T>*>(to) = {first, second};
  if (!isWhole && room > 0) to[0] = first;
  if (!isWhole && room > 1) to[1] = second;
}

}  // namespace batchlin::cuda
