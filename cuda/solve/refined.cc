// A X = B by a factor in a reduced precision, and iterative refinement.
//
// A right-hand side is finished once its residual is no more than rounding x itself leaves. If a
// residual stops falling before that, its matrix is factored and solved again at full precision.
#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "cuda/cholesky/cholesky.h"
#include "cuda/cholesky/narrow_factor.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/crossings.h"
#include "cuda/runtime/plan_check.h"
#include "cuda/solve/residual.h"

namespace batchlin::cuda {
namespace {

// A group's matrices and right-hand sides have at most this many elements, unless one has more.
constexpr int64_t kMostElements = 1 << 27;
constexpr int kMostRounds = 30;
// The share of the work that the first factor is taken for.
constexpr double kFactorShare = 0.8;

template <class T>
T* as(const Workspace& workspace) {
  return reinterpret_cast<T*>(workspace.data());
}

// The host's record of each right-hand side.
class Convergence {
 public:
  Convergence(std::vector<bool> sound, int64_t k, double epsilon)
      : sound_(std::move(sound)),
        k_(k),
        epsilon_(epsilon),
        units_(sound_.size() * k, 1),
        last_(units_) {}

  const std::vector<double>& units() const { return units_; }
  const std::vector<bool>& sound() const { return sound_; }

  // Returns whether any goes on. The first solve may well raise the residual; later ones must halve
  // it.
  bool judge(const std::vector<ResidualSize>& sizes, int round) {
    for (size_t side = 0; side < sizes.size(); ++side) {
      if (units_[side] == 0) continue;
      const auto [largest, terms] = sizes[side];
      const bool finite = std::isfinite(largest) && std::isfinite(terms);
      const bool falls = round < 2 || (largest <= last_[side] / 2 && round < kMostRounds);
      const bool finished = finite && largest <= epsilon_ * terms;
      if (!finished && !(finite && falls)) sound_[side / k_] = false;
      units_[side] = finished || !finite ? 0 : std::ldexp(1.0, std::ilogb(largest));
      last_[side] = largest;
    }
    for (size_t side = 0; side < sizes.size(); ++side) {
      if (!sound_[side / k_]) units_[side] = 0;
    }
    return std::any_of(units_.begin(), units_.end(), [](double unit) { return unit != 0; });
  }

 private:
  std::vector<bool> sound_;
  int64_t k_;
  double epsilon_;
  std::vector<double> units_, last_;
};

// Says which members it solved.
template <class T>
std::vector<bool> refine(const Context& context, const SpdSystems<T>& systems,
                         const CholeskyPlan& plan, const Watch& watch) {
  const BatchOf<T>& batch = systems.batch;
  const NarrowFactor<T> narrow(context, batch, plan, watch.part(0, kFactorShare));
  std::vector<bool> factored(batch.count);
  for (int64_t member = 0; member < batch.count; ++member)
    factored[member] = narrow.succeeded(member);
  Convergence convergence(std::move(factored), systems.k, std::numeric_limits<T>::epsilon());

  const int64_t sides = batch.count * systems.k, unknowns = sides * batch.n;
  const Workspace residuals(context.pool, unknowns * sizeof(double));
  const Workspace corrections(context.pool, unknowns * sizeof(float));
  const Workspace units(context.pool, sides * sizeof(double));
  const Workspace sizes(context.pool, sides * sizeof(ResidualSize));
  const Refinement<T> work{
      systems,           narrow.scales(),        as<double>(residuals), as<float>(corrections),
      as<double>(units), as<ResidualSize>(sizes)};
  std::vector<ResidualSize> seen(sides);
  check(cudaMemsetAsync(systems.x, 0, unknowns * sizeof(T), context.stream), "clearing memory");
  for (int round = 0;; ++round) {
    findResiduals(context, work, round == 0);
    readBack(context, seen.data(), work.sizes, sides * sizeof(ResidualSize));
    if (!convergence.judge(seen, round)) return convergence.sound();
    watch.reach(kFactorShare);
    check(copyAcross(units.data(), convergence.units().data(), sides * sizeof(double),
                     context.stream),
          "copying memory");
    narrowResiduals(context, work);
    solve(context, denseSolve(narrow.factors(), work.corrections, batch.count, batch.n, systems.k,
                              batch.upper));
    applyCorrections(context, work);
  }
}

template <class T>
void solveInFull(const Context& context, const SpdSystems<T>& systems, const CholeskyPlan& plan,
                 const Watch& watch) {
  BatchOf<T> batch = systems.batch;
  const Workspace factors(context.pool, batch.count * batch.elements() * sizeof(T));
  batch.factor = as<T>(factors);
  factorBatch(context, batch, atFullPrecision(plan), watch);
  SolveParams params =
      denseSolve(batch.factor, systems.x, batch.count, batch.n, systems.k, batch.upper);
  params.b = {systems.b, {systems.bStride}};
  solve(context, params);
}

template <class T>
void solveGroup(const Context& context, SpdSystems<T> systems, const CholeskyPlan& plan,
                const Watch& watch) {
  const size_t keptBytes =
      systems.b == systems.x ? systems.batch.count * systems.unknowns() * sizeof(T) : 0;
  const Workspace kept(context.pool, keptBytes);
  if (keptBytes > 0) {
    check(cudaMemcpyAsync(kept.data(), systems.b, keptBytes, cudaMemcpyDeviceToDevice,
                          context.stream),
          "copying memory");
    systems.b = as<T>(kept);
  }
  const std::vector<bool> solved = refine(context, systems, plan, watch);
  forRuns(
      systems.batch.count, [&](int64_t member) { return !solved[member]; },
      [&](int64_t first, int64_t count) {
        solveInFull(context, systems.slice(first, count), plan, watch.part(kFactorShare, 1));
      });
}

}  // namespace

template <class T>
void solveRefined(const Context& context, const SpdSystems<T>& systems, const CholeskyPlan& plan,
                  const Watch& watch) {
  requirePlan(plan.precision != Precision::Full, "refinement needs a reduced precision");
  const int64_t each = systems.batch.elements() + 4 * systems.unknowns();
  forGroups(context, watch, systems.batch.count, std::max<int64_t>(kMostElements / each, 1),
            [&](int64_t first, int64_t count, const Watch& part) {
              solveGroup(context, systems.slice(first, count), plan, part);
            });
}

template void solveRefined(const Context&, const SpdSystems<float>&, const CholeskyPlan&,
                           const Watch&);
template void solveRefined(const Context&, const SpdSystems<double>&, const CholeskyPlan&,
                           const Watch&);

}  // namespace batchlin::cuda
