// The INT8 products of residues.h on Hopper.
//
// A cluster of two blocks takes a square of 2 x 2 tiles, a row of it each. A block fetches its own
// left plane, and one of the two right planes for both. Two warpgroups multiply them with wgmma.
#include <algorithm>

#include "cuda/cholesky/residue_sums.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/product/packed_product.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kSide = kHopperSquare, kStages = 4;
constexpr int kThreads = (kStrips + 4) * kWarpSize;
constexpr int kSwizzleBytes = 1024;

struct Ring {
  struct Stage {
    std::byte left[kPlaneBytes], right[kSide][kPlaneBytes];
  };

  Stage stages[kStages];
  PhaseBarrier full[kStages], free[kStages];
};

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define BATCHLIN_CLUSTER __cluster_dims__(kSide, 1, 1)

constexpr int kAcross = kSide * kTile / kMmaColumns;
using Sums = MmaTile<int>[kAcross];

__device__ __forceinline__ void syncCluster() {
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

// A warp arrives at this barrier in each block of the cluster.
__device__ __forceinline__ void arriveInCluster(PhaseBarrier& barrier) {
  if (laneId() < kSide) {
    asm volatile(
        "{ .reg .b32 at; mapa.shared::cluster.u32 at, %0, %1;"
        "mbarrier.arrive.shared::cluster.b64 _, [at]; }" ::"r"(barrier.address()),
        "r"(laneId())
        : "memory");
  }
  __syncwarp();
}

__device__ __forceinline__ void copyToCluster(std::byte* to, const std::byte* plane,
                                              PhaseBarrier& full) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1], %2, [%3], %4;" ::"r"(sharedAddress(to)),
      "l"(plane), "n"(kPlaneBytes), "r"(full.address()), "h"(uint16_t{(1 << kSide) - 1})
      : "memory");
}

// d = a * transpose(b) for 32 terms, added to d if `accumulate`.
__device__ __forceinline__ void multiply(Sums& d, uint64_t a, uint64_t b, int accumulate) {
#define BATCHLIN_ONE(i) "+r"(d[i].v[0]), "+r"(d[i].v[1]), "+r"(d[i].v[2]), "+r"(d[i].v[3])
#define BATCHLIN_FOUR(i) \
  BATCHLIN_ONE(i), BATCHLIN_ONE(i + 1), BATCHLIN_ONE(i + 2), BATCHLIN_ONE(i + 3)
#define BATCHLIN_TEN(tens)                                                                \
  "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens \
  "6, "                                                                                   \
  "%" #tens "7, %" #tens "8, %" #tens "9, "
  // clang-format off
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %130, 0; wgmma.mma_async.sync.aligned.m64n256k32.s32.s8.s8 {"
      BATCHLIN_TEN() BATCHLIN_TEN(1) BATCHLIN_TEN(2) BATCHLIN_TEN(3) BATCHLIN_TEN(4) BATCHLIN_TEN(5)
      BATCHLIN_TEN(6) BATCHLIN_TEN(7) BATCHLIN_TEN(8) BATCHLIN_TEN(9) BATCHLIN_TEN(10)
      BATCHLIN_TEN(11) "%120, %121, %122, %123, %124, %125, %126, %127}, %128, %129, p; }"
      : BATCHLIN_FOUR(0), BATCHLIN_FOUR(4), BATCHLIN_FOUR(8), BATCHLIN_FOUR(12),
        BATCHLIN_FOUR(16), BATCHLIN_FOUR(20), BATCHLIN_FOUR(24), BATCHLIN_FOUR(28)
      : "l"(a), "l"(b), "r"(accumulate));
  // clang-format on
#undef BATCHLIN_TEN
#undef BATCHLIN_FOUR
#undef BATCHLIN_ONE
}

// Past the matrix's last tile row, that row is fetched again.
__device__ __forceinline__ void fetchTask(const Residues& residues, const PanelSquares::Task& task,
                                          int rank, Ring& ring, RingCursor<kStages>& at) {
  const int left = min(residues.first + task.row + rank, residues.tiles - 1);
  const int right = min(residues.first + task.column + rank, residues.tiles - 1);
#pragma unroll 1
  for (int column = 0; column < residues.first; ++column, at.advance()) {
    const std::byte* const own = residues.factorPlane(task.matrix, task.modulus, left, column);
    const std::byte* const both = residues.factorPlane(task.matrix, task.modulus, right, column);
    Ring::Stage& stage = ring.stages[at.index];
    PhaseBarrier& full = ring.full[at.index];
    ring.free[at.index].wait(at.parity ^ 1);
    HopperEngine::commit(full, sizeof(Ring::Stage));
    if (laneId() == 0) copyToCluster(stage.right[rank], both, full);
    HopperEngine::copy(stage.left, own, kPlaneBytes, full);
    __syncwarp();
  }
}

