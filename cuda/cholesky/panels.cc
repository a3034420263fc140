// cuBLASLt never touches the matrix. It sums the products of finished block columns in a workspace
// whose rows are aligned whatever n and `upper` are, and the tile kernel subtracts them as it
// loads.
#include "cuda/cholesky/panels.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "cuda/cholesky/audit.h"
#include "cuda/cholesky/panel_export.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/cublas_lt.h"
#include "cuda/runtime/memory_pool.h"

namespace batchlin::cuda {
namespace {

constexpr int64_t kHalfBytes = 2;

int64_t heightOf(const TileJob& panel) { return int64_t{panel.rows()} * kTile; }
int64_t widthOf(const TileJob& panel) { return int64_t{panel.columns} * kTile; }
int64_t originOf(const TileJob& panel) { return int64_t{panel.origin} * kTile; }

void runPanel(const Context& context, const TileJob& panel, const PanelPlan& plan) {
  checkpoint(context, plan.watch, static_cast<double>(panel.origin) / panel.tiles());
  runTiles(context, panel, plan.hopper);
}

// The block columns of a matrix, which take turns with one set of operands. The first that starts
// within `lastTiles` of the end takes all the rest.
struct Panels {
  Panels(const Context& context, const TileJob& whole, int width, int lastTiles)
      : jobs(cut(whole, width, lastTiles)),
        operands(context.pool, std::max(jobs[0].operandBytes(), jobs.back().operandBytes())) {
    for (TileJob& job : jobs) job.operands = operands.data();
  }

  static std::vector<TileJob> cut(const TileJob& whole, int width, int lastTiles) {
    std::vector<TileJob> jobs;
    for (int origin = 0; origin < whole.tiles(); origin += jobs.back().columns) {
      TileJob panel = whole;
      panel.origin = origin;
      panel.columns = panel.rows() <= std::max(width, lastTiles) ? panel.rows() : width;
      panel.orderWidth = 1;
      panel.flags.ticket += jobs.size();
      jobs.push_back(panel);
    }
    return jobs;
  }

  std::vector<TileJob> jobs;
  Workspace operands;
};

// With wgmma, a square of up to this many tiles to a multiprocessor waits for its diagonal tiles,
// and not for its FP16 products. So GEMMs within it would only add their time.
constexpr int kWaitingTiles = 32;

int lastTilesOf(const Context& context, const TileJob& whole, const PanelPlan& plan) {
  if (!plan.hopper) return 0;
  const int waiting = static_cast<int>(std::sqrt(kWaitingTiles * context.facts.multiprocessors));
  return std::min(waiting, whole.tiles() / 2);
}

// Left-looking: GEMMs give a block column the products of all the columns before it.
template <class Export>
void factorByNarrowPanels(const Context& context, const TileJob& whole, PanelPlan plan,
                          Operand operand, float scale, Export exportPanel) {
  Panels panels(context, whole, plan.width, lastTilesOf(context, whole, plan));
  const TileJob& last = panels.jobs.back();
  const int64_t elementBytes = operand == Operand::Float16 ? kHalfBytes : 1;
  const int64_t columns = originOf(last);
  const int64_t pitch = columns * elementBytes;
  const int64_t width = widthOf(panels.jobs[0]);
  // Neither holds the rows of the first diagonal square.
  const int64_t height = heightOf(whole) - width;
  const Workspace factor(context.pool, height * pitch);
  const int64_t sumCount =
      height > 0 ? std::max(height * width, heightOf(last) * widthOf(last)) : 0;
  const Workspace sums(context.pool, sumCount * sizeof(float));

  for (TileJob& panel : panels.jobs) {
    auto* const update = reinterpret_cast<float*>(sums.data());
    // The wide last one takes several GEMMs, which skip most of its upper triangle.
    for (int64_t left = 0; panel.origin > 0 && left < widthOf(panel); left += width) {
      const std::byte* const rows = factor.data() + (originOf(panel) + left - width) * pitch;
      context.cublasLt.multiply(
          context,
          {operand, heightOf(panel) - left, std::min(width, widthOf(panel) - left), originOf(panel),
           rows, columns, rows, columns, update + left * (widthOf(panel) + 1), widthOf(panel),
           false, 1 / (scale * scale)});
      panel.update = update;
    }
    runPanel(context, panel, plan);
    if (panel.columns < panel.rows()) {
      exportPanel(panel,
                  PanelRows{factor.data() + originOf(panel) * (pitch + elementBytes), pitch});
    }
  }
}

}  // namespace

// Right-looking, so that no tensor-core sum is longer than one chunk. The three products of the
// split form are one GEMM, small terms first: [lo | hi | hi] times [hi | lo | hi].
void factorBySplitPanels(const Context& context, const TileJob& whole, PanelPlan plan) {
  Panels panels(context, whole, plan.width, 0);
  std::vector<TileJob>& jobs = panels.jobs;
  const int64_t depth = widthOf(jobs[0]);
  const int64_t pitch = 4 * depth * kHalfBytes;

  std::vector<int64_t> sumsBefore(jobs.size() + 1);
  for (size_t p = 1; p < jobs.size(); ++p) {
    sumsBefore[p + 1] = sumsBefore[p] + heightOf(jobs[p]) * widthOf(jobs[p]);
  }
  const Workspace sums(context.pool, sumsBefore.back() * sizeof(float));
  const Workspace exported(context.pool, (heightOf(whole) - depth) * pitch);
  const auto sumsOf = [&](size_t p) {
    return reinterpret_cast<float*>(sums.data()) + sumsBefore[p];
  };

  for (size_t p = 0; p < jobs.size(); ++p) {
    if (p > 0) jobs[p].update = sumsOf(p);
    runPanel(context, jobs[p], plan);
    if (p + 1 < jobs.size()) exportSplit(context, jobs[p], {exported.data(), pitch});
    for (size_t later = p + 1; later < jobs.size(); ++later) {
      for (int64_t first = 0; first < depth; first += kChunk) {
        const int64_t chunk = std::min<int64_t>(kChunk, depth - first);
        const std::byte* const rows =
            exported.data() + (later - p - 1) * depth * pitch + 4 * first * kHalfBytes;
        context.cublasLt.multiply(
            context, {Operand::Float16, heightOf(jobs[later]), widthOf(jobs[later]), 3 * chunk,
                      rows + chunk * kHalfBytes, 4 * depth, rows, 4 * depth, sumsOf(later),
                      widthOf(jobs[later]), p > 0 || first > 0, 1});
      }
    }
  }
}

void factorByFloat16Panels(const Context& context, const TileJob& whole, PanelPlan plan) {
  factorByNarrowPanels(
      context, whole, plan, Operand::Float16, 1,
      [&](const TileJob& panel, PanelRows to) { exportFloat16(context, panel, to); });
}

bool factorByFloat8Panels(const Context& context, const TileJob& whole, PanelPlan plan) {
  const size_t bytes = 2 * heightOf(whole) * sizeof(unsigned long long);
  const Workspace risks(context.pool, bytes);
  check(cudaMemsetAsync(risks.data(), 0, bytes, context.stream), "clearing memory");
  auto* const columns = reinterpret_cast<unsigned long long*>(risks.data());
  auto* const rows = columns + heightOf(whole);
  factorByNarrowPanels(
      context, whole, plan, Operand::Float8, kFloat8Scale, [&](const TileJob& panel, PanelRows to) {
        exportFloat8(context, panel, to,
                     {columns + originOf(panel), rows + panel.start(panel.columns)});
      });
  return passesAudit(context, whole, rows);
}

}  // namespace batchlin::cuda
