// Reduces to a bidiagonal what is left of each matrix, once that fits a block's shared memory.
//
// A few lanes take a column into their registers, apply the last reflector from the right and the
// new one from the left, and add it to the combination that the next from the right needs. So a
// pair of reflectors costs one pass and two barriers. Bound by the issue of instructions.
#include "cuda/common/launch.cuh"
#include "cuda/runtime/plan_check.h"
#include "cuda/svd/numbers.cuh"
#include "cuda/svd/steps.h"

namespace batchlin::cuda::singular {
namespace {

constexpr int kMostThreads = 512, kMostWarps = kMostThreads / kWarpSize;
// A lane's most words of a column. Eight lanes' words span all the banks.
constexpr int kWords = 4, kLeastLanes = 8;

// The places of a block's arrays. residentBytes of lib/plan/svd-divided.ts counts the same.
template <class T>
struct Chip {
  int rows, order, words, pitch, warps;

  __device__ T* column(int j) const { return chipMemory<T>() + j * pitch; }
  // The columns still lack `weights` times `tail`, which is the last reflector from the right.
  __device__ T* weights() const { return column(order); }
  __device__ T* tail() const { return column(order + 1); }
  __device__ T* combination(int warp) const { return column(order + 2 + warp); }
  // Each warp's squares of the row, and then the scale of the column's reflector.
  __device__ T* notes() const { return combination(warps); }

  size_t bytes() const { return ((order + 2 + warps) * pitch + kMostWarps + 1) * sizeof(T); }
};

// At step k, `Lanes` lanes hold `Words` words each of a column. The first holds row k, and only
// the last may be past the end.
template <class T, int Lanes, int Words>
struct Slice {
  Word<T> words[Words];

  __device__ static int firstRow(int k) {
    return (k / Word<T>::kSize + laneId() % Lanes) * Word<T>::kSize;
  }

  // `at` is the lane's first row of a column.
  __device__ __forceinline__ static Slice load(const T* at, bool hasLast) {
    Slice x{};
#pragma unroll
    for (int q = 0; q < Words; ++q) {
      if (q < Words - 1 || hasLast) x.words[q] = (&Word<T>::at(at))[q * Lanes];
    }
    return x;
  }
  __device__ __forceinline__ void store(T* at, bool hasLast) const {
#pragma unroll
    for (int q = 0; q < Words; ++q) {
      if (q < Words - 1 || hasLast) (&Word<T>::at(at))[q * Lanes] = words[q];
    }
  }

