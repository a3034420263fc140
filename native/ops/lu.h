// The operations on general square matrices: LU, the solve by its factors, and those that do both.
#pragma once

#include "native/core/lu_job.h"
#include "native/ops/batch_axes.h"
#include "native/ops/solve.h"

namespace batchlin::ops {

// A row's number, and `info`, are int32.
constexpr int64_t kLargestLuOrder = INT32_MAX - 1;

inline LuPlan readLuPlan(Arguments& arguments) {
  return {.route = arguments.choice("route", LuRoute::Blocked),
          .stripRows = arguments.integer("stripRows"),
          .stripThreads = arguments.integer("stripThreads"),
          .sharedRows = arguments.integer("sharedRows"),
          .mostBlocks = arguments.integer("mostBlocks", 1),
          .panelWidth = arguments.integer("panelWidth", 1),
          .outerWidth = arguments.integer("outerWidth"),
          .batch = arguments.integer("the planned batch", 1),
          .tensorCores = arguments.flag("tensorCores"),
          .looksAhead = arguments.flag("looksAhead")};
}

struct Lu final : OneCall<LuParams, &Backend::lu, &LuParams::batch> {
  explicit Lu(Arguments& arguments) {
    p.batch = arguments.integer("batch", 1);
    p.n = arguments.integer("n", 1, kLargestLuOrder);
    p.dtype = arguments.choice("dtype", Dtype::Float64);
    p.plan = readLuPlan(arguments);
  }

  auto inputs() {
    return std::array{Port("a", p.a, extent(p.batch, p.n, p.n), sizeOf(p.dtype)).copiedInto(0)};
  }
  auto outputs() {
    return std::array{Port("factor", p.factor, extent(p.batch, p.n, p.n), sizeOf(p.dtype)),
                      Port("permutation", p.permutation, extent(p.batch, p.n), sizeof(int32_t)),
                      Port("info", p.info, p.batch, sizeof(int32_t))};
  }
};

// What the two operations with right-hand sides share.
struct Systems : Operation {
  int64_t items() const override { return firstAxisOf(params()); }
  void setItems(int64_t count) override { setFirstAxis(systems.params, count); }

 protected:
  ~Systems() = default;

  void read(Arguments& arguments, bool hasSides) {
    SolveParams& p = systems.params;
    p.n = arguments.integer("n", 0, kLargestLuOrder);
    p.k = arguments.integer("k");
    readBatchAxes(arguments, p);
    tElements = readBroadcast(arguments, p, p.n, p.t);
    if (hasSides) bElements = readBroadcast(arguments, p, p.k, p.b);
    p.dtype = arguments.choice("dtype", Dtype::Float64);
    p.route = arguments.choice("the solves' route", SolveRoute::Vector);
  }

  const SolveParams& params() const { return systems.params; }
  bool sharesMatrices() const { return params().n > 0 && isShared(params(), params().t); }
  Port matrices(const char* name) {
    return Port(name, systems.params.t.data, tElements, sizeOf(params().dtype))
        .shared(sharesMatrices());
  }
  Port sides() {
    SolveParams& p = systems.params;
    return Port("b", p.b.data, bElements, sizeOf(p.dtype)).shared(isShared(p, p.b)).mayBe(0);
  }
  Port solutions() {
    SolveParams& p = systems.params;
    return Port("x", p.x, extent(p.batch, p.n, p.k), sizeOf(p.dtype));
  }

  SolveJob systems;
  size_t tElements = 0, bElements = 0;
};

struct LuSolve final : Systems {
  explicit LuSolve(Arguments& arguments) {
    read(arguments, true);
    transposed_ = arguments.flag("transposed");
    if (params().n == 0 || params().k == 0) refuse(ErrorCode::Shape, "n and k", "at least 1");
  }

  auto inputs() {
    Port permutation("permutation", permutation_, tElements / params().n, sizeof(int32_t));
    return std::array{matrices("factor"), permutation.shared(sharesMatrices()), sides()};
  }
  auto outputs() { return std::array{solutions()}; }

  void prepare(Stage& stage) override { fault_ = stage.flag; }
  void run(Backend& backend, const Watch& watch) override {
    systems.params.watch = watch;
    solveByLu(backend, systems, permutation_, transposed_, fault_);
  }

  std::optional<Failure> fault() const override {
    return Failure{ErrorCode::Shape,
                   "Expected permutation to hold each number from 0 to " +
                       std::to_string(params().n - 1) +
                       " once, as that of lu does, but one is repeated or out of range. The pivots "
                       "of LAPACK, SciPy and PyTorch are a list of exchanges instead."};
  }

 private:
  const int32_t* permutation_ = nullptr;
  bool transposed_;
  int32_t* fault_ = nullptr;
};

// solve, inv, det, slogdet and rcond.
struct General final : Systems {
  explicit General(Arguments& arguments) {
    job_.kind = arguments.choice("kind", LuKind::Condition);
    read(arguments, job_.kind == LuKind::Solve);
    systems.groupSize = arguments.integer("groupSize", 1);
    systems.condition = readConditionCheck(arguments);
    job_.plan = readLuPlan(arguments);
    job_.fused = arguments.flag("fused");
    if (!fitsKind()) refuse(ErrorCode::Shape, "the sizes", "those of this kind of call");
  }

  auto inputs() { return std::array{matrices("a").mayBe(0, job_.kind == LuKind::Invert), sides()}; }
  auto outputs() {
    const auto each = [&](const char* name, double*& result, bool wanted = true) {
      return Port(name, result, wanted ? params().batch : 0, sizeof(double));
    };
    DeterminantResults& results = job_.determinants;
    if (solves()) {
      Port info("info", systems.info, systems.countOf(params().t), sizeof(int32_t));
      return std::array{solutions(), info.shared(sharesMatrices())};
    }
    const bool logarithm = job_.kind == LuKind::LogDeterminant;
    double*& first = logarithm                        ? results.sign
                     : job_.kind == LuKind::Condition ? job_.rcond
                                                      : results.value;
    return std::array{each("out", first), each("logAbs", results.logAbs, logarithm)};
  }

  // Matrices that every chunk needs are factored once.
  void prepare(Stage& stage) override {
    if (!stage.streams || !sharesMatrices()) return;
    const LuFactors factors(systems, stage.hold(tElements * sizeOf(params().dtype)),
                            stage.hold(LuFactors::restBytes(systems)));
    job_ = factorAll(stage.backend, jobFor(stage.watch), factors);
    systems = job_.systems;
    stage.watch = params().watch;
  }

  void run(Backend& backend, const Watch& watch) override { runLu(backend, jobFor(watch)); }

 private:
  bool solves() const { return job_.kind <= LuKind::Invert; }

  LuJob jobFor(const Watch& watch) const {
    LuJob job = job_;
    job.systems = systems;
    job.systems.params.watch = watch;
    return job;
  }

  bool fitsKind() const {
    const SolveParams& p = params();
    const bool dense = p.batchRank == 0 || (p.batchRank == 1 && !sharesMatrices());
    const bool judges = job_.kind == LuKind::Condition || systems.condition.least > 0;
    if (job_.fused && (!dense || judges || p.n == 0)) return false;
    if (job_.kind == LuKind::Solve) return p.n > 0 && (p.k > 0 || dense);
    if (job_.kind == LuKind::Invert) return p.n > 0 && dense && p.k == p.n;
    return dense && p.k == 0 && systems.condition.least == 0;
  }

  LuJob job_;  // Its `systems` are out of date.
};

}  // namespace batchlin::ops
