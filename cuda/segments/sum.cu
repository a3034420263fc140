// Weighted sums of the rows of each group: segmentSum, and segmentGram with one other column.
//
// A team of lanes takes a piece of a group and a band of the columns. Lanes across the team hold a
// chunk of the band each, and those down it take the rows in turn. Bound by memory traffic.
#include "cuda/common/launch.cuh"
#include "cuda/runtime/plan_check.h"
#include "cuda/segments/pieces.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 128;
// The loads that a lane has in flight, which are also a run of its sum.
constexpr int kRun = 8;
constexpr int kRunsPerChain = 16;

template <class T, int Count>
__device__ __forceinline__ void addTo(Chunk<T, Count>& sum, const Chunk<T, Count>& term) {
#pragma unroll
  for (int i = 0; i < Count; ++i) sum.v[i] += term.v[i];
}

// Rows `first`, `first + step`, ... of the piece.
template <class T, int Count>
__device__ __forceinline__ Chunk<T, Count> sumRun(const SegmentParams& p, const Piece<T>& piece,
                                                  int first, int step, int64_t column) {
  const ChunkedRows<const T, Count> x(static_cast<const T*>(p.x), p.width);
  int rows[kRun];
  T factors[kRun];
#pragma unroll
  for (int r = 0; r < kRun; ++r) {
    const int at = first + r * step;
    rows[r] = -1, factors[r] = 1;
    if (at >= piece.rows) continue;
    rows[r] = p.indices ? p.indices[piece.begin + at] : piece.begin + at;
    if (p.weights) factors[r] = static_cast<const T*>(p.weights)[piece.begin + at];
    if (p.other) factors[r] *= static_cast<const T*>(p.other)[piece.begin + at];
  }
  Chunk<T, Count> chunks[kRun], sum = {};
  bool strays = false;
#pragma unroll
  for (int r = 0; r < kRun; ++r) {
    const bool wanted = first + r * step < piece.rows;
    const int row = wanted ? p.rowOf(rows[r]) : -1;
    strays |= wanted && row < 0;
    chunks[r] = x.load(row, column);
  }
  if (strays) *p.fault = 1;
#pragma unroll
  for (int r = 0; r < kRun; ++r) {
#pragma unroll
    for (int i = 0; i < Count; ++i) sum.v[i] += factors[r] * chunks[r].v[i];
  }
  return sum;
}

template <class T, int Count>
__device__ __forceinline__ Chunk<T, Count> sumLane(const SegmentParams& p, const Piece<T>& piece,
                                                   int first, int64_t column) {
  const int step = p.plan.lanesDown;
  Chunk<T, Count> total = {};
  while (first < piece.rows) {
    Chunk<T, Count> chain = {};
#pragma unroll 1
    for (int run = 0; run < kRunsPerChain && first < piece.rows; ++run, first += kRun * step) {
      addTo(chain, sumRun<T, Count>(p, piece, first, step, column));
    }
    addTo(total, chain);
  }
  return total;
}

template <class T, int Count>
__global__ void __launch_bounds__(kThreads) sumKernel(const SegmentJob job, int64_t bands) {
  awaitEarlierKernels();
  admitNextKernel();
  const SegmentParams& p = job.p;
  const int across = p.plan.lanesAcross, team = across * p.plan.lanesDown;
  const int place = laneId() % team, teams = kWarpSize / team;
  const int64_t tasks = job.pieces() * bands, stride = int64_t{gridDim.x} * (kThreads / team);
  const int64_t warp = int64_t{blockIdx.x} * (kThreads / kWarpSize) + warpId();
  for (int64_t first = warp * teams; first < tasks; first += stride) {
    const int64_t task = first + laneId() / team;
    const int64_t number = bands == 1 ? task : task / bands, band = task - number * bands;
    const int64_t column = (band * across + place % across) * Count;
    Piece<T> piece = {0, 0, nullptr};
    if (task < tasks) piece = pieceAt<T>(job, number, band == 0 && place == 0);
    Chunk<T, Count> sum = sumLane<T, Count>(p, piece, place / across, column);
    for (int apart = across; apart < team; apart *= 2) {
#pragma unroll
      for (int i = 0; i < Count; ++i) sum.v[i] += __shfl_xor_sync(kAllLanes, sum.v[i], apart);
    }
    if (piece.out && place < across)
      ChunkedRows<T, Count>(piece.out, p.width).store(0, column, sum);
  }
}

template <class T>
void launchSum(const Context& context, const SegmentJob& job) {
  const SegmentPlan& plan = job.p.plan;
  constexpr int kWide = 16 / sizeof(T);
  withFlag(job.p.width % kWide == 0, [&]<bool Wide>() {
    constexpr int kCount = Wide ? kWide : 1;
    const int64_t bands = ceilDiv(job.p.width, kCount * plan.lanesAcross);
    const int64_t threads = job.pieces() * bands * plan.lanesAcross * plan.lanesDown;
    launch<sumKernel<T, kCount>>(context, {blocksFor(context, threads, kThreads), kThreads}, job,
                                 bands);
  });
}

}  // namespace

void sumRows(const Context& context, const SegmentJob& job) {
  const SegmentParams& p = job.p;
  requirePlan(p.otherWidth == 1 && !p.square, "route 'sum' gives one column");
  requirePlan(kWarpSize % (p.plan.lanesAcross * p.plan.lanesDown) == 0, "teams must divide a warp");
  withFloatType(p.dtype, [&]<class T>() { launchSum<T>(context, job); });
}

}  // namespace batchlin::cuda
