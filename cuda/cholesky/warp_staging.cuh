// How the warp route lays its matrices out in shared memory, and moves them in and out.
#pragma once

#include "cuda/cholesky/batch.h"
#include "cuda/common/geometry.h"
#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

// Matrices of order up to N, `Lanes` lanes each. A warp factors `Rounds` sets of them in turn, so
// that even the tiniest keep enough bytes in flight.
template <int N, int Lanes, int Rounds = 1>
struct SizeClass {
  static constexpr int kOrder = N;
  static constexpr int kLanes = Lanes;
  static constexpr int kRounds = Rounds;
  static constexpr int kRows = ceilDiv(N, Lanes);  // Lane l holds rows l, l + Lanes, ...
  static constexpr int kAtOnce = kWarpSize / Lanes;
  static constexpr int kMatrices = kAtOnce * Rounds;
  static constexpr int kWarps = N < 16 ? 4 : 2;

  // Aligned rows are padded, and matrices too, to keep 16-byte loads free of bank conflicts.
  static constexpr bool kPads = N % 4 == 0;
  static constexpr int kPitch = kPads ? (N / 4 | 1) * 4 : N;
  static constexpr int kMatrixPitch = N * kPitch + (kPads && Lanes < 8 ? 4 * Lanes : 0);
  static constexpr int kFloats = kMatrices * kMatrixPitch;

  __device__ static int rowOf(int slot) { return slot * Lanes + laneId() % Lanes; }
  __host__ __device__ static constexpr int columnsOf(int slot) {
    return (slot + 1) * Lanes < N ? (slot + 1) * Lanes : N;
  }
};

// Calls visit(sharedIndex, globalIndex, row, column) for each 16-byte word of padded matrices.
template <class Size, class Visit>
__device__ __forceinline__ void forPaddedWords(const Batch& run, Visit visit) {
  constexpr unsigned kWords = ceilDiv(Size::kOrder, 4);
  const int count = static_cast<int>(run.count);
#pragma unroll 8
  for (unsigned first = 0; first < Size::kMatrices * Size::kOrder * kWords; first += kWarpSize) {
    const unsigned word = first + laneId();
    const int column = word % kWords * 4;
    const int row = word / kWords % Size::kOrder;
    const int matrix = word / (kWords * Size::kOrder);
    if (matrix < count && row < run.n && column < run.n) {
      visit(matrix * Size::kMatrixPitch + row * Size::kPitch + column,
            (matrix * run.n + row) * run.n + column, row, column);
    }
  }
}

// Calls visitWord or visitFloat with each index of an unpadded run that starts at `global`.
template <class Word, class Float>
__device__ __forceinline__ void forRun(const Batch& run, const float* global, Word visitWord,
                                       Float visitFloat) {
  const int floats = static_cast<int>(run.count) * run.n * run.n;
  const int inWords = reinterpret_cast<uintptr_t>(global) % 16 == 0 ? floats & ~3 : 0;
#pragma unroll 4
  for (int i = laneId() * 4; i < inWords; i += kWarpSize * 4) visitWord(i);
#pragma unroll 4
  for (int i = inWords + laneId(); i < floats; i += kWarpSize) visitFloat(i);
}

template <class Size>
__device__ __forceinline__ void copyIn(float* shared, const Batch& run, bool padded) {
  if (padded) {
    forPaddedWords<Size>(run, [&](int to, int from, int row, int column) {
      if (run.upper ? column + 3 >= row : column <= row) copyAsync16(shared + to, run.a + from);
    });
  } else {
    forRun(
        run, run.a, [&](int i) { copyAsync16(shared + i, run.a + i); },
        [&](int i) { copyAsync4(shared + i, run.a + i); });
  }
  awaitCopies();
}

template <class Size>
__device__ __forceinline__ void copyOut(const float* shared, const Batch& run, bool padded) {
  const auto copyWord = [&](int from, int to) {
    __stcs(reinterpret_cast<float4*>(run.factor + to),
           *reinterpret_cast<const float4*>(shared + from));
  };
  __syncwarp();
  if (padded) {
    forPaddedWords<Size>(run, [&](int from, int to, int, int) { copyWord(from, to); });
  } else {
    forRun(
        run, run.factor, [&](int i) { copyWord(i, i); }, [&](int i) { run.factor[i] = shared[i]; });
  }
}

// One matrix in shared memory, by the rows and columns of its lower triangle.
struct Staged {
  float* data;
  int n, rowStep, columnStep;
  bool byWords;
};

}  // namespace batchlin::cuda
