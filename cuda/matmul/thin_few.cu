// The kernel of route 'thin' for results of at most 8 x 8, which would leave a tile nearly empty.
//
// A warp takes a run of one member's k. Its lanes share the terms, and each holds all the sums, so
// an element is loaded once. Bound by memory traffic.
#include "cuda/matmul/thin_few.h"

#include <algorithm>
#include <cmath>

#include "cuda/matmul/member.cuh"
#include "cuda/matmul/splits.h"
#include "cuda/runtime/grid_steps.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 128, kWarps = kThreads / kWarpSize;
constexpr int kMostSide = 8, kLeastTerms = 128;

struct FewJob {
  Members members;
  Splits splits;
  int64_t firstBlock = 0;
};

// Zeros where there is no such row or term.
template <class T, int Side>
__device__ __forceinline__ void loadTerm(T (&to)[Side], const T* from, int64_t apart, int rows) {
#pragma unroll
  for (int i = 0; i < Side; ++i, from += apart) to[i] = i < rows ? *from : 0;
}

// Adds the lanes' sums. At each level a lane keeps half of them, and hands over the others. Gives
// the number of the first that it is left with.
template <int Count, int Apart, class T>
__device__ __forceinline__ int addLanes(T* sums) {
  if constexpr (Apart == 0) {
    return 0;
  } else if constexpr (Count == 1) {
    sums[0] += __shfl_xor_sync(kAllLanes, sums[0], Apart);
    return addLanes<1, Apart / 2>(sums);
  } else {
    const bool later = laneId() & Apart;
#pragma unroll
    for (int i = 0; i < Count / 2; ++i) {
      const T low = sums[i], high = sums[i + Count / 2];
      sums[i] = (later ? high : low) + __shfl_xor_sync(kAllLanes, later ? low : high, Apart);
    }
    return later * (Count / 2) + addLanes<Count / 2, Apart / 2>(sums);
  }
}

template <class T, int Side>
__global__ void __launch_bounds__(kThreads)
    multiplyFew(const __grid_constant__ MatmulParams p, const __grid_constant__ FewJob job) {
  constexpr int kSums = Side * Side, kInFlight = 64 / (Side * sizeof(T));
  const int64_t run = (job.firstBlock + blockIdx.x) * kWarps + warpId();
  const int64_t index = run / job.splits.count, member = job.members.first + index;
  const int split = run - index * job.splits.count, m = p.m, n = p.n;
  awaitEarlierKernels();
  if (index >= job.members.count) return;
  const int64_t begin = int64_t{split} * job.splits.terms;
  const int terms = min(p.k - begin, int64_t{job.splits.terms});
  const auto firstOf = [&](const Matrices& operand) {
    return static_cast<const T*>(operand.data) + offsetOf(p, operand, member) +
           (begin + laneId()) * operand.columnStride;
  };
  const T *a = firstOf(p.a), *b = firstOf(p.b);

  T sums[kSums] = {};
#pragma unroll 1
  for (int rest = terms; rest > 0; rest -= kInFlight * kWarpSize) {
    T left[kInFlight][Side], right[kInFlight][Side];
#pragma unroll
    for (int s = 0; s < kInFlight; ++s) {
      const bool exists = s * kWarpSize + laneId() < rest;
      loadTerm(left[s], a, p.a.rowStride, exists ? m : 0);
      loadTerm(right[s], b, p.b.rowStride, exists && !p.symmetric ? n : 0);
      a += kWarpSize * p.a.columnStride, b += kWarpSize * p.b.columnStride;
    }
#pragma unroll
    for (int i = 0; i < kInFlight * Side; ++i) {
      if (p.symmetric) right[i / Side][i % Side] = left[i / Side][i % Side];
    }
#pragma unroll
    for (int row = 0; row < Side; ++row) {
      if (row >= m) break;
#pragma unroll
      for (int i = 0; i < kInFlight * Side; ++i) {
        T& sum = sums[row * Side + i % Side];
        sum = fma(left[i / Side][row], right[i / Side][i % Side], sum);
      }
    }
  }

  const int first = addLanes<kSums, kWarpSize / 2>(sums);
  // With fewer sums than lanes, neighbours hold the same one.
  if (kSums < kWarpSize && laneId() % ceilDiv(kWarpSize, kSums) != 0) return;
  const Epilogue epilogue(p, member, job.splits.matrixOf(job.members, index, split));
#pragma unroll
  for (int i = 0; i < ceilDiv(kSums, kWarpSize); ++i) {
    epilogue.store((first + i) / Side, (first + i) % Side, sums[i]);
  }
}

}  // namespace

bool tryFewSums(const Context& context, const MatmulParams& p, Members members) {
  FewJob job{members, Splits(p, kWarpSize)};
  const int64_t side = std::max(p.m, p.n);
  const size_t size = p.dtype == Dtype::Float64 ? sizeof(double) : sizeof(float);
  const bool bare = !p.gate.data && sizeOf(p.a.dtype) == size && sizeOf(p.b.dtype) == size;
  // A lane adds its terms one by one, and the bound allows it the root of k.
  const bool accurate = job.splits.terms / kWarpSize <= std::sqrt(p.k) + 1;
  if (!bare || side < 2 || side > kMostSide || p.k < kLeastTerms || !accurate) return false;

  const GridWork work{ceilDiv(members.count * job.splits.count, kWarps),
                      2.0 * members.count * p.m * kMostSide * p.k, size};
  const auto multiply = [&](const MatmulParams& params) {
    forGridSteps(context, p.watch, work, [&](int64_t first, int64_t count) {
      job.firstBlock = first;
      withSumType(p, [&]<class T>() {
        withFlag(side <= kMostSide / 2, [&]<bool Half>() {
          launch<multiplyFew<T, Half ? kMostSide / 2 : kMostSide>>(context, {count, kThreads},
                                                                   params, job);
        });
      });
    });
  };
  multiplyInSplits(context, p, members, OutStrides::dense(p), job.splits, multiply);
  return true;
}

}  // namespace batchlin::cuda
