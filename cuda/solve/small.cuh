// Triangular solves and inverses for n <= 48: a thread holds a right-hand side in registers.
//
// A block takes a run of right-hand sides, counted through all members, and stages the triangles of
// the members that it meets in shared memory. Bound by memory traffic.
#pragma once

#include <algorithm>

#include "cuda/common/broadcast.cuh"
#include "cuda/common/divisor.h"
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/runtime/plan_check.h"
#include "cuda/solve/faint.cuh"
#include "cuda/solve/routes.h"
#include "cuda/triangular/stepped.cuh"

namespace batchlin::cuda {

// For orders up to N.
template <class T, int N>
struct SmallOrder {
  using Element = T;
  static constexpr int kOrder = N;
  static constexpr int kThreads = 128;
  // Of a thread. Short ones would leave too few loads in flight.
  static constexpr int kSides = N <= 4 ? 4 : N <= 8 ? 2 : 1;
  static constexpr int kWord = 16 / sizeof(T);

  struct alignas(16) Word {
    T x[kWord];
  };

  // A triangle is packed by rows, each of whole words.
  __host__ __device__ static constexpr int wordsBefore(int row) {
    return (row / kWord + 1) * (row / kWord * kWord + 2 * (row % kWord)) / 2;
  }
  // An odd number of words keeps threads with different triangles off each other's banks.
  __host__ __device__ static constexpr int wordsOf(int n) { return wordsBefore(n) | 1; }
  __device__ static T& at(Word* triangle, int row, int column) {
    return reinterpret_cast<T*>(triangle + wordsBefore(row))[column];
  }
};

struct SmallJob {
  int span;   // Right-hand sides to a block.
  Divisor k;  // Or the span, if that is less.
  Divisor n;
  bool oneTriangle, forward, backward, inverting;
};

// Where there are many triangles, a lane takes one place in all the lines of one.
template <class Size, bool Upper>
__device__ __forceinline__ void stageMembers(typename Size::Word* to, const SolveParams& p, int n,
                                             int64_t first, int count) {
  using T = typename Size::Element;
  const int along = threadIdx.x % Size::kOrder;
  if (along >= n) return;
#pragma unroll 1
  for (int member = threadIdx.x / Size::kOrder; member < count;
       member += Size::kThreads / Size::kOrder) {
    const T* from = static_cast<const T*>(p.t.data) + offsetOf(p, p.t, first + member) + along;
    auto* const triangle = to + member * Size::wordsOf(n);
    // One line fewer leaves out the diagonal.
    const int begin = Upper ? 0 : along + p.unitDiagonal;
    const int end = Upper ? along + !p.unitDiagonal : n;
    const unsigned wanted = ((uint64_t{1} << end) - 1) >> begin << begin;
    if (p.unitDiagonal) Size::at(triangle, along, along) = 1;
#pragma unroll
    for (int line = 0; line < Size::kOrder; ++line, from = stepped(from, n)) {
      if (line % 8 == 0 && line >= n) break;
      T* const element =
          Upper ? &Size::at(triangle, along, line) : &Size::at(triangle, line, along);
      if (wanted >> line & 1) copyAsyncOne(element, from);
    }
  }
}

template <class Size>
__device__ __forceinline__ void stageTriangles(typename Size::Word* to, const SolveParams& p,
                                               const SmallJob& job, int64_t first, int count) {
  using T = typename Size::Element;
  if constexpr (Size::kOrder == 16 || Size::kOrder == 32) {
    if (count * Size::kOrder >= Size::kThreads) {
      if (p.upper) return stageMembers<Size, true>(to, p, job.n.value(), first, count);
      return stageMembers<Size, false>(to, p, job.n.value(), first, count);
    }
  }
  // A few lanes take a line of memory.
  constexpr int kLanes = Size::kOrder <= 8 ? 2 : 8;
  const int n = job.n.value();
  for (int at = threadIdx.x / kLanes; at < count * n; at += Size::kThreads / kLanes) {
    const auto [member, line] = job.n.divide(at);
    const T* const from =
        static_cast<const T*>(p.t.data) + offsetOf(p, p.t, first + member) + line * n;
    auto* const triangle = to + member * Size::wordsOf(n);
    const int end = p.upper ? n : line + 1;
    for (int along = (p.upper ? line : 0) + threadIdx.x % kLanes; along < end; along += kLanes) {
      T* const element = &Size::at(triangle, max(line, along), min(line, along));
      if (along == line && p.unitDiagonal) {
        *element = 1;
      } else {
        copyAsyncOne(element, from + along);
      }
    }
  }
}

// x / d. A zero x would send the whole warp down the division's slow path.
template <class T>
__device__ __forceinline__ T divide(T x, T d) {
  const T quotient = (x == 0 ? d : x) / d;
  return x == 0 ? x * quotient : quotient;
}

template <class Size, class T>
__device__ __forceinline__ void substitute(T (&x)[Size::kOrder], const typename Size::Word* l,
                                           const SmallJob& job) {
  constexpr int kWord = Size::kWord;
  const int n = job.n.value();
#pragma unroll
  for (int i = 0; i < Size::kOrder; ++i) {
    if (!job.forward || i >= n) break;
    typename Size::Word word;
#pragma unroll
    for (int j = 0; j <= i; ++j) {
      if (j % kWord == 0) word = l[Size::wordsBefore(i) + j / kWord];
      x[i] = j < i ? fma(-word.x[j % kWord], x[j], x[i]) : divide(x[i], word.x[j % kWord]);
    }
  }
  if (!job.backward) return;
#pragma unroll
  for (int i = Size::kOrder - 1; i >= 0; --i) {
    if (i >= n) continue;
    typename Size::Word word;
#pragma unroll
    for (int j = i; j >= 0; --j) {
      if (j == i || j % kWord == kWord - 1) word = l[Size::wordsBefore(i) + j / kWord];
      x[j] = j < i ? fma(-word.x[j % kWord], x[i], x[j]) : divide(x[i], word.x[j % kWord]);
    }
  }
}

template <class Size>
__global__ void __launch_bounds__(Size::kThreads)
    solveColumns(const __grid_constant__ SolveParams p, const __grid_constant__ SmallJob job) {
  using T = typename Size::Element;
  constexpr int N = Size::kOrder, kSides = Size::kSides;
  extern __shared__ float4 words[];
  auto* const triangles = reinterpret_cast<typename Size::Word*>(words);
  const int n = job.n.value();
  const int64_t begin = int64_t{blockIdx.x} * job.span, first = begin / p.k;
  const int64_t skipped = begin - first * p.k;
  const int sides = min(int64_t{job.span}, p.batch * p.k - begin);
  const auto memberOf = [&](int side) -> int {
    return p.k > job.span ? skipped + side >= p.k : job.k.quotient(skipped + side);
  };
  awaitEarlierKernels();
  stageTriangles<Size>(triangles, p, job, first, job.oneTriangle ? 1 : memberOf(sides - 1) + 1);

  T x[kSides][N];
  int own[kSides] = {};
  int64_t column[kSides];
  const auto exists = [&](int s) { return threadIdx.x + s * Size::kThreads < sides; };
  const auto triangleOf = [&](int s) {
    return triangles + (job.oneTriangle ? 0 : own[s] * Size::wordsOf(n));
  };
#pragma unroll
  for (int s = 0; s < kSides; ++s) {
    const int side = threadIdx.x + s * Size::kThreads;
    own[s] = memberOf(side);
    column[s] = skipped + side - own[s] * p.k;
    const T* b = static_cast<const T*>(p.b.data) + offsetOf(p, p.b, first + own[s]) + column[s];
    const int loads = exists(s) && !job.inverting ? n : 0, one = job.inverting ? column[s] : -1;
#pragma unroll
    for (int i = 0; i < N; ++i, b += p.k) x[s][i] = i < loads ? *b : T(i == one);
  }
  awaitCopies();
  __syncthreads();

#pragma unroll
  for (int s = 0; s < kSides; ++s) {
    if (!exists(s)) break;
    Magnitude<T> largest;
#pragma unroll
    for (int i = 0; i < N; ++i) largest.add(x[s][i]);
    const auto scale = [&](T factor) {
#pragma unroll
      for (int i = 0; i < N; ++i) x[s][i] *= factor;
    };
    if (largest.isFaint()) scale(kFaintScale<T>);
    substitute<Size>(x[s], triangleOf(s), job);
    if (largest.isFaint()) scale(1 / kFaintScale<T>);
  }

  // An inverse's columns trade their lower parts through the triangle's place.
  if (job.inverting) {
    __syncthreads();
#pragma unroll
    for (int at = 0; at < kSides * N; ++at) {
      const int s = at / N, i = at % N, c = column[s];
      if (exists(s) && i > c && i < n) Size::at(triangleOf(s), i, c) = x[s][i];
    }
    __syncthreads();
#pragma unroll
    for (int at = 0; at < kSides * N; ++at) {
      const int s = at / N, i = at % N, c = column[s];
      if (exists(s) && i < c) x[s][i] = Size::at(triangleOf(s), c, i);
    }
  }

#pragma unroll
  for (int s = 0; s < kSides; ++s) {
    T* to = static_cast<T*>(p.x) + (first + own[s]) * n * p.k + column[s];
    const int stores = exists(s) ? n : 0;
#pragma unroll
    for (int i = 0; i < N; ++i, to += p.k) {
      if (i < stores) *to = x[s][i];
    }
  }
}

template <class Size>
void solveUpTo(const Context& context, const SolveParams& p, bool inverting) {
  constexpr int kMostStagedBytes = 44 * 1024, kMostSides = Size::kSides * Size::kThreads;
  const int bytes = Size::wordsOf(static_cast<int>(p.n)) * 16, fitting = kMostStagedBytes / bytes;
  const bool oneTriangle = !inverting && isShared(p, p.t);
  // A run of whole members meets no other. Any other run may meet one more than it fills.
  const bool whole = inverting || (!oneTriangle && p.k * (fitting - 1) < kMostSides);
  const int64_t members =
      whole ? std::min<int64_t>(kMostSides / p.k, fitting) : (kMostSides - 2 + p.k) / p.k + 1;
  const int span = whole ? static_cast<int>(members * p.k) : kMostSides;
  const SmallJob job{span,           Divisor(std::min<int64_t>(p.k, span)),
                     Divisor(p.n),   oneTriangle,
                     goesForward(p), goesBackward(p),
                     inverting};
  const size_t staged = oneTriangle ? 1 : members;
  launch<solveColumns<Size>>(
      context, {ceilDiv(p.batch * p.k, span), Size::kThreads, staged * bytes}, p, job);
}

template <class T>
void solveInSmallestOrder(const Context& context, const SolveParams& p, bool inverting) {
  requirePlan(p.n <= 48, "the small route takes n up to 48");
  if (p.n <= 4) return solveUpTo<SmallOrder<T, 4>>(context, p, inverting);
  if (p.n <= 8) return solveUpTo<SmallOrder<T, 8>>(context, p, inverting);
  if (p.n <= 16) return solveUpTo<SmallOrder<T, 16>>(context, p, inverting);
  if (p.n <= 32) return solveUpTo<SmallOrder<T, 32>>(context, p, inverting);
  solveUpTo<SmallOrder<T, 48>>(context, p, inverting);
}

}  // namespace batchlin::cuda
