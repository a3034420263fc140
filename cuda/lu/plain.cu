// Two steps of the blocked route in ordinary arithmetic: its first copy, and its update where
// tensor cores are switched off.
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/lu/routes.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kCopiedEach = 8, kCopiedRows = kThreads / kWarpSize;

// A warp takes kCopiedEach runs of 32 elements from one row.
template <class T>
__global__ void __launch_bounds__(kThreads)
    copyColumns(const LuBatch<T> batch, const LuSource<T> source, int left, int down, int across) {
  const unsigned rest = blockIdx.x / across, member = rest / down;
  const int row = rest % down * kCopiedRows + threadIdx.x / kWarpSize;
  const int first = left + blockIdx.x % across * kCopiedEach * kWarpSize + laneId();
  const int count = row < batch.n ? batch.n - first : 0;
  T* const to = batch.at(member, row, first);
  const T* const from = source.a + (to - batch.factor);
  awaitEarlierKernels();
  const T scale = source.scaleOf(member);
  T x[kCopiedEach];
#pragma unroll
  for (int i = 0; i < kCopiedEach; ++i) {
    if (i * kWarpSize < count) x[i] = from[i * kWarpSize];
  }
#pragma unroll
  for (int i = 0; i < kCopiedEach; ++i) {
    if (i * kWarpSize < count) to[i * kWarpSize] = x[i] * scale;
  }
}

// A block takes a square of kSide, and a thread kEach x kEach of it, kApart apart.
constexpr int kSide = 64, kApart = 16, kEach = kSide / kApart;

// The terms are whole panels.
template <class T>
__global__ void __launch_bounds__(kThreads)
    subtractProduct(const LuBatch<T> batch, Span rows, Span columns, Span terms) {
  __shared__ T l[kSide][kNarrowWidth + 1], u[kNarrowWidth][kSide];
  const int across = ceilDiv(columns.size(), kSide), down = ceilDiv(rows.size(), kSide);
  const int64_t member = blockIdx.x / across / down;
  const int top = rows.begin + blockIdx.x / across % down * kSide;
  const int left = columns.begin + blockIdx.x % across * kSide;
  const int y = threadIdx.x / kApart, x = threadIdx.x % kApart;
  awaitEarlierKernels();
  T total[kEach * kEach] = {};
  for (int first = terms.begin; first < terms.end; first += kNarrowWidth) {
    __syncthreads();
    for (int at = threadIdx.x; at < kSide * kNarrowWidth; at += kThreads) {
      const int row = min(top + at / kNarrowWidth, rows.end - 1);
      const int column = min(left + at % kSide, columns.end - 1);
      l[at / kNarrowWidth][at % kNarrowWidth] = *batch.at(member, row, first + at % kNarrowWidth);
      u[at / kSide][at % kSide] = *batch.at(member, first + at / kSide, column);
    }
    __syncthreads();
    T sum[kEach * kEach] = {};
#pragma unroll 4
    for (int j = 0; j < kNarrowWidth; ++j) {
#pragma unroll
      for (int i = 0; i < kEach * kEach; ++i) {
        sum[i] = fma(l[y + i / kEach * kApart][j], u[j][x + i % kEach * kApart], sum[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < kEach * kEach; ++i) total[i] += sum[i];
  }
#pragma unroll
  for (int i = 0; i < kEach * kEach; ++i) {
    const int row = top + y + i / kEach * kApart, column = left + x + i % kEach * kApart;
    if (row < rows.end && column < columns.end) *batch.at(member, row, column) -= total[i];
  }
}

}  // namespace

template <class T>
void copyScaled(const Context& context, const LuBatch<T>& batch, const LuSource<T>& source,
                int left) {
  const int down = ceilDiv(batch.n, kCopiedRows),
            across = ceilDiv(batch.n - left, kCopiedEach * kWarpSize);
  launch<copyColumns<T>>(context, {batch.batch * down * across, kThreads}, batch, source, left,
                         down, across);
}

template <class T>
void updatePlainly(const Context& context, const LuBatch<T>& batch, Span rows, Span columns,
                   Span terms) {
  const int64_t blocks = batch.batch * ceilDiv(rows.size(), kSide) * ceilDiv(columns.size(), kSide);
  launch<subtractProduct<T>>(context, {blocks, kThreads}, batch, rows, columns, terms);
}

template void copyScaled(const Context&, const LuBatch<float>&, const LuSource<float>&, int);
template void copyScaled(const Context&, const LuBatch<double>&, const LuSource<double>&, int);
template void updatePlainly(const Context&, const LuBatch<float>&, Span, Span, Span);
template void updatePlainly(const Context&, const LuBatch<double>&, Span, Span, Span);

}  // namespace batchlin::cuda
