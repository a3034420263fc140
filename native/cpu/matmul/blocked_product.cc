// Cuts products into patches and spans of k, and runs the kernels' steps over each.
#include "native/cpu/matmul/blocked_product.h"

#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/runtime/tally.h"

namespace batchlin::cpu {
namespace {

// A whole number of register tiles at every SIMD level.
constexpr int kPatchUnit = 48;
// The packed left factor stays in level 2 while the right one streams past.
constexpr int kMostRows = 4 * kPatchUnit;
// Few rows use each packed column so briefly that those had better stay in level 2 as well.
constexpr int kColumnsPerRow = 4, kLeastPackedColumns = 4 * kPatchUnit;

// A longer k is cut into spans that are summed apart. That bounds the chain of roundings, and gives
// threads something to share where the output is small.
constexpr int64_t kSpan = 32768;

// Below this, adding up the lanes of a dot product costs more than packing.
constexpr int64_t kLeastDotDepth = 64;

constexpr int kPatchesPerThread = 4;
constexpr double kProductsPerCycle = 16, kCyclesPerPatch = 500, kLeastCyclesPerItem = 2e4;

constexpr int64_t roundUp(int64_t a, int64_t unit) { return ceilDiv(a, unit) * unit; }

// One side of the output, in parts of like size.
struct Cut {
  Cut(int64_t length, int64_t most)
      : size(std::min(roundUp(ceilDiv(length, ceilDiv(length, most)), kPatchUnit),
                      roundUp(length, kMostLanes))),
        count(ceilDiv(length, size)) {}

  int64_t size, count;
};

struct Grid {
  Cut rows, columns;

  int64_t count() const { return rows.count * columns.count; }
  Patch patch(const Product& p, int64_t index) const {
    const int64_t top = index % rows.count * rows.size, left = index / rows.count * columns.size;
    return {top, left, static_cast<int>(std::min(rows.size, p.m - top)),
            static_cast<int>(std::min(columns.size, p.n - left)), static_cast<int>(columns.size)};
  }
};

enum class Method { Panels, Dots, Rows };

Method methodFor(const Product& p) {
  if (p.m > kFewRows) return Method::Panels;
  const View& right = p.right.values;
  if (p.right.blocks || right.columnStride == 1) {
    return p.k < kLeastDotDepth ? Method::Panels : Method::Dots;
  }
  return right.rowStride == 1 && p.n >= kMostLanes ? Method::Rows : Method::Panels;
}

// See Kernels.
int64_t scratchFor(Method method, const Product& p, const Grid& grid, int64_t depth) {
  if (method == Method::Dots) return roundUp(p.m * depth, kMostLanes);
  if (method == Method::Rows) return (p.m + kRowBand) * grid.columns.size;
  return (grid.rows.size + grid.columns.size) * (depth + 1);
}

// The largest patches of which there are at least `wanted`, as far as the shape allows.
Grid gridFor(Method method, const Product& p, int64_t wanted) {
  const int64_t packed =
      std::max<int64_t>(roundUp(kColumnsPerRow * p.m, kPatchUnit), kLeastPackedColumns);
  const int64_t widest =
      method == Method::Panels ? std::min<int64_t>(packed, kMostPatchColumns) : kMostPatchColumns;
  Grid grid{{p.m, kMostRows}, {p.n, widest}};
  while (grid.count() < wanted && std::max(grid.rows.size, grid.columns.size) > kPatchUnit) {
    if (grid.columns.size >= grid.rows.size) {
      grid.columns = {p.n, roundUp(grid.columns.size / 2, kPatchUnit)};
    } else {
      grid.rows = {p.m, roundUp(grid.rows.size / 2, kPatchUnit)};
    }
  }
  return grid;
}

template <class T>
void multiply(Context& context, const Kernels<T>& kernels, int64_t batch,
              const std::function<Product(int64_t)>& member, const Watch& watch) {
  const Product shape = member(0);
  const Method method = methodFor(shape);
  const auto addStep = method == Method::Dots   ? kernels.addDots
                       : method == Method::Rows ? kernels.addRows
                                                : kernels.addPanels;
  const int64_t step = method == Method::Dots ? kDotDepth : kPanelDepth;
  const int64_t spans = std::max<int64_t>(ceilDiv(shape.k, kSpan), 1);

  const double cycles = batch * (kCyclesPerPatch + (shape.m + kFewRows) / kProductsPerCycle *
                                                       shape.n * (shape.k + kMostLanes));
  const int threads = context.pool.widthFor(std::numeric_limits<int>::max(), cycles);
  const Grid grid = gridFor(method, shape,
                            threads == 1 ? 1 : ceilDiv(threads * kPatchesPerThread, batch * spans));
  const int64_t patches = batch * grid.count(), tasks = patches * spans;
  const int width = static_cast<int>(std::min<int64_t>(threads, tasks));

  const int64_t scratch = scratchFor(method, shape, grid, std::min(step, shape.k));
  const int64_t area = std::min(grid.rows.size, shape.m) * grid.columns.size;
  const Workspace<T> workspace(context.memory,
                               width * scratch + (spans > 1 ? tasks : width) * area);
  T* const allSums = workspace.data() + width * scratch;

  Tally tally(watch, static_cast<double>(patches) * std::max<int64_t>(shape.k, 1));
  const auto sumSpan = [&](int64_t task, int slot) {
    const Product p = member(task / spans / grid.count());
    const Patch patch = grid.patch(p, task / spans % grid.count());
    T* const sums = allSums + (spans > 1 ? task : slot) * area;
    std::fill_n(sums, area, T{0});
    const int64_t begin = task % spans * kSpan, end = std::min(begin + kSpan, p.k);
    for (int64_t from = begin; from < end; from += step) {
      const int count = static_cast<int>(std::min(step, end - from));
      addStep(p, patch, from, count, sums, workspace.data() + slot * scratch);
      tally.add(count);
    }
    if (spans == 1) kernels.storePatch(p, patch, sums);
  };
  const auto perItem = static_cast<int64_t>(std::ceil(kLeastCyclesPerItem * tasks / cycles));
  context.pool.forEach(ceilDiv(tasks, perItem), width, [&](int64_t item, int slot) {
    const FloatMode mode(Subnormals::Keep);
    for (int64_t task = item * perItem; task < std::min((item + 1) * perItem, tasks); ++task) {
      sumSpan(task, slot);
    }
  });
  if (spans == 1) return;

  context.pool.forEach(patches, width, [&](int64_t index, int) {
    const FloatMode mode(Subnormals::Keep);
    T* const sums = allSums + index * spans * area;
    for (int64_t span = 1; span < spans; ++span) {
      for (int64_t i = 0; i < area; ++i) sums[i] += sums[span * area + i];
    }
    const Product p = member(index / grid.count());
    kernels.storePatch(p, grid.patch(p, index % grid.count()), sums);
  });
}

}  // namespace

void multiplyBlocked(Context& context, int64_t batch, const std::function<Product(int64_t)>& member,
                     const Watch& watch) {
  if (member(0).dtype == Dtype::Float64) {
    return multiply(context, context.kernels.float64, batch, member, watch);
  }
  multiply(context, context.kernels.float32, batch, member, watch);
}

}  // namespace batchlin::cpu
