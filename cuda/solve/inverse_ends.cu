// What makes an inverse of a solve: the identity before it, and the upper triangle after it.
#include <algorithm>

#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/runtime/plan_check.h"
#include "cuda/solve/routes.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;

template <class T>
__global__ void __launch_bounds__(kThreads) writeOnes(T* matrices, int64_t lines, int n) {
  awaitEarlierKernels();
  const int64_t line = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (line < lines) matrices[line * n + line % n] = 1;
}

// A warp takes a square of 8 x 8, so that it reads and writes whole sectors.
template <class T>
__global__ void __launch_bounds__(kThreads) mirror(T* matrices, int64_t squares, int n) {
  awaitEarlierKernels();
  const int across = ceilDiv(n, 8);
  const int64_t square = int64_t{blockIdx.x} * (kThreads / kWarpSize) + warpId();
  if (square >= squares) return;
  T* const matrix = matrices + square / across / across * n * n;
  const int64_t column = square % across * 8 + laneId() % 8;
  const int64_t top = square / across % across * 8 + laneId() / 8;
  for (int64_t row = top; row < top + 8; row += 4) {
    if (row < column && column < n) matrix[row * n + column] = matrix[column * n + row];
  }
}

}  // namespace

void fillIdentity(const Context& context, const InverseParams& p) {
  const int64_t lines = p.batch * p.n;
  check(cudaMemsetAsync(p.inverse, 0, lines * p.n * sizeOf(p.dtype), context.stream),
        "clearing memory");
  withFloatType(p.dtype, [&]<class T>() {
    launch<writeOnes<T>>(context, {ceilDiv(lines, kThreads), kThreads}, static_cast<T*>(p.inverse),
                         lines, orderOf(p.n));
  });
}

void mirrorLower(const Context& context, const InverseParams& p) {
  if (p.n == 1) return;
  const int64_t squares = p.batch * ceilDiv(p.n, 8) * ceilDiv(p.n, 8);
  withFloatType(p.dtype, [&]<class T>() {
    launch<mirror<T>>(context, {ceilDiv(squares, kThreads / kWarpSize), kThreads},
                      static_cast<T*>(p.inverse), squares, orderOf(p.n));
  });
}

}  // namespace batchlin::cuda
