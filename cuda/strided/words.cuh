// Words: the units, of 2 to 16 bytes, of the kernels that only move data.
#pragma once

#include <cuda_runtime.h>

#include <bit>
#include <cstdint>

namespace batchlin::cuda {

constexpr int64_t kMostWords = int64_t{1} << 30;  // Of a launch, so that a Divisor takes them.

// Enough loads in flight to keep the memory busy.
template <class Word>
constexpr int kWordsPerThread = sizeof(Word) == 16  ? 2
                                : sizeof(Word) == 8 ? 4
                                                    : 8;

// Turns a word's size into a template argument of `use`.
template <class Use>
void withWord(size_t bytes, Use use) {
  if (bytes == 2) use.template operator()<uint16_t>();
  if (bytes == 4) use.template operator()<uint32_t>();
  if (bytes == 8) use.template operator()<uint64_t>();
  if (bytes == 16) use.template operator()<uint4>();
}

// The bytes of the widest word, given all addresses and lengths in bytes, joined by `or`.
constexpr size_t widestWord(uintptr_t joined) { return size_t{1} << std::countr_zero(joined | 16); }

}  // namespace batchlin::cuda
