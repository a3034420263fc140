// The four solves, which differ in the kind of their job.
#pragma once

#include "native/core/solve_job.h"
#include "native/ops/batch_axes.h"
#include "native/ops/cholesky.h"

namespace batchlin::ops {

inline ConditionCheck readConditionCheck(Arguments& arguments) {
  return {arguments.number("minRcond"), arguments.choice("the probes' route", SolveRoute::Vector)};
}

struct Solve final : Operation {
  SolveJob job;
  Factoring factoring;
  size_t tElements, bElements = 0;

  explicit Solve(Arguments& arguments) {
    SolveParams& p = job.params;
    job.kind = arguments.choice("kind", SolveKind::Refined);
    p.n = arguments.integer("n", 1);
    p.k = arguments.integer("k");
    readBatchAxes(arguments, p);
    tElements = readBroadcast(arguments, p, p.n, p.t);
    if (job.kind != SolveKind::Invert) bElements = readBroadcast(arguments, p, p.k, p.b);
    p.dtype = arguments.choice("dtype", Dtype::Float64);
    p.upper = arguments.flag("upper");
    p.system = arguments.choice("system", System::Factored);
    p.route = arguments.choice("route", SolveRoute::Vector);
    job.groupSize = arguments.integer("groupSize", 1);
    if (job.factors()) factoring = Factoring(arguments);
    if (job.factors()) job.condition = readConditionCheck(arguments);
    job.plan = factoring.plan;
    job.jitter = factoring.jitter;
    if (!fitsKind()) refuse(ErrorCode::Shape, "the sizes", "those of this kind of solve");
  }

  auto inputs() {
    SolveParams& p = job.params;
    Port t("t", p.t.data, tElements, sizeOf(p.dtype)), b("b", p.b.data, bElements, sizeOf(p.dtype));
    return std::array{
        t.shared(isShared(p, p.t)).triangle(p.upper, p.n).mayBe(0, job.kind == SolveKind::Invert),
        b.shared(isShared(p, p.b)).mayBe(0)};
  }
  auto outputs() {
    SolveParams& p = job.params;
    Port info("info", job.info, job.factors() ? job.countOf(p.t) : 0, sizeof(int32_t));
    return std::array{Port("x", p.x, extent(p.batch, p.n, p.k), sizeOf(p.dtype)),
                      info.shared(isShared(p, p.t))};
  }

  int64_t items() const override { return firstAxisOf(job.params); }
  void setItems(int64_t count) override { setFirstAxis(job.params, count); }

  void prepare(Stage& stage) override {
    SolveParams& p = job.params;
    factoring.checkSymmetry(stage, p.t.data, job.countOf(p.t), p.n, p.dtype);
    if (!stage.streams || !job.factors() || !isShared(p, p.t)) return;
    // Matrices that every chunk needs are factored once. A GPU has a copy of its own to do that in.
    const bool keepsMatrices = stage.backend.sharesHostMemory() || job.condition.least > 0;
    void* const factors =
        keepsMatrices ? stage.hold(tElements * sizeOf(p.dtype)) : const_cast<void*>(p.t.data);
    p.watch = stage.watch;
    job = factorFirst(stage.backend, job, factors);
    stage.watch = p.watch;
  }

  void run(Backend& backend, const Watch& watch) override {
    job.params.watch = watch;
    runSolve(backend, job);
  }

 private:
  bool fitsKind() const {
    const SolveParams& p = job.params;
    const bool dense = p.batchRank == 0 || (p.batchRank == 1 && !isShared(p, p.t));
    if (job.kind == SolveKind::Apart) return p.k > 0 || dense;
    if (job.condition.least > 0) return false;
    if (job.kind == SolveKind::Invert) return dense && p.k == p.n;
    return p.k > 0 && (job.kind == SolveKind::Solve || dense);
  }
};

}  // namespace batchlin::ops
