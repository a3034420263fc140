// A block's two products with some columns of a matrix, which is where a reduction to a bidiagonal
// spends its time. The first brings the columns from memory, with many loads in flight for each
// thread, and the second finds them in the cache.
#pragma once

#include "cuda/svd/numbers.cuh"

namespace batchlin::cuda::singular {

// Columns are taken this many at a time.
constexpr int kRun = 4;

template <class T>
using Run = Pack<T, kRun>;

// Only the rows from `top` on count. Those that fill up the last word are zeros.
template <class T>
struct Columns {
  const T* a;
  int64_t pitch;
  int count, top, words;

  __device__ int runs() const { return ceilDiv(count, kRun); }
  __device__ int firstWord() const { return top / Word<T>::kSize; }
  // The last column stands in for those that the last run lacks.
  __device__ const Word<T>* operator[](int j) const {
    return reinterpret_cast<const Word<T>*>(a + min(j, count - 1) * pitch);
  }
};

// Leaves each column's product with x in pieces, and gives their number. Piece p of column j is at
// shares[p * kRun * runs + j]. A warp takes a run of columns, or a piece of one.
template <class T>
__device__ __forceinline__ int multiplyColumns(const Columns<T>& p, const T* x, T* shares) {
  constexpr int kLoads = 16 / sizeof(T);
  const int warps = blockDim.x / kWarpSize, runs = p.runs(), pieces = max(1, warps / max(runs, 1));
  for (int task = warpId(); task < runs * pieces; task += warps) {
    const int run = task % runs, piece = task / runs, step = pieces * kWarpSize;
    T sums[kRun] = {};
#pragma unroll 1
    for (int first = p.firstWord() + piece * kWarpSize + laneId(); first < p.words;
         first += kLoads * step) {
      Word<T> factors[kLoads] = {}, a[kLoads][kRun] = {};
#pragma unroll
      for (int l = 0; l < kLoads; ++l) {
        const int word = first + l * step;
        if (word >= p.words) continue;
        factors[l] = reinterpret_cast<const Word<T>*>(x)[word];
#pragma unroll
        for (int r = 0; r < kRun; ++r) a[l][r] = p[run * kRun + r][word];
      }
#pragma unroll
      for (int c = 0; c < Word<T>::kSize; ++c) {
        if (first * Word<T>::kSize + c < p.top) factors[0].v[c] = 0;
      }
#pragma unroll
      for (int l = 0; l < kLoads * kRun; ++l) {
        sums[l % kRun] = a[l / kRun][l % kRun].dot(factors[l / kRun], sums[l % kRun]);
      }
    }
    // Each exchange halves the sums that a lane holds, until eight lanes share each column.
    const bool upper = laneId() & 16, odd = laneId() & 8;
    const auto trade = [](bool second, T one, T other, int lanes) {
      return (second ? other : one) + __shfl_xor_sync(kAllLanes, second ? one : other, lanes);
    };
    const T even = trade(upper, sums[0], sums[2], 16), next = trade(upper, sums[1], sums[3], 16);
    const T sum = sumOfLanes(trade(odd, even, next, 8), 8);
    if (laneId() % 8 == 0) shares[task * kRun + laneId() / 8] = sum;
  }
  return pieces;
}

// A combination of columns that grows by a few at a time. A thread owns some of its words, and
// where threads outnumber the words, they hold it in several pieces.
template <class T>
class Combination {
 public:
  // `room` has a word for each thread, and no fewer than the columns have. It may be `result`.
  __device__ Combination(const Columns<T>& p, int mostRuns, Word<T>* room, Word<T>* result)
      : first_(p.firstWord()),
        words_(p.words - first_),
        span_(max(1, min(words_, static_cast<int>(blockDim.x)))),
        pieces_(room == result ? 1 : min(static_cast<int>(blockDim.x) / span_, mostRuns)),
        room_(room == result ? room + first_ : room),
        result_(result + first_) {}

  __device__ __forceinline__ void add(const Columns<T>& p, const T* factors, bool starts) const {
    const int piece = threadIdx.x / span_;
#pragma unroll 1
    for (int word = threadIdx.x % span_; word < words_ && piece < pieces_; word += span_) {
      Word<T> sum = starts ? Word<T>{} : room_[piece * words_ + word];
#pragma unroll 2
      for (int j = piece * kRun; j < p.count; j += pieces_ * kRun) {
        const Run<T> run = Run<T>::at(factors + j);
#pragma unroll
        for (int r = 0; r < kRun; ++r) sum.add(run.v[r], p[j + r][first_ + word]);
      }
      room_[piece * words_ + word] = sum;
    }
  }

  // After a barrier.
  __device__ __forceinline__ void store() const {
    for (int word = threadIdx.x; word < words_ && room_ != result_; word += blockDim.x) {
      Word<T> sum = room_[word];
      for (int piece = 1; piece < pieces_; ++piece) sum.add(1, room_[piece * words_ + word]);
      result_[word] = sum;
    }
  }

 private:
  const int first_, words_, span_, pieces_;
  Word<T>*const room_, *const result_;
};

}  // namespace batchlin::cuda::singular
