// cuBLASLt never touches the matrix. It sums the products of finished block columns in a workspace
// whose rows are aligned whatever n and `upper` are, and the tile kernel subtracts them as it
// loads.
#include "cuda/cholesky/panels.h"

#include <algorithm>
#include <vector>

#include "cuda/cholesky/panel_export.h"
#include "cuda/runtime/cublas_lt.h"
#include "cuda/runtime/memory_pool.h"

namespace batchlin::cuda {
namespace {

constexpr int64_t kHalfBytes = 2;

std::vector<TileJob> splitIntoPanels(const TileJob& whole, int width) {
  std::vector<TileJob> panels;
  for (int origin = 0; origin < whole.tiles(); origin += width) {
    TileJob panel = whole;
    panel.origin = origin;
    panel.columns = std::min(width, whole.tiles() - origin);
    panel.orderWidth = 1;
    panel.flags.ticket += panels.size();
    panels.push_back(panel);
  }
  return panels;
}

int64_t heightOf(const TileJob& panel) { return int64_t{panel.rows()} * kTile; }
int64_t widthOf(const TileJob& panel) { return int64_t{panel.columns} * kTile; }

}  // namespace

// Right-looking, so that no tensor-core sum is longer than one chunk. The three products of
// the split form are one GEMM, small terms first: [lo | hi | hi] times [hi | lo | hi].
void factorByPanels(const Context& context, const TileJob& whole, int width, bool hopper) {
  std::vector<TileJob> panels = splitIntoPanels(whole, width);
  const int64_t depth = widthOf(panels[0]);
  const int64_t pitch = 4 * depth * kHalfBytes;

  std::vector<int64_t> sumsBefore(panels.size() + 1);
  for (size_t p = 1; p < panels.size(); ++p) {
    sumsBefore[p + 1] = sumsBefore[p] + heightOf(panels[p]) * widthOf(panels[p]);
  }
  const Workspace sums(context.pool, sumsBefore.back() * sizeof(float));
  const Workspace operands(context.pool, panels[0].operandBytes(kSplit));
  const Workspace exported(context.pool, heightOf(panels[0]) * pitch);
  const auto sumsOf = [&](size_t p) {
    return reinterpret_cast<float*>(sums.data()) + sumsBefore[p];
  };

  for (size_t p = 0; p < panels.size(); ++p) {
    TileJob& panel = panels[p];
    panel.operands = operands.data();
    panel.update = p > 0 ? sumsOf(p) : nullptr;
    runTiles(context, panel, hopper);
    if (p + 1 < panels.size()) exportSplit(context, panel, exported.data(), pitch);
    for (size_t later = p + 1; later < panels.size(); ++later) {
      for (int64_t first = 0; first < depth; first += kChunk) {
        const int64_t chunk = std::min<int64_t>(kChunk, depth - first);
        const std::byte* const rows =
            exported.data() + (later - p) * depth * pitch + 4 * first * kHalfBytes;
        context.cublasLt.multiply(
            context, {Operand::Float16, heightOf(panels[later]), widthOf(panels[later]), 3 * chunk,
                      rows + chunk * kHalfBytes, 4 * depth, rows, 4 * depth, sumsOf(later),
                      widthOf(panels[later]), p > 0 || first > 0});
      }
    }
  }
}

}  // namespace batchlin::cuda
