// The launches of a factorisation in the input's own width: all tiles at once, or left-looking by
// panels, each of which first has the products of residues.h subtracted.
#include <algorithm>
#include <optional>
#include <type_traits>

#include "cuda/cholesky/residues.h"
#include "cuda/cholesky/routes.h"
#include "cuda/cholesky/wide_job.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// The flags of a group of matrices, and the tile kernel that the plan names.
template <class T>
class WideTiles {
 public:
  WideTiles(const Context& context, const BatchOf<T>& batch, const CholeskyPlan& plan)
      : context_(context),
        batch_(batch),
        plan_(plan),
        streams_(std::is_same_v<T, double> && plan.route == CholeskyRoute::Blocked && plan.hopper),
        order_(streams_ ? kTile : kSmallTile),
        tiles_(ceilDiv(batch.n, order_)),
        wordCount_(kCounterWords + batch.count * (tiles_ + 1)),
        words_(context.pool, wordCount_ * sizeof(int)),
        marks_(context.pool, batch.count * (batch.n + 1) * sizeof(bool)),
        leaves_(context.pool, streams_ ? batch.count * tiles_ * kLeafBytesOfTile : 0) {}

  WideVerdicts verdicts() const {
    bool* const marks = reinterpret_cast<bool*>(marks_.data());
    return {words() + kCounterWords, marks, marks + batch_.count};
  }

  void prepare() const { prepareWide(context_, batch_, verdicts(), {words(), wordCount_}); }
  void finish() const { finishWide(context_, batch_, verdicts()); }

  // Columns [begin, end), after those before them. Only the last may end inside a tile.
  void factor(int begin, int end, const Watch& watch) const {
    const int first = begin / order_, columns = ceilDiv(end, order_) - first;
    WideJob<T> job{batch_,
                   tiles_,
                   first,
                   columns,
                   static_cast<int>(std::min<int64_t>(plan_.panelTiles, columns)),
                   plan_.route == CholeskyRoute::Block,
                   {},
                   verdicts().failure + batch_.count,
                   verdicts(),
                   leaves_.data()};
    const double width = end - begin, flops = width * width * (batch_.n - end + width / 3);
    const int steps = stepsFor(context_, job.tasks(), batch_.count * flops, sizeof(T), watch);
    auto* const counter = reinterpret_cast<unsigned long long*>(words());
    forGroups(context_, watch, job.tasks(), ceilDiv(job.tasks(), steps),
              [&](int64_t from, int64_t count, const Watch&) {
                if (begin > 0 || from > 0) {
                  check(cudaMemsetAsync(counter, 0, sizeof *counter, context_.stream),
                        "clearing a counter");
                }
                job.tickets = {counter, from, from + count};
                if constexpr (std::is_same_v<T, double>) {
                  if (streams_) return launchStream(context_, job);
                }
                launchSmallTiles(context_, job, plan_.tensorCores);
              });
  }

 private:
  static constexpr int kCounterWords = 2;

  // The counter of tickets, the failures, and the flags of progress. prepare() zeroes them.
  int* words() const { return reinterpret_cast<int*>(words_.data()); }

  const Context& context_;
  const BatchOf<T>& batch_;
  const CholeskyPlan& plan_;
  bool streams_;
  int order_, tiles_;
  size_t wordCount_;
  Workspace words_, marks_, leaves_;
};

// Sets the pointers of `residues`, and gives their memory; or nothing, if the card lacks it.
std::optional<Workspace> findRoom(const Context& context, Residues& residues) {
  const size_t count = residues.batch.count, rows = count * residues.tiles * kTile;
  const size_t factor = count * residues.factorPlaces() * kModuli * kPlaneBytes;
  const size_t sums = count * residues.sumPlaces() * kModuli * kPlaneBytes;
  std::optional<Workspace> memory;
  try {
    memory.emplace(context.pool, factor + sums + rows * (sizeof(double) + sizeof(float)));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    return {};
  }
  residues.factorPlanes = memory->data();
  residues.sumPlanes = residues.factorPlanes + factor;
  residues.scales = reinterpret_cast<double*>(residues.sumPlanes + sums);
  residues.squares = reinterpret_cast<float*>(residues.scales + rows);
  return memory;
}

void multiply(const Context& context, const Residues& residues, bool hopper, const Watch& watch) {
  const int side = hopper ? kHopperSquare : kPortableSquare;
  const int64_t tasks = residues.batch.count * kModuli * PanelSquares(residues, side).size();
  // On every card, INT8 has at least four times the rate of float32.
  const double step = 4 * stepFlops(context, sizeof(float));
  const double each = 2.0 * side * side * kPlaneBytes * kTile * residues.first;
  const int64_t most = inSteps(context, watch) ? std::max<int64_t>(step / each, 1) : tasks;
  const int64_t even = (tasks - 1) / ((tasks - 1) / most + 1) + 1;
  forGroups(context, watch, tasks, even, [&](int64_t first, int64_t count, const Watch&) {
    (hopper ? multiplyResiduesOnHopper : multiplyResidues)(context, residues, first, first + count);
  });
}

void factorByPanels(const Context& context, const WideTiles<double>& tiles, Residues residues,
                    bool hopper, const Watch& watch) {
  const int n = residues.batch.n;
  const auto shareBefore = [&](double column) {
    return column / n * column / n * (3 - 2 * column / n);
  };
  findScales(context, residues);
  for (; residues.first < residues.tiles; residues.first += residues.width) {
    const int begin = residues.first * kTile, end = std::min(begin + residues.width * kTile, n);
    const double middle = shareBefore((begin + end) / 2);
    if (begin > 0) {
      checkpoint(context, watch, shareBefore(begin));
      multiply(context, residues, hopper, watch.part(shareBefore(begin), middle));
      subtractSums(context, residues);
    }
    tiles.factor(begin, end, watch.part(middle, shareBefore(end)));
    if (end < n) reducePanel(context, residues);
  }
}

}  // namespace

void factorWideTiles(const Context& context, const Batch& batch, const CholeskyPlan& plan,
                     const Watch& watch) {
  const WideTiles<float> tiles(context, batch, plan);
  tiles.prepare();
  tiles.factor(0, batch.n, watch);
  tiles.finish();
}

void factorWideTiles(const Context& context, const BatchOf<double>& batch, const CholeskyPlan& plan,
                     const Watch& watch) {
  requirePlan(plan.int8Tiles == 0 || (plan.tensorCores && batch.n <= kMostResidueOrder),
              "INT8 products need tensor cores, and n of at most 131072");
  const WideTiles<double> tiles(context, batch, plan);
  Residues residues{batch, tiles.verdicts(), ceilDiv(batch.n, kTile)};
  residues.width = static_cast<int>(std::min<int64_t>(plan.int8Tiles, residues.tiles));
  const bool hasPanels = residues.width > 0 && residues.width < residues.tiles;
  const std::optional<Workspace> room = hasPanels ? findRoom(context, residues) : std::nullopt;

  tiles.prepare();
  if (room) {
    factorByPanels(context, tiles, residues, plan.hopper, watch);
  } else {
    tiles.factor(0, batch.n, watch);
  }
  tiles.finish();
}

}  // namespace batchlin::cuda
