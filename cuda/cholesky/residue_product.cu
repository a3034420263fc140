// The INT8 products of residues.h on any card: a block to a tile, with mma.sync fed by cp.async.
#include "cuda/cholesky/residue_sums.cuh"
#include "cuda/common/launch.cuh"

namespace batchlin::cuda {
namespace {

// A warp has 32 rows and 64 columns.
constexpr int kOwnStrips = 2, kAcross = 8, kWarpsDown = kStrips / kOwnStrips;
constexpr int kThreads = 2 * kWarpsDown * kWarpSize, kStages = 3;
constexpr int kWords = kPlaneBytes / sizeof(uint4), kWordsOfRow = kTile / sizeof(uint4);

struct Stage {
  uint4 left[kWords], right[kWords];
};

using Sums = MmaTile<int>[kOwnStrips][kAcross];

__device__ __forceinline__ void fetchPlane(uint4* to, const std::byte* plane) {
#pragma unroll
  for (int first = 0; first < kWords; first += kThreads) {
    const int word = first + threadIdx.x;
    copyAsync16(to + word, reinterpret_cast<const uint4*>(plane) + word);
  }
}

// Sixteen rows of 32 terms, in the order of a left operand.
__device__ __forceinline__ uint4 loadStrip(const uint4* plane, int top, int step) {
  const int row = top + laneId() % kMmaRows, word = 2 * step + laneId() / kMmaRows;
  return loadMatrices(plane + row * kWordsOfRow + (word ^ laneId() % 8));
}

__device__ __forceinline__ void addTerms(MmaTile<int>& sum, const uint4& a, uint32_t b0,
                                         uint32_t b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sum.v[0]), "+r"(sum.v[1]), "+r"(sum.v[2]), "+r"(sum.v[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void addStage(Sums& sums, const Stage& stage, int top, int start) {
#pragma unroll
  for (int step = 0; step < kWordsOfRow / 2; ++step) {
    uint4 left[kOwnStrips];
#pragma unroll
    for (int s = 0; s < kOwnStrips; ++s) left[s] = loadStrip(stage.left, top + s * kMmaRows, step);
#pragma unroll
    for (int c = 0; c < kAcross; c += 2) {
      const uint4 right = loadStrip(stage.right, start + c * kMmaColumns, step);
#pragma unroll
      for (int s = 0; s < kOwnStrips; ++s) {
        addTerms(sums[s][c], left[s], right.x, right.z);
        addTerms(sums[s][c + 1], left[s], right.y, right.w);
      }
    }
  }
}

__global__ void __launch_bounds__(kThreads, 2)
    multiplyPlanes(const __grid_constant__ ResidueProduct job) {
  extern __shared__ __align__(128) std::byte memory[];
  Stage* const stages = reinterpret_cast<Stage*>(memory);
  const Residues& residues = job.residues;
  const PanelSquares::Task task = job.squares.task(job.begin + blockIdx.x);
  const int strip = warpId() % kWarpsDown * kOwnStrips;
  const int start = warpId() / kWarpsDown * kAcross * kMmaColumns;
  const auto fetch = [&](int column) {
    const auto planeOf = [&](int row) {
      return residues.factorPlane(task.matrix, task.modulus, residues.first + row, column);
    };
    if (column < residues.first) {
      fetchPlane(stages[column % kStages].left, planeOf(task.row));
      fetchPlane(stages[column % kStages].right, planeOf(task.column));
    }
    commitCopies();
  };

  awaitEarlierKernels();
  for (int column = 0; column < kStages - 1; ++column) fetch(column);
  Sums sums{};
#pragma unroll 1
  for (int column = 0; column < residues.first; ++column) {
    awaitCopyGroups<kStages - 2>();
    __syncthreads();
    fetch(column + kStages - 1);
    addStage(sums, stages[column % kStages], strip * kMmaRows, start);
  }

  const SumReducer reducer = job.reducers[task.modulus];
  std::byte* const plane = residues.sumPlane(task.matrix, task.modulus, task.row, task.column);
#pragma unroll
  for (int s = 0; s < kOwnStrips; ++s) {
#pragma unroll
    for (int c = 0; c < kAcross; c += kPatchTiles) {
      reducer.store(plane, strip + s, (start / kMmaColumns + c) / kPatchTiles, sums[s] + c);
    }
  }
}

}  // namespace

void multiplyResidues(const Context& context, const Residues& residues, int64_t begin,
                      int64_t end) {
  launch<multiplyPlanes>(context, {end - begin, kThreads, kStages * sizeof(Stage)},
                         ResidueProduct(residues, kPortableSquare, begin, end));
}

}  // namespace batchlin::cuda
