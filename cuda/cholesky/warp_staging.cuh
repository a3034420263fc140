// How the warp route lays its matrices out in shared memory, and moves them in and out.
#pragma once

#include "cuda/cholesky/batch.h"
#include "cuda/common/geometry.h"
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {

// Matrices of order up to N, `Lanes` lanes each. A warp factors `Rounds` sets of them in turn, so
// that even the tiniest keep enough bytes in flight.
template <class T, int N, int Lanes, int Rounds = 1, bool Folds = false>
struct SizeClass {
  using Element = T;
  static constexpr int kWord = 16 / sizeof(T);
  static constexpr int kOrder = N;
  static constexpr int kLanes = Lanes;
  static constexpr int kRounds = Rounds;
  static constexpr int kRows = ceilDiv(N, Lanes);  // Lane l holds rows l, l + Lanes, ...
  static constexpr int kAtOnce = kWarpSize / Lanes;
  static constexpr int kMatrices = kAtOnce * Rounds;
  static constexpr int kWarps = N < 16 ? 4 : 2;

  // Aligned rows are padded, and matrices too, to keep 16-byte loads free of bank conflicts.
  static constexpr bool kPads = N % kWord == 0;
  static constexpr int kPitch = kPads ? (N / kWord | 1) * kWord : N;
  static constexpr int kMatrixPitch = N * kPitch + (kPads && Lanes < 8 ? kWord * Lanes : 0);

  // Where shared memory would hold too few warps, an aligned lower triangle is folded into half the
  // room: row r ends the line that row N - 1 - r begins. Lanes read a little past their rows' ends.
  static constexpr bool kFolds = Folds;
  static_assert(!Folds || (kPads && Lanes >= 8));
  static constexpr int kFoldedPitch = ((N / kWord + 1) | 1) * kWord;

  __host__ __device__ static bool folds(const BatchOf<T>& batch) {
    return kFolds && batch.aligned() && !batch.upper;
  }
  __device__ static int foldedRow(int row) {
    return row < N / 2 ? (row + 1) * kFoldedPitch - (row | (kWord - 1)) - 1
                       : (N - 1 - row) * kFoldedPitch;
  }
  __host__ __device__ static constexpr int matrixPitch(bool folded) {
    return folded ? N / 2 * kFoldedPitch + Lanes : kMatrixPitch;
  }

  __device__ static int rowOf(int slot) { return slot * Lanes + laneId() % Lanes; }
  __host__ __device__ static constexpr int columnsOf(int slot) {
    return (slot + 1) * Lanes < N ? (slot + 1) * Lanes : N;
  }
};

// Calls visit(sharedIndex, globalIndex, row, column) for each 16-byte word of padded matrices.
template <class Size, class T, class Visit>
__device__ __forceinline__ void forPaddedWords(const BatchOf<T>& run, Visit visit) {
  constexpr unsigned kWords = ceilDiv(Size::kOrder, Size::kWord);
  const int count = static_cast<int>(run.count);
  if constexpr (Size::kLanes >= 8) {
    // A matrix fills several passes, so a lane keeps its column.
    constexpr int kRowsAtOnce = kWarpSize / kWords;
    const int column = laneId() % kWords * Size::kWord, top = laneId() / kWords;
    const bool folded = Size::kFolds && !run.upper;
    if (top >= kRowsAtOnce || column >= run.n) return;
#pragma unroll 1
    for (int matrix = 0; matrix < count; ++matrix) {
#pragma unroll
      for (int down = 0; down < Size::kOrder; down += kRowsAtOnce) {
        const int row = top + down;
        if (row >= run.n) continue;
        const int start = folded ? Size::foldedRow(row) : row * Size::kPitch;
        visit(matrix * Size::matrixPitch(folded) + start + column,
              (matrix * run.n + row) * run.n + column, row, column);
      }
    }
  } else {
#pragma unroll 8
    for (unsigned first = 0; first < Size::kMatrices * Size::kOrder * kWords; first += kWarpSize) {
      const unsigned word = first + laneId();
      const int column = word % kWords * Size::kWord;
      const int row = word / kWords % Size::kOrder;
      const int matrix = word / (kWords * Size::kOrder);
      if (matrix < count && row < run.n && column < run.n) {
        visit(matrix * Size::kMatrixPitch + row * Size::kPitch + column,
              (matrix * run.n + row) * run.n + column, row, column);
      }
    }
  }
}

// Calls visitWord or visitElement with each index of an unpadded run that starts at `global`.
template <class T, class VisitWord, class VisitElement>
__device__ __forceinline__ void forRun(const BatchOf<T>& run, const T* global, VisitWord visitWord,
                                       VisitElement visitElement) {
  constexpr int kWord = 16 / sizeof(T);
  const int elements = static_cast<int>(run.count) * run.n * run.n;
  const int inWords = reinterpret_cast<uintptr_t>(global) % 16 == 0 ? elements & -kWord : 0;
#pragma unroll 4
  for (int i = laneId() * kWord; i < inWords; i += kWarpSize * kWord) visitWord(i);
#pragma unroll 4
  for (int i = inWords + laneId(); i < elements; i += kWarpSize) visitElement(i);
}

template <class Size, class T>
__device__ __forceinline__ void startCopyIn(T* shared, const BatchOf<T>& run, bool padded) {
  if (padded) {
    forPaddedWords<Size>(run, [&](int to, int from, int row, int column) {
      if (run.upper ? column + Size::kWord > row : column <= row)
        copyAsync16(shared + to, run.a + from);
    });
  } else {
    forRun(
        run, run.a, [&](int i) { copyAsync16(shared + i, run.a + i); },
        [&](int i) { copyAsyncOne(shared + i, run.a + i); });
  }
}

template <class Size, class T>
__device__ __forceinline__ void copyOut(const T* shared, const BatchOf<T>& run, bool padded) {
  __syncwarp();
  if (padded) {
    forPaddedWords<Size>(run, [&](int from, int to, int row, int column) {
      // A folded matrix lacks its zeros.
      float4 word{};
      if (!Size::kFolds || run.upper || column <= row)
        word = *reinterpret_cast<const float4*>(shared + from);
      __stcs(reinterpret_cast<float4*>(run.factor + to), word);
    });
  } else {
    forRun(
        run, run.factor,
        [&](int i) {
          __stcs(reinterpret_cast<float4*>(run.factor + i),
                 *reinterpret_cast<const float4*>(shared + i));
        },
        [&](int i) { run.factor[i] = shared[i]; });
  }
}

// One matrix in shared memory, by the rows and columns of its lower triangle.
template <class T>
struct Staged {
  T* data;
  int n, rowStep, columnStep;
  bool byWords;

  template <class Size>
  __device__ T* row(int i) const {
    return data + (Size::kFolds && byWords ? Size::foldedRow(i) : i * rowStep);
  }
};

// A warp's run of matrices, and its share of the block's shared memory.
template <class Size>
struct WarpRun {
  using T = typename Size::Element;

  int64_t first;
  BatchOf<T> run;
  T* shared;
  bool padded, folded;

  __device__ explicit WarpRun(const BatchOf<T>& batch) {
    extern __shared__ float4 words[];
    const int warp = warpId();
    first = (int64_t{blockIdx.x} * Size::kWarps + warp) * Size::kMatrices;
    run = batch.slice(first, min(int64_t{Size::kMatrices}, batch.count - first));
    folded = Size::folds(batch);
    shared = reinterpret_cast<T*>(words) + warp * Size::kMatrices * matrixPitch();
    padded = Size::kPads && batch.aligned();
  }

  __device__ int matrixPitch() const { return Size::matrixPitch(folded); }

  __device__ Staged<T> staged(int matrix) const {
    const int pitch = padded ? Size::kPitch : run.n;
    return {shared + matrix * (padded ? matrixPitch() : run.n * run.n), run.n,
            run.upper ? 1 : pitch, run.upper ? pitch : 1, padded && !run.upper};
  }
};

// Calls launchFor<Size>(shape) with the first of the classes that takes the batch's order.
template <class... Sizes, class T, class Launch>
void launchSmallestFit(const BatchOf<T>& batch, Launch launchFor) {
  const auto tryOne = [&]<class Size>() {
    if (batch.n > Size::kOrder) return false;
    launchFor.template operator()<Size>(LaunchShape{
        ceilDiv(batch.count, Size::kWarps * Size::kMatrices), Size::kWarps * kWarpSize,
        Size::kWarps * Size::kMatrices * Size::matrixPitch(Size::folds(batch)) * sizeof(T)});
    return true;
  };
  requirePlan((tryOne.template operator()<Sizes>() || ...), "n is too large for one warp");
}

}  // namespace batchlin::cuda
