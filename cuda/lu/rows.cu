// Brings the columns beside some panels up to date with them: RowWork of routes.h.
//
// A thread takes one column, so no thread waits for another's rows. All of a panel's exchanges are
// one gather. The solve is true substitution, 32 rows at a time, by strips of L in shared memory.
#include "cuda/common/launch.cuh"
#include "cuda/lu/eliminate.cuh"
#include "cuda/lu/routes.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kRows = kPanelWidth;

// `column` is null for a lane that has none.
template <class T>
__device__ __forceinline__ void moveRows(T* column, int64_t pitch, const RowMove* moves, int top,
                                         int count) {
  const int own = top + laneId();
  const RowMove move = laneId() < count ? moves[own] : RowMove{own, own};
  const unsigned arriving = __ballot_sync(kAllLanes, move.source != own);
  const unsigned leaving = __ballot_sync(kAllLanes, move.target >= top + kRows);
  T arrivals[kRows], leavers[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const int source = __shfl_sync(kAllLanes, move.source, i);
    if (column && arriving >> i & 1) arrivals[i] = column[source * pitch];
    if (column && leaving >> i & 1) leavers[i] = column[(top + i) * pitch];
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const int target = __shfl_sync(kAllLanes, move.target, i);
    if (column && arriving >> i & 1) column[(top + i) * pitch] = arrivals[i];
    if (column && leaving >> i & 1) column[target * pitch] = leavers[i];
  }
}

// Rows [top, top + 32) of L, from column `left` to their diagonal.
template <class T>
__device__ __forceinline__ void fetchStrip(T* strip, const T* from, int64_t pitch, int columns) {
  for (int c = laneId(); c < columns; c += kWarpSize) {
#pragma unroll
    for (int r = warpId(); r < kRows; r += kThreads / kWarpSize) {
      copyAsyncOne(strip + (c / kRows * kRows + r) * kRows + c % kRows, from + r * pitch + c);
    }
  }
}

// The last 32 of `rows` rows of a column, whose others are solved. `strip` is their squares of L.
template <class T>
__device__ __forceinline__ void substitute(T* column, int pitch, int rows, T* strip) {
  T x[kRows] = {};
  T* const own = column + (rows - kRows) * pitch;
#pragma unroll 1
  for (; column != own; column += kRows * pitch, strip += kRows * kRows) {
    T known[kRows];
#pragma unroll
    for (int j = 0; j < kRows; ++j) known[j] = column[j * pitch];
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      T sum = 0;
      Quad<T> l;
#pragma unroll
      for (int j = 0; j < kRows; ++j) {
        if (j % 4 == 0) l = quadAt(strip, i * kRows + j);
        sum = fma(l.v[j % 4], known[j], sum);
      }
      x[i] -= sum;
    }
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) x[i] += own[i * pitch];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    Quad<T> l;
#pragma unroll
    for (int j = 0; j < i; ++j) {
      if (j % 4 == 0) l = quadAt(strip, i * kRows + j);
      x[i] = fma(-l.v[j % 4], x[j], x[i]);
    }
    own[i * pitch] = x[i];
  }
}

// `before` of the columns lie left of the panels, and `count` in all.
template <class T>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 4 ? 4 : 2)
    finishColumns(const LuBatch<T> batch, const RowWork work, int before, int count) {
  extern __shared__ float4 words[];
  T* const strip = reinterpret_cast<T*>(words);
  const int tiles = ceilDiv(count, kThreads), first = blockIdx.x % tiles * kThreads;
  const int64_t member = blockIdx.x / tiles, n = batch.n;
  const int index = first + threadIdx.x, begin = work.pivots.begin, end = work.pivots.end;
  const int c = index < before ? work.columns.begin + index : work.columns.end - count + index;
  T* const column = index < count ? batch.at(member, 0, c) : nullptr;
  const bool solves = work.solves && min(first + kThreads, count) > before;
  awaitEarlierKernels();
  admitNextKernel();

  if (solves) fetchStrip(strip, batch.at(member, begin, begin), n, kRows);
  const bool moves = !work.moved && first + warpId() * kWarpSize < count;
  for (int top = begin; top < end && moves; top += kRows) {
    moveRows(column, n, batch.moves + member * n, top, end - top);
  }
  for (int top = begin; top < end && solves; top += kRows) {
    const int rows = top + kRows - begin;
    if (top > begin) {
      __syncthreads();
      fetchStrip(strip, batch.at(member, top, begin), n, rows);
    }
    awaitCopies();
    __syncthreads();
    if (column && index >= before) substitute(column + begin * n, batch.n, rows, strip);
  }
}

}  // namespace

// Panels that have columns to their right are whole.
template <class T>
void finishRows(const Context& context, const LuBatch<T>& batch, const RowWork& work) {
  const auto [pivots, columns, moved, solves] = work;
  const int before = std::max(pivots.begin - columns.begin, 0);
  const int count = before + columns.end - std::max(pivots.end, columns.begin);
  if (count == 0) return;
  const size_t bytes = solves ? pivots.size() * kRows * sizeof(T) : 0;
  launch<finishColumns<T>>(context, {batch.batch * ceilDiv(count, kThreads), kThreads, bytes},
                           batch, work, before, count);
}

template void finishRows(const Context&, const LuBatch<float>&, const RowWork&);
template void finishRows(const Context&, const LuBatch<double>&, const RowWork&);

}  // namespace batchlin::cuda
