// A walk through a matrix in global memory.
#pragma once

namespace batchlin::cuda {

// from + pitch. Left to itself, the compiler would spend five instructions on each of a series.
template <class T, class Pitch>
__device__ __forceinline__ T* stepped(T* from, Pitch pitch) {
  from += pitch;
  asm volatile("" : "+l"(from));
  __builtin_assume(__isGlobal(from));
  return from;
}

}  // namespace batchlin::cuda
