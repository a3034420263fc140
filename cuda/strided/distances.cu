// Finds the two sets of points in a SquaredDistance reduction, and chooses how to tile them.
//
// The choice is by an estimate of the instructions that the busiest multiprocessor issues. Few long
// points are cut along their length, and a sum adds the parts. Very few are left to reduceStrided.
#include <optional>

#include "cuda/common/launch.cuh"
#include "cuda/runtime/grid_steps.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/strided/distance_tile.cuh"
#include "cuda/strided/routes.h"

namespace batchlin::cuda {
namespace {

using namespace distances;

constexpr int64_t kMostLength = int64_t{1} << 30;
constexpr int kLeastTermsPerSplit = 2 * kRun;
// Costs, in instructions of one thread.
constexpr double kPerThread = 200, kPerOutput = 8, kPerCopy = 8;
constexpr double kPerLaunch = 500e3, kPerByte = 10;
constexpr double kPerUntiledOutput = 250, kPerUntiledByte = 6;
constexpr double kBusyThreads = 256;  // With fewer, a multiprocessor waits on their latencies.

template <class T, class Use>
void forEachTile(Use use) {
  if constexpr (sizeof(T) == 4) use(Tile<T, 16, 16, 8, 8, 2>());
  use(Tile<T, 8, 16, 8, 4, 4>());
  use(Tile<T, 8, 8, 4, 4, 8>());
  use(Tile<T, 32, 4, 4, 2, 6>());
}

std::optional<Job> jobOf(const ReduceParams& params) {
  const Strided &x = params.inputs[0], &y = params.inputs[1];
  const auto isFloat = [](const Strided& a) { return a.data && a.type != Element::Int32; };
  if (params.op != ReduceOp::SquaredDistance || !isFloat(x) || !isFloat(y) ||
      !isFloat(params.out) || !isDense(params.axes, params.out) || params.steps[0] != 1 ||
      params.steps[1] != 1 || params.length == 0 || params.length > kMostLength) {
    return {};
  }
  if (!isNarrow(params) && params.out.type != Element::Float64) return {};
  Job job{};
  job.batch = params.axes;
  job.length = params.length;
  job.out = params.out;
  // A set of one point has no axis.
  const auto takeAxis = [&batch = job.batch](const Strided& own, const Strided& other) -> Points {
    if (batch.rank == 0 || other.strides[batch.rank - 1] != 0) return {own, 1, 0};
    batch.count /= batch.sizes[--batch.rank];
    return {own, batch.sizes[batch.rank], own.strides[batch.rank]};
  };
  job.y = takeAxis(y, x);
  job.x = takeAxis(x, y);
  if (job.batch.rank == 0) job.batch = {};
  job.outPitch = job.y.count;
  return job;
}

bool isSymmetric(const Job& job) {
  const Strided &x = job.x.data, &y = job.y.data;
  return x.data == y.data && x.type == y.type && job.x.count == job.y.count &&
         job.x.pitch == job.y.pitch &&
         (job.batch.count == 1 || std::equal(x.strides, x.strides + job.batch.rank, y.strides));
}

template <class Shape>
struct Cover {
  Writes writes = Writes::Straight;
  int64_t across, tiles;

