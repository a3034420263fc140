// Two steps of the blocked route in ordinary arithmetic: its first copy, and its update where
// tensor cores are switched off.
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/lu/routes.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kCopiedEach = 8;

template <class T>
__global__ void __launch_bounds__(kThreads)
    copyMatrices(T* to, const T* from, const T* scales, int64_t size, int blocksEach) {
  const int64_t member = blockIdx.x / blocksEach;
  const int64_t first = int64_t{blockIdx.x % blocksEach} * kThreads * kCopiedEach + threadIdx.x;
  awaitEarlierKernels();
  const T scale = scales ? scales[member] : 1;
  T x[kCopiedEach];
#pragma unroll
  for (int i = 0; i < kCopiedEach; ++i) {
    if (first + i * kThreads < size) x[i] = from[member * size + first + i * kThreads];
  }
#pragma unroll
  for (int i = 0; i < kCopiedEach; ++i) {
    if (first + i * kThreads < size) to[member * size + first + i * kThreads] = x[i] * scale;
  }
}

// A block takes a square of kSide, and a thread kEach x kEach of it, kApart apart.
constexpr int kSide = 64, kApart = 16, kEach = kSide / kApart;

// The terms are whole panels.
template <class T>
__global__ void __launch_bounds__(kThreads)
    subtractProduct(const LuBatch<T> batch, Span rows, Span columns, Span terms) {
  __shared__ T l[kSide][kPanelWidth + 1], u[kPanelWidth][kSide];
  const int across = ceilDiv(columns.size(), kSide), down = ceilDiv(rows.size(), kSide);
  const int64_t member = blockIdx.x / across / down;
  const int top = rows.begin + blockIdx.x / across % down * kSide;
  const int left = columns.begin + blockIdx.x % across * kSide;
  const int y = threadIdx.x / kApart, x = threadIdx.x % kApart;
  awaitEarlierKernels();
  T total[kEach * kEach] = {};
  for (int first = terms.begin; first < terms.end; first += kPanelWidth) {
    __syncthreads();
    for (int at = threadIdx.x; at < kSide * kPanelWidth; at += kThreads) {
      const int row = min(top + at / kPanelWidth, rows.end - 1);
      const int column = min(left + at % kSide, columns.end - 1);
      l[at / kPanelWidth][at % kPanelWidth] = *batch.at(member, row, first + at % kPanelWidth);
      u[at / kSide][at % kSide] = *batch.at(member, first + at / kSide, column);
    }
    __syncthreads();
    T sum[kEach * kEach] = {};
#pragma unroll 4
    for (int j = 0; j < kPanelWidth; ++j) {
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
void copyScaled(const Context& context, const LuBatch<T>& batch, const T* a, const T* scales) {
  const int64_t size = int64_t{batch.n} * batch.n, each = ceilDiv(size, kThreads * kCopiedEach);
  launch<copyMatrices<T>>(context, {batch.batch * each, kThreads}, batch.factor, a, scales, size,
                          static_cast<int>(each));
}

template <class T>
void updatePlainly(const Context& context, const LuBatch<T>& batch, Span rows, Span columns,
                   Span terms) {
  const int64_t blocks = batch.batch * ceilDiv(rows.size(), kSide) * ceilDiv(columns.size(), kSide);
  launch<subtractProduct<T>>(context, {blocks, kThreads}, batch, rows, columns, terms);
}

template void copyScaled(const Context&, const LuBatch<float>&, const float*, const float*);
template void copyScaled(const Context&, const LuBatch<double>&, const double*, const double*);
template void updatePlainly(const Context&, const LuBatch<float>&, Span, Span, Span);
template void updatePlainly(const Context&, const LuBatch<double>&, Span, Span, Span);

}  // namespace batchlin::cuda
