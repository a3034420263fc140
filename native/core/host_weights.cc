#include "native/core/host_weights.h"

#include <algorithm>

#include "native/core/buffer.h"

namespace batchlin {
namespace {

void packRun(Backend& backend, const WeightsShape& shape, void* packed, const void* blocks,
             int64_t firstRow, int64_t rows) {
  if (backend.sharesHostMemory()) return backend.packWeights(shape, packed, blocks, firstRow, rows);
  Buffer staged(backend, rows * shape.rowBytes());
  backend.upload(staged.memory(), blocks, staged.bytes());
  backend.packWeights(shape, packed, staged.memory(), firstRow, rows);
}

}  // namespace

void packFromHost(Backend& backend, const PackedStack& stack, void* packed, const void* blocks) {
  // Experts that need no padding lie as one tall matrix does, so a run can take many of them.
  WeightsShape tall = stack.shape;
  tall.n *= stack.experts;
  const bool joined =
      stack.shape.n % kRunAlignment == 0 && backend.packedBytes(tall) == stack.packedBytes;
  const WeightsShape piece = joined ? tall : stack.shape;
  for (int64_t at = 0; at < (joined ? 1 : stack.experts); ++at) {
    for (int64_t first = 0; first < piece.n; first += stack.runRows) {
      packRun(backend, piece, static_cast<std::byte*>(packed) + at * stack.stride,
              static_cast<const std::byte*>(blocks) + (at * piece.n + first) * piece.rowBytes(),
              first, std::min(stack.runRows, piece.n - first));
    }
  }
}

void linearFromHost(Backend& backend, const LinearParams& params, int64_t runRows,
                    const Watch& watch) {
  const int64_t n = params.shape.n;
  const Matrices& residual = params.residual;
  LinearParams run = params;
  run.shape.n = std::min(runRows, n);
  Buffer packed(backend, backend.packedBytes(run.shape));
  for (int64_t first = 0; first < n; first += runRows) {
    watch.reach(static_cast<double>(first) / static_cast<double>(n));
    run.shape.n = std::min(runRows, n - first);
    run.weights = static_cast<const std::byte*>(params.weights) + first * run.shape.rowBytes();
    if (!backend.sharesHostMemory()) {
      packRun(backend, run.shape, packed.memory(), run.weights, 0, run.shape.n);
      run.weights = packed.memory();
    }
    run.out = static_cast<std::byte*>(params.out) + first * sizeOf(params.dtype);
    if (residual.data) {
      run.residual.data = static_cast<const std::byte*>(residual.data) +
                          first * residual.columnStride * sizeOf(residual.dtype);
    }
    backend.linear(run);
  }
}

}  // namespace batchlin