  // A tile that is not square lies along the larger set.
  Cover(const Job& job, bool symmetric) {
    constexpr bool kSquare = Shape::kHeight == Shape::kWidth;
    if (kSquare && symmetric) writes = Writes::Both;
    if (!kSquare && job.x.count < job.y.count) writes = Writes::Mirrored;
    const bool turned = writes == Writes::Mirrored;
    across = partsOf(turned ? job.x.count : job.y.count, Shape::kWidth);
    tiles = writes == Writes::Both
                ? triangular(across)
                : across * partsOf(turned ? job.y.count : job.x.count, Shape::kHeight);
  }
};

template <class Shape>
double costOf(const Context& context, const Job& job, bool symmetric, int64_t splits) {
  constexpr double kArea = Shape::kHeight * Shape::kWidth, kBytes = sizeof(typename Shape::T);
  // FP64 issues at half the rate at best. Reading an operand counts as one instruction.
  constexpr double kPerTerm = kBytes / 4 * (2 + 1.0 / Shape::kRows + 1.0 / Shape::kColumns);
  // The fewer blocks a multiprocessor holds, the less of their writing the others hide.
  constexpr double kFixed =
      kArea * (kPerOutput + kBytes * kPerByte / Shape::kResident) + Shape::kThreads * kPerThread;
  constexpr double kPerStage = (Shape::kHeight + Shape::kWidth) * Shape::kDepth * kPerCopy;
  const int64_t terms = partsOf(job.length, splits);
  const double perTile =
      kFixed + terms * kArea * kPerTerm + partsOf(terms, Shape::kDepth) * kPerStage;
  const int64_t blocks = Cover<Shape>(job, symmetric).tiles * job.batch.count * splits;
  if (blocks > INT32_MAX) return HUGE_VAL;
  const int multiprocessors = context.facts.multiprocessors;
  const double cost =
      perTile * std::max<double>(partsOf(blocks, multiprocessors), kBusyThreads / Shape::kThreads);
  const double partBytes = kBytes * splits * job.batch.count * job.x.count * job.y.count;
  return splits == 1 ? cost : cost + kPerLaunch + partBytes * kPerByte / multiprocessors;
}

// Into how many parts the points are cut, or 0 if no tile pays. This fixes the bits of the result,
// so it does not depend on whether x is y.
template <class T>
int64_t splitsOf(const Context& context, const Job& job) {
  const int multiprocessors = context.facts.multiprocessors;
  double least = (kPerUntiledOutput + kPerUntiledByte * sizeof(T) * job.length) * job.batch.count *
                 job.x.count * job.y.count / multiprocessors;
  int64_t best = 0;
  forEachTile<T>([&]<class Shape>(Shape) {
    // Two rounds of blocks bound the workspace.
    const int64_t tiles = Cover<Shape>(job, false).tiles * job.batch.count;
    const int64_t most =
        std::min(2 * multiprocessors * Shape::kResident / tiles, job.length / kLeastTermsPerSplit);
    for (const int64_t splits : {int64_t{1}, most / 4, most / 2, most * 3 / 4, most}) {
      const double cost = splits > 0 ? costOf<Shape>(context, job, false, splits) : HUGE_VAL;
      if (cost >= least) continue;
      least = cost;
      best = splits;
    }
  });
  return best;
}

template <class T>
void launchTiles(const Context& context, Job job, int64_t splits) {
  const bool symmetric = isSymmetric(job);
  double least = HUGE_VAL;
  forEachTile<T>([&]<class Shape>(Shape) {
    least = std::min(least, costOf<Shape>(context, job, symmetric, splits));
  });
  bool done = false;
  forEachTile<T>([&]<class Shape>(Shape) {
    if (done || costOf<Shape>(context, job, symmetric, splits) > least) return;
    done = true;
    const Cover<Shape> cover(job, symmetric);
    job.writes = cover.writes;
    if (job.writes == Writes::Mirrored) std::swap(job.x, job.y);
    job.tiles = Divisor(cover.tiles);
    job.tilesAcross = Divisor(cover.across);
    job.members = Divisor(job.batch.count);
    const int64_t blocks = cover.tiles * job.batch.count * splits;
    // A term takes a subtraction and a multiply-add.
    const double flops = 4.0 * blocks * Shape::kHeight * Shape::kWidth * job.termsPerSplit;
    forGridSteps(context, {}, {blocks, flops, sizeof(T)}, [&](unsigned first, int64_t count) {
      job.firstBlock = first;
      launch<tileKernel<Shape>>(context, {count, Shape::kThreads, sizeof(typename Shape::Shared)},
                                job);
    });
  });
}

template <class T>
bool tryAs(const Context& context, Job job, int64_t outputs) {
  const int64_t wanted = splitsOf<T>(context, job);
  if (wanted == 0) return false;
  job.termsPerSplit = partsOf(partsOf(job.length, wanted), 16) * 16;  // Whole stages.
  const int64_t splits = partsOf(job.length, job.termsPerSplit);
  if (splits == 1) {
    launchTiles<T>(context, job, 1);
    return true;
  }

  const Workspace parts(context.pool, splits * outputs * sizeof(T));
  // Field by field: in a template, nvcc 13.0 drops an initialiser's designators.
  ReduceParams sum;
  sum.axes.count = sum.axes.sizes[0] = sum.steps[0] = outputs;
  sum.length = splits;
  sum.inputs[0].data = parts.data();
  sum.inputs[0].type = kElementOf<T>;
  sum.out = job.out;
  sum.inputs[0].strides[0] = sum.out.strides[0] = 1;
  job.out = sum.inputs[0];
  launchTiles<T>(context, job, splits);
  reduce(context, sum);
  return true;
}

}  // namespace

bool tryDistances(const Context& context, const ReduceParams& params) {
  const std::optional<Job> job = jobOf(params);
  if (!job) return false;
  return (isNarrow(params) ? tryAs<float> : tryAs<double>)(context, *job, params.axes.count);
}

}  // namespace batchlin::cuda