__device__ __forceinline__ void sumPlanes(Sums& sums, int planes, int warp, Ring& ring,
                                          RingCursor<kStages>& at) {
  constexpr int kTerms = 32, kGroupBytes = kPlaneBytes / 2;
  int before = -1;
#pragma unroll 1
  for (int plane = 0; plane < planes; ++plane, at.advance()) {
    const Ring::Stage& stage = ring.stages[at.index];
    const uint64_t left = wgmma::describeSwizzled(stage.left + warp / 4 * kGroupBytes, 0);
    const uint64_t right = wgmma::describeSwizzled(stage.right[0], 0);
    ring.full[at.index].wait(at.parity);
    wgmma::begin();
#pragma unroll
    for (int term = 0; term < kTile; term += kTerms) {
      multiply(sums, left + term / 16, right + term / 16, plane > 0 || term > 0);
    }
    wgmma::commit();
    wgmma::awaitAllButLast();
    if (before >= 0) arriveInCluster(ring.free[before]);
    before = at.index;
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
  for (int i = 0; i < 4 * kAcross; ++i) asm volatile("" : "+r"(sums[i / 4].v[i % 4])::"memory");
  arriveInCluster(ring.free[before]);
}

__device__ __forceinline__ void storeSums(const ResidueProduct& job, const PanelSquares::Task& task,
                                          int rank, int warp, const Sums& sums) {
  const Residues& residues = job.residues;
  const SumReducer reducer = job.reducers[task.modulus];
  const int row = task.row + rank;
#pragma unroll
  for (int tile = 0; tile < kSide; ++tile) {
    const int column = task.column + tile;
    if (row >= residues.rows() || column >= residues.columns() || column > row) return;
    std::byte* const plane = residues.sumPlane(task.matrix, task.modulus, row, column);
#pragma unroll
    for (int patch = 0; patch < kPatchesAcross; ++patch) {
      reducer.store(plane, warp, patch, sums + kPatchTiles * (tile * kPatchesAcross + patch));
    }
  }
}
#else
#define BATCHLIN_CLUSTER
#endif

__global__ void BATCHLIN_CLUSTER __launch_bounds__(kThreads, 1)
    multiplyPlanesInClusters(const __grid_constant__ ResidueProduct job) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  extern __shared__ __align__(128) std::byte memory[];
  Ring& ring = *reinterpret_cast<Ring*>(memory + -sharedAddress(memory) % kSwizzleBytes);
  if (threadIdx.x < kStages) {
    ring.full[threadIdx.x].init(1);
    ring.free[threadIdx.x].init(kSide * kStrips);
    HopperEngine::fenceShared();
  }
  __syncwarp();
  syncCluster();
  admitNextKernel();
  awaitEarlierKernels();
  const int warp = warpId(), rank = blockIdx.x % kSide, clusters = gridDim.x / kSide;
  const int64_t first = job.begin + blockIdx.x / kSide;
  RingCursor<kStages> at;
  if (warp >= kStrips) {
    shrinkRegisters<56>();
#pragma unroll 1
    for (int64_t index = first; warp == kStrips && index < job.end; index += clusters) {
      fetchTask(job.residues, job.squares.task(index), rank, ring, at);
    }
  } else {
    growRegisters<224>();
    Sums sums{};
#pragma unroll 1
    for (int64_t index = first; index < job.end; index += clusters) {
      const PanelSquares::Task task = job.squares.task(index);
      sumPlanes(sums, job.residues.first, warp, ring, at);
      storeSums(job, task, rank, warp, sums);
    }
  }
  syncCluster();  // The other block may still arrive at this one's barriers.
#else
  __trap();  // Reached only if the driver is told to ignore the machine code for this card.
#endif
}

}  // namespace

void multiplyResiduesOnHopper(const Context& context, const Residues& residues, int64_t begin,
                              int64_t end) {
  const int64_t clusters = std::min<int64_t>(end - begin, context.facts.multiprocessors / kSide);
  launch<multiplyPlanesInClusters>(context,
                                   {clusters * kSide, kThreads, sizeof(Ring) + kSwizzleBytes},
                                   ResidueProduct(residues, kSide, begin, end));
}

}  // namespace batchlin::cuda