  __device__ __forceinline__ void add(T factor, const Slice& x) {
#pragma unroll
    for (int q = 0; q < Words; ++q) words[q].add(factor, x.words[q]);
  }
  // Of the whole columns.
  __device__ __forceinline__ T dot(const Slice& x) const {
    T sums[2] = {};
#pragma unroll
    for (int q = 0; q < Words; ++q) sums[q % 2] = words[q].dot(x.words[q], sums[q % 2]);
    return sumOfLanes(sums[0] + sums[1], Lanes);
  }
};

// Brings this warp's columns up to date, and leaves their combination and their squares in row k.
// Every group of lanes makes column k's reflector for itself.
template <class T, int Lanes, int Words>
__device__ __forceinline__ Householder<T> reflectColumns(const Chip<T>& chip, int k, int warp) {
  using Column = Slice<T, Lanes, Words>;
  constexpr int kSize = Word<T>::kSize, kGroups = kWarpSize / Lanes;
  const int row = Column::firstRow(k), group = laneId() / Lanes;
  const bool hasLast = row + (Words - 1) * Lanes * kSize < chip.rows;
  const Column weights = Column::load(chip.weights() + row, hasLast);
  const T headWeight = chip.weights()[k];
  // The reflector is `scale` times this, with a 1 in row k.
  Column tail = Column::load(chip.column(k) + row, hasLast), combination{};
  T* const first = tail.words[0].v;
#pragma unroll
  for (int c = 0; c < kSize; ++c) first[c] = row + c > k ? first[c] : T(0);
  const auto reflector = Householder<T>::of(chip.column(k)[k], tail.dot(tail));

  T squares = 0;
#pragma unroll 1
  for (int base = k + 1 + warp * kGroups; base < chip.order; base += chip.warps * kGroups) {
    const int j = min(base + group, chip.order - 1);
    const bool live = j == base + group;
    const T lacking = -chip.tail()[j], head = fma(lacking, headWeight, chip.column(j)[k]);
    Column a = Column::load(chip.column(j) + row, hasLast);
    a.add(lacking, weights);
    const T weight = reflector.tau * fma(reflector.scale, a.dot(tail), head);
    const T inTail = live && j > k + 1 ? head - weight : T(0);
    a.add(-weight * reflector.scale, tail);
    combination.add(inTail, a);
    squares = fma(inTail, inTail, squares);
    __syncwarp();
    if (!live) continue;
    a.store(chip.column(j) + row, hasLast);
    if (laneId() % Lanes == 0) chip.column(j)[k] = head - weight;
  }
#pragma unroll
  for (Word<T>& word : combination.words) word = sumOfGroups(word, Lanes);
  squares = sumOfGroups(Pack<T, 1>{squares}, Lanes).v[0];
  if (group == 0) combination.store(chip.combination(warp) + row, hasLast);
  if (laneId() == 0) chip.notes()[warp] = squares;
  if (threadIdx.x == 0) chip.notes()[kMostWarps] = reflector.scale;
  return reflector;
}

// Gives the number of warps that have taken part. It takes the smallest slices that hold the rows.
template <class T, int Lanes = kLeastLanes, int Words = 1, class Record>
__device__ __forceinline__ int reflectAllColumns(const Chip<T>& chip, int k, int warp,
                                                 Record record) {
  if constexpr (Lanes * Words < kWarpSize * kWords) {
    if (chip.words - k / Word<T>::kSize > Lanes * Words) {
      constexpr bool kIsFull = Words == kWords;
      return reflectAllColumns < T, kIsFull ? 2 * Lanes : Lanes,
             (kIsFull ? kWords / 2 : Words) + 1 > (chip, k, warp, record);
    }
  }
  const int warps = min(max(ceilDiv(chip.order - k - 1, kWarpSize / Lanes), 1), chip.warps);
  if (warp < warps) record(reflectColumns<T, Lanes, Words>(chip, k, warp));
  return warps;
}

// Makes row k's reflector from what `warps` warps have left, and applies it to the next column.
template <class T>
__device__ __forceinline__ Householder<T> reflectRow(const Chip<T>& chip, int k, int warps) {
  T* const next = chip.column(k + 1);
  const int lane = laneId() % kMostWarps;
  const T squares = sumOfLanes(lane < warps ? chip.notes()[lane] : T(0), kMostWarps);
  const auto reflector = Householder<T>::of(next[k], squares);
  if (threadIdx.x == 0) chip.weights()[k] = 0;
  for (int i = k + 1 + threadIdx.x; i < chip.rows; i += blockDim.x) {
    T sum = 0;
#pragma unroll 4
    for (int warp = 0; warp < warps; ++warp) sum += chip.combination(warp)[i];
    const T weight = reflector.tau * fma(reflector.scale, sum, next[i]);
    chip.weights()[i] = weight, next[i] -= weight;
    if (i > k + 1 && i < chip.order) chip.tail()[i] = chip.column(i)[k] *= reflector.scale;
  }
  return reflector;
}

template <class T>
__global__ void __launch_bounds__(kMostThreads, 1)
    reduceResident(const Reduction<T> p, const Chip<T> chip, int first) {
  const int64_t member = blockIdx.x;
  const int warp = warpId();
  T* const a = p.a + (member * p.order + first) * p.pitch + first;
  const auto forWords = [&](auto act) {
    for (int j = warp; j < chip.order; j += chip.warps) {
      for (int i = laneId(); i < chip.words; i += kWarpSize) {
        act(chip.column(j) + i * Word<T>::kSize, a + j * p.pitch + i * Word<T>::kSize);
      }
    }
  };
  awaitEarlierKernels();
  if (Magnitude{p.keys[member]}.blank()) return;
  forWords([](T* own, const T* kept) { copyAsync16(own, kept); });
  for (int i = threadIdx.x; i < 2 * chip.pitch; i += blockDim.x) chip.weights()[i] = 0;
  awaitCopies();
  __syncthreads();

#pragma unroll 1
  for (int k = 0; k < chip.order; ++k) {
    const auto record = [&](int side, const Householder<T>& reflector) {
      if (threadIdx.x == 0) p.record(side, member, first + k, reflector.beta, reflector.tau);
    };
    const int warps = reflectAllColumns(chip, k, warp, [&](auto left) { record(0, left); });
    __syncthreads();
    if (k + 1 + warp * kWarpSize < chip.rows) {
      for (int i = k + 1 + threadIdx.x; i < chip.rows; i += blockDim.x) {
        chip.column(k)[i] *= chip.notes()[kMostWarps];
      }
      if (k + 1 < chip.order) record(1, reflectRow(chip, k, warps));
    }
    __syncthreads();
  }
  forWords([](const T* own, T* kept) { Word<T>::at(kept) = Word<T>::at(own); });
}

}  // namespace

template <class T>
void reduceOnChip(const Context& context, const Reduction<T>& p, int first, int threads) {
  const int words = ceilDiv(p.rows - first, Word<T>::kSize);
  requirePlan(threads >= kWarpSize && threads <= kMostThreads && threads % kWarpSize == 0,
              "a block must be a few whole warps");
  requirePlan(words <= kWords * kWarpSize, "a column does not fit a warp's registers");
  // An odd number of words spreads a row over the banks.
  const Chip<T> chip{p.rows - first, p.order - first, words, (words | 1) * Word<T>::kSize,
                     threads / kWarpSize};
  launch<reduceResident<T>>(context, {p.batch, threads, chip.bytes()}, p, chip, first);
}

template void reduceOnChip(const Context&, const Reduction<float>&, int, int);
template void reduceOnChip(const Context&, const Reduction<double>&, int, int);

}  // namespace batchlin::cuda::singular
