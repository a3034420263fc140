// The routes of eigh, and what they all take.
#pragma once

#include <cstdint>

#include "cuda/runtime/context.h"

namespace batchlin::cuda::eigen {

// As EighParams.
template <class T>
struct EighJob {
  const T* a;
  T* values;
  T* vectors;
  int32_t* fault;
  int64_t batch;
  int n;
  bool upper;

  EighJob part(int64_t first, int64_t count) const {
    const int64_t skipped = first * n * n;
    return {a + skipped, values + first * n, vectors ? vectors + skipped : nullptr, fault, count, n,
            upper};
  }
};

// The orders at which a thread's registers are filled by a matrix, and by a row.
template <class T>
constexpr int kMostInThread = sizeof(T) == 8 ? 9 : 12;
template <class T>
constexpr int kMostOnChip = sizeof(T) == 8 ? 96 : 128;

void solveInThreads(const Context& context, const EighJob<float>& job);
void solveInThreads(const Context& context, const EighJob<double>& job);

void solveOnChip(const Context& context, const EighJob<float>& job);
void solveOnChip(const Context& context, const EighJob<double>& job);

}  // namespace batchlin::cuda::eigen
