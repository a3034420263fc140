// Cholesky for n <= 64: part of a warp per matrix, rows held in registers.
//
// Reads one triangle of a[batch][n][n]; writes the factor and info[batch]. FP32 throughout. Bound
// by memory traffic, so each warp moves its run of matrices through shared memory in 16-byte words,
// and skips the unread triangle where rows are aligned.
#include "cuda/cholesky/numerics.cuh"
#include "cuda/cholesky/routes.h"
#include "cuda/common/geometry.h"
#include "cuda/common/launch.cuh"

namespace batchlin::cuda {
namespace {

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

// A lane's rows of one matrix. Entries above the diagonal or past n hold anything: they only ever
// flow into each other.
template <class Size>
class Rows {
 public:
  __device__ explicit Rows(const Staged& m) {
#pragma unroll
    for (int slot = 0; slot < Size::kRows; ++slot) {
      const float* from = m.data + min(rowOf(slot), m.n - 1) * m.rowStep;
      float* const a = a_[slot];
      if (Size::kPads && m.byWords) {
#pragma unroll
        for (int j = 0; j < Size::columnsOf(slot); j += 4) {
          const float4 x = *reinterpret_cast<const float4*>(from + j);
          a[j] = x.x, a[j + 1] = x.y, a[j + 2] = x.z, a[j + 3] = x.w;
        }
      } else {
#pragma unroll
        for (int j = 0; j < Size::columnsOf(slot); ++j) a[j] = j < m.n ? from[j * m.columnStep] : 1;
      }
    }
  }

  // Right-looking. Returns LAPACK's info.
  __device__ int factor(int n) {
    int info = 0;
#pragma unroll
    for (int k = 0; k < Size::kOrder; ++k) {
      const float pivot = entry(k, k);
      if (info == 0 && !isPivot(pivot)) info = k + 1;
      const Root root = refineRoot(pivot, rsqrtf(pivot));
#pragma unroll
      for (int slot = k / Size::kLanes; slot < Size::kRows; ++slot) a_[slot][k] *= root.inverse;
      if (rowOf(k / Size::kLanes) == k) a_[k / Size::kLanes][k] = root.value;
#pragma unroll
      for (int j = k + 1; j < Size::kOrder; ++j) {
        const float l = entry(j, k);
#pragma unroll
        for (int slot = j / Size::kLanes; slot < Size::kRows; ++slot) {
          a_[slot][j] = fmaf(-a_[slot][k], l, a_[slot][j]);
        }
      }
    }
    return info <= n ? info : 0;
  }

  __device__ void store(const Staged& m, bool failed) const {
    const float fill = failed ? quietNaN() : 0;
#pragma unroll
    for (int slot = 0; slot < Size::kRows; ++slot) {
      if (rowOf(slot) >= m.n) continue;
      const int last = failed ? -1 : rowOf(slot);
      const auto value = [&](int j) {
        return j < Size::columnsOf(slot) && j <= last ? a_[slot][j] : fill;
      };
      float* to = m.data + rowOf(slot) * m.rowStep;
      if (Size::kPads && m.byWords) {
#pragma unroll
        for (int j = 0; j < Size::kOrder; j += 4) {
          *reinterpret_cast<float4*>(to + j) = {value(j), value(j + 1), value(j + 2), value(j + 3)};
        }
      } else {
#pragma unroll
        for (int j = 0; j < Size::kOrder; ++j) {
          if (j < m.n) to[j * m.columnStep] = value(j);
        }
      }
    }
  }

 private:
  __device__ static int rowOf(int slot) { return slot * Size::kLanes + laneId() % Size::kLanes; }

  __device__ float entry(int row, int column) const {
    const float own = a_[row / Size::kLanes][column];
    return Size::kLanes == 1 ? own : __shfl_sync(kAllLanes, own, row % Size::kLanes, Size::kLanes);
  }

  float a_[Size::kRows][ceilDiv(Size::kOrder, 4) * 4];
};

template <class Size>
__global__ void __launch_bounds__(Size::kWarps* kWarpSize) choleskyWarp(Batch batch) {
  extern __shared__ float4 words[];
  const int warp = warpId();
  float* const shared = reinterpret_cast<float*>(words) + warp * Size::kFloats;
  const int64_t first = (int64_t{blockIdx.x} * Size::kWarps + warp) * Size::kMatrices;
  if (first >= batch.count) return;
  const Batch run = batch.slice(first, min(int64_t{Size::kMatrices}, batch.count - first));
  const bool padded = Size::kPads && batch.aligned();
  const int pitch = padded ? Size::kPitch : run.n;

  awaitEarlierKernels();
  copyIn<Size>(shared, run, padded);
#pragma unroll
  for (int round = 0; round < Size::kRounds; ++round) {
    const int matrix = round * Size::kAtOnce + laneId() / Size::kLanes;
    const Staged staged{shared + matrix * (padded ? Size::kMatrixPitch : run.n * run.n), run.n,
                        run.upper ? 1 : pitch, run.upper ? pitch : 1, padded && !run.upper};
    Rows<Size> rows(staged);
    const int info = rows.factor(run.n);
    __syncwarp();
    rows.store(staged, info != 0);
    if (laneId() % Size::kLanes == 0 && matrix < run.count) run.info[matrix] = info;
  }
  copyOut<Size>(shared, run, padded);
}

template <class Size>
bool launchIfFits(const Context& context, const Batch& batch) {
  if (batch.n > Size::kOrder) return false;
  launch<choleskyWarp<Size>>(
      context,
      {ceilDiv(batch.count, Size::kWarps * Size::kMatrices), Size::kWarps * kWarpSize,
       Size::kWarps * Size::kFloats * sizeof(float)},
      batch);
  return true;
}

template <class... Sizes>
bool launchSmallestFit(const Context& context, const Batch& batch) {
  return (launchIfFits<Sizes>(context, batch) || ...);
}

}  // namespace

void factorInWarps(const Context& context, const Batch& batch) {
  if (!launchSmallestFit<SizeClass<1, 1, 16>, SizeClass<2, 1, 4>, SizeClass<4, 1, 2>,
                         SizeClass<6, 1>, SizeClass<8, 1>, SizeClass<12, 4>, SizeClass<16, 4>,
                         SizeClass<20, 8>, SizeClass<24, 8>, SizeClass<32, 8>, SizeClass<40, 16>,
                         SizeClass<48, 16>, SizeClass<64, 32>>(context, batch)) {
    throw Error(ErrorCode::Option,
                "the warp route takes n up to 64, but n is " + std::to_string(batch.n));
  }
}

}  // namespace batchlin::cuda
