// Reduces to a bidiagonal what is left of each matrix, once that fits a block's shared memory.
//
// A few lanes take a column into their registers, apply the last reflector from the right and the
// new one from the left, and add it to the combination that the next from the right needs. So a
// pair of reflectors costs one pass and two barriers. Bound by the traffic of shared memory.
#include "cuda/common/launch.cuh"
#include "cuda/runtime/plan_check.h"
#include "cuda/svd/numbers.cuh"
#include "cuda/svd/steps.h"

namespace batchlin::cuda::singular {
namespace {

constexpr int kMostThreads = 512, kMostWarps = kMostThreads / kWarpSize;
// A lane's words of a column. Eight lanes' words span all the banks.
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

// Which words of a column each lane holds at step k. The first holds row k.
template <class T>
struct Slice {
  int first, lanes, lane, words;

  __device__ Slice(const Chip<T>& chip, int k) : first(k / Word<T>::kSize), words(chip.words) {
    const int needed = max(ceilDiv(words - first, kWords), kLeastLanes);
    lanes = 1 << (32 - __clz(needed - 1)), lane = laneId() & (lanes - 1);
  }

  __device__ int groups() const { return kWarpSize >> (__ffs(lanes) - 1); }
  __device__ int word(int q) const { return first + lane + q * lanes; }
  // The same in all lanes.
  __device__ bool reaches(int q) const { return first + q * lanes < words; }
  __device__ Word<T> load(const T* column, int q) const {
    return word(q) < words ? reinterpret_cast<const Word<T>*>(column)[word(q)] : Word<T>{};
  }
  __device__ void store(T* column, int q, const Word<T>& x) const {
    if (word(q) < words) reinterpret_cast<Word<T>*>(column)[word(q)] = x;
  }
};

// Every group of lanes makes column k's reflector for itself.
template <class T>
__device__ __forceinline__ Householder<T> loadReflector(const Chip<T>& chip, const Slice<T>& slice,
                                                        int k, Word<T> (&u)[kWords]) {
  constexpr int kSize = Word<T>::kSize;
#pragma unroll
  for (int q = 0; q < kWords; ++q) u[q] = slice.load(chip.column(k), q);
#pragma unroll
  for (int c = 0; c < kSize; ++c) u[0].v[c] = slice.word(0) * kSize + c > k ? u[0].v[c] : T(0);
  const T squares = u[0].dot(u[0], u[1].dot(u[1], 0)) + u[2].dot(u[2], u[3].dot(u[3], 0));
  const auto reflector = Householder<T>::of(chip.column(k)[k], sumOfLanes(squares, slice.lanes));
#pragma unroll
  for (int i = 0; i < kWords * kSize; ++i) u[i / kSize].v[i % kSize] *= reflector.scale;
#pragma unroll
  for (int c = 0; c < kSize; ++c) u[0].v[c] = slice.word(0) * kSize + c == k ? T(1) : u[0].v[c];
  return reflector;
}

// Brings this warp's columns up to date, and leaves their combination and their squares in row k.
template <class T>
__device__ __forceinline__ Householder<T> reflectColumns(const Chip<T>& chip, const Slice<T>& slice,
                                                         int k) {
  Word<T> u[kWords], weights[kWords], combination[kWords] = {};
  const Householder<T> reflector = loadReflector(chip, slice, k, u);
#pragma unroll
  for (int q = 0; q < kWords; ++q) weights[q] = slice.load(chip.weights(), q);
  const int warp = warpId(), groups = slice.groups(), group = laneId() * groups / kWarpSize;
  const T headWeight = chip.weights()[k];
  T squares = 0;
#pragma unroll 1
  for (int base = k + 1 + warp * groups; base < chip.order; base += chip.warps * groups) {
    const int j = base + group;
    const bool live = j < chip.order;
    const T lacking = live ? -chip.tail()[j] : T(0);
    const T head = live ? fma(lacking, headWeight, chip.column(j)[k]) : T(0);
    Word<T> a[kWords];
    T sums[2] = {};
#pragma unroll
    for (int q = 0; q < kWords; ++q) a[q] = live ? slice.load(chip.column(j), q) : Word<T>{};
#pragma unroll
    for (int q = 0; q < kWords; ++q) {
      a[q].add(lacking, weights[q]);
      sums[q % 2] = a[q].dot(u[q], sums[q % 2]);
    }
    __syncwarp();
    const T weight = reflector.tau * sumOfLanes(sums[0] + sums[1], slice.lanes);
    const T inTail = j > k + 1 ? head - weight : T(0);
    squares = fma(inTail, inTail, squares);
#pragma unroll
    for (int q = 0; q < kWords; ++q) {
      a[q].add(-weight, u[q]);
      combination[q].add(inTail, a[q]);
      if (live) slice.store(chip.column(j), q, a[q]);
    }
  }
#pragma unroll
  for (int q = 0; q < kWords; ++q) {
    if (!slice.reaches(q)) break;
    const Word<T> sum = sumOfGroups(combination[q], slice.lanes);
    if (group == 0) slice.store(chip.combination(warp), q, sum);
  }
  squares = sumOfGroups(Pack<T, 1>{squares}, slice.lanes).v[0];
  if (laneId() == 0) chip.notes()[warp] = squares;
  if (threadIdx.x == 0) chip.notes()[kMostWarps] = reflector.scale;
  return reflector;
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
  T* const a = p.a + (member * p.order + first) * p.pitch + first;
  const auto forWords = [&](auto act) {
    for (int j = warpId(); j < chip.order; j += chip.warps) {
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
    const Slice<T> slice(chip, k);
    const int columns = chip.order - k - 1;
    const int warps = min(max(ceilDiv(columns * slice.lanes, kWarpSize), 1), chip.warps);
    if (warpId() < warps) {
      const Householder<T> left = reflectColumns(chip, slice, k);
      if (threadIdx.x == 0) p.record(0, member, first + k, left.beta, left.tau);
    }
    __syncthreads();
    if (k + 1 + warpId() * kWarpSize < chip.rows) {
      for (int i = k + 1 + threadIdx.x; i < chip.rows; i += blockDim.x) {
        chip.column(k)[i] *= chip.notes()[kMostWarps];
      }
      if (columns > 0) {
        const Householder<T> right = reflectRow(chip, k, warps);
        if (threadIdx.x == 0) p.record(1, member, first + k, right.beta, right.tau);
      }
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
