#include "native/core/host_weights.h"

#include <algorithm>

#include "native/core/buffer.h"

namespace batchlin {

void packFromHost(Backend& backend, const WeightsShape& shape, void* packed, const void* blocks,
                  int64_t firstRow, int64_t rows) {
  if (backend.sharesHostMemory()) return backend.packWeights(shape, packed, blocks, firstRow, rows);
  Buffer staged(backend, rows * shape.rowBytes());
  backend.upload(staged.memory(), blocks, staged.bytes());
  backend.packWeights(shape, packed, staged.memory(), firstRow, rows);
}

void linearFromHost(Backend& backend, const LinearParams& params, int64_t runRows,
                    const Watch& watch) {
  const int64_t n = params.shape.n;
  const Matrices& residual = params.residual;
  LinearParams run = params;
  run.shape.n = std::min(runRows, n);
  Buffer packed(backend, backend.packedBytes(run.shape));
  run.weights = packed.memory();
  for (int64_t first = 0; first < n; first += runRows) {
    watch.reach(static_cast<double>(first) / static_cast<double>(n));
    run.shape.n = std::min(runRows, n - first);
    packFromHost(backend, run.shape, packed.memory(),
                 static_cast<const std::byte*>(params.weights) + first * run.shape.rowBytes(), 0,
                 run.shape.n);
    run.out = static_cast<std::byte*>(params.out) + first * sizeOf(params.dtype);
    if (residual.data) {
      run.residual.data = static_cast<const std::byte*>(residual.data) +
                          first * residual.columnStride * sizeOf(residual.dtype);
    }
    backend.linear(run);
  }
}

}  // namespace batchlin
