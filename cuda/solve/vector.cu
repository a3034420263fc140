// Cuts the work of route 'vector' (vector.cuh) to fit the card, and launches it.
#include <algorithm>

#include "cuda/common/launch.cuh"
#include "cuda/runtime/plan_check.h"
#include "cuda/solve/vector.cuh"

namespace batchlin::cuda {
namespace {

// These were fitted to the times of some hundred drawn shapes on an H200.
constexpr int kColumnsFrom = 640;
constexpr int kShortRuns = 11, kWarpsForWidestShort = 32, kWarpsForWidest = 56;
constexpr int kMostWarps = 8, kWarpsWanted = 7, kUnknownsPerWarp = 5 * 1024, kRunsPerWarp = 6;
constexpr int kLoneRuns = 4, kAlwaysWholeRuns = 6, kMostWholeRuns = 24, kRunsPerWholeChain = 80;
constexpr size_t kMostWholeBytes = 42 * 1024;

// How the work is cut, which changes no bit of the result.
struct Cut {
  int width, warps;
  bool whole;  // A block takes a chain, and not a band.
};

Cut bandsOf(int width) { return {width, kRelayThreads / kWarpSize, false}; }

size_t sharedBytes(const SolveParams& p, const Cut& cut) {
  const int64_t rows = cut.whole ? p.n : kRelayedRows + cut.warps * kWarpSize;
  return p.dtype == Dtype::Float64 ? vectorSharedBytes<double>(cut.width, cut.warps, rows)
                                   : vectorSharedBytes<float>(cut.width, cut.warps, rows);
}

// Columns are taken together only while that leaves each multiprocessor enough warps.
int widthOf(const DeviceFacts& card, const SolveParams& p, bool inverting) {
  const int runs = ceilDiv(orderOf(p.n), kWarpSize);
  const auto warpsEach = [&](int width) {
    return p.batch * ceilDiv(p.k, width) * runs / (card.multiprocessors * (inverting ? 2 : 1));
  };
  const bool fillsWidest = 10 * 32 * ceilDiv(p.k, 32) <= 11 * 16 * ceilDiv(p.k, 16);
  if (p.dtype == Dtype::Float32 && !inverting && fillsWidest &&
      warpsEach(32) >= (runs <= kShortRuns ? kWarpsForWidestShort : kWarpsForWidest)) {
    return 32;
  }
  int width = p.k <= 4 ? 4 : p.k <= 8 ? 8 : 16;
  while (width > 4 && warpsEach(width) < width) width /= 2;
  return width;
}

Cut cutOf(const DeviceFacts& card, const SolveParams& p, bool inverting) {
  const int runs = ceilDiv(orderOf(p.n), kWarpSize), width = widthOf(card, p, inverting);
  const int64_t chains = p.batch * ceilDiv(p.k, width);
  // With few columns, neighbouring warps find the rest of each other's sectors still in L2.
  Cut cut{width, width == 4 && runs > kLoneRuns ? 2 : 1, true};
  // The warps of a block wait for each other, so it has as few as will keep the card busy.
  while (cut.warps < kMostWarps && 2 * cut.warps <= runs &&
         (p.n * width > cut.warps * kUnknownsPerWarp || runs > cut.warps * kRunsPerWarp ||
          chains * cut.warps < card.multiprocessors * kWarpsWanted)) {
    cut.warps *= 2;
  }
  // A little of a block's shared memory is static.
  const auto fits = [&] { return sharedBytes(p, cut) + 256 <= size_t(card.sharedMemoryPerBlock); };
  if (cut.warps == kMostWarps && !fits()) cut.warps /= 2;
  const bool isShort = runs <= kMostWholeRuns && p.n * width * sizeOf(p.dtype) <= kMostWholeBytes;
  const bool enough = chains * kRunsPerWholeChain >= card.multiprocessors * runs;
  if (fits() && (runs <= kAlwaysWholeRuns || (isShort && enough))) return cut;
  return bandsOf(width);
}

// Its sums are in another order, so the batch has no say.
bool takesColumns(const SolveParams& p) { return p.k == 1 && p.n >= kColumnsFrom; }

// Calls use<T, Width>().
template <class Use>
void withWidth(Dtype dtype, int width, Use use) {
  withFloatType(dtype, [&]<class T>() {
    if (width == 4) return use.template operator()<T, 4>();
    if (width == 8) return use.template operator()<T, 8>();
    if (width == 16) return use.template operator()<T, 16>();
    use.template operator()<T, 128 / sizeof(T)>();
  });
}

// As operations on tensor cores that take as long. Reading an element costs some hundred.
double flopsOf(const SolveParams& p, const Cut& cut) {
  return (50.0 + 2 * cut.width) * p.batch * ceilDiv(p.k, cut.width) * (p.n + kWarpSize) * p.n;
}

}  // namespace

bool takesWholeChains(const Context& context, const SolveParams& p, bool inverting) {
  return !takesColumns(p) && cutOf(context.facts, p, inverting).whole;
}

void solveWholeChains(const Context& context, const SolveParams& p, bool inverting) {
  const Cut cut = cutOf(context.facts, p, inverting);
  VectorJob job{p, ceilDiv(p.k, cut.width), inverting, !goesForward(p), {}, nullptr};
  const int64_t chains = p.batch * job.groups;
  const int steps = stepsFor(context, chains, 2 * flopsOf(p, cut), sizeOf(p.dtype), p.watch);
  const int64_t each = std::min<int64_t>(ceilDiv(chains, steps), INT32_MAX);
  forGroups(context, p.watch, chains, each, [&](int64_t first, int64_t count, const Watch&) {
    job.tickets.first = first;
    withWidth(p.dtype, cut.width, [&]<class T, int Width>() {
      launch<solveChains<T, Width>>(context, {count, cut.warps * kWarpSize, sharedBytes(p, cut)},
                                    job);
    });
  });
}

void solveVectorPass(const Context& context, const SolveParams& p, bool backward, bool inverting) {
  if (takesColumns(p)) return solveColumnPass(context, p, backward);
  const Cut cut = bandsOf(widthOf(context.facts, p, inverting));
  const int64_t groups = ceilDiv(p.k, cut.width), chains = p.batch * groups;
  const TaskBoard board(context, chains * p.n * cut.width * sizeOf(p.dtype) / sizeof(int));
  const int64_t tasks = chains * ceilDiv(p.n, cut.warps * kWarpSize);
  board.run(tasks, flopsOf(p, cut), sizeOf(p.dtype), p.watch, [&](const Tickets& tickets) {
    const LaunchShape shape{tickets.end - tickets.first, cut.warps * kWarpSize,
                            sharedBytes(p, cut)};
    withWidth(p.dtype, cut.width, [&]<class T, int Width>() {
      launch<solveBands<T, Width>>(
          context, shape, VectorJob{p, groups, inverting, backward, tickets, board.flags()});
    });
  });
}

}  // namespace batchlin::cuda
