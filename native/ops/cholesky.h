// Cholesky, and the symmetry check by itself: an item is a matrix.
#pragma once

#include <algorithm>
#include <limits>

#include "native/core/jitter.h"
#include "native/core/symmetry_check.h"
#include "native/ops/operation.h"

namespace batchlin::ops {

// How matrices are factored, here and in solveSpd.
struct Factoring {
  CholeskyPlan plan;
  Jitter jitter;
  double symmetryTolerance = -1;  // Negative for no check.

  Factoring() = default;
  explicit Factoring(Arguments& arguments) {
    plan.route = arguments.choice("route", CholeskyRoute::Blocked);
    plan.precision = arguments.choice("precision", Precision::Float32);
    plan.resident = arguments.flag("resident");
    plan.hopper = arguments.flag("hopper");
    plan.cublasLt = arguments.flag("cublasLt");
    plan.tensorCores = arguments.flag("tensorCores");
    plan.panelTiles = arguments.integer("panelTiles", 1);
    plan.groupSize = arguments.integer("groupSize", 1);
    plan.int8Tiles = arguments.integer("int8Tiles");
    jitter.tries = arguments.integer("jitter.tries");
    jitter.start = arguments.number("jitter.start");
    jitter.factor = arguments.number("jitter.factor");
    symmetryTolerance = arguments.number("symmetryTolerance");
  }

  // A stream would fail after writing some chunks, so its caller runs CheckSymmetric first.
  void checkSymmetry(Stage& stage, const void* a, int64_t batch, int64_t n, Dtype dtype) const {
    if (symmetryTolerance < 0 || stage.streams) return;
    requireSymmetric(stage.backend, {a, nullptr, batch, n, dtype, symmetryTolerance});
  }
};

template <class Params>
void readMatrices(Arguments& arguments, Params& p) {
  p.batch = arguments.integer("batch", 1);
  p.n = arguments.integer("n", 1);
  p.dtype = arguments.choice("dtype", Dtype::Float64);
}

struct CheckSymmetric final : Operation {
  SymmetryParams p;

  explicit CheckSymmetric(Arguments& arguments) {
    readMatrices(arguments, p);
    p.tolerance = arguments.number("tolerance");
  }

  auto inputs() { return std::array{Port("a", p.a, extent(p.batch, p.n, p.n), sizeOf(p.dtype))}; }
  auto outputs() { return std::array<Port, 0>{}; }

  void run(Backend& backend, const Watch&) override { requireSymmetric(backend, p); }
};

struct Cholesky final : OneCall<CholeskyParams, &Backend::cholesky, &CholeskyParams::batch> {
  Factoring factoring;
  double* amounts = nullptr;  // Of jitter.

  explicit Cholesky(Arguments& arguments) {
    readMatrices(arguments, p);
    p.upper = arguments.flag("upper");
    factoring = Factoring(arguments);
    p.plan = factoring.plan;
  }

  auto inputs() {
    return std::array{Port("a", p.a, extent(p.batch, p.n, p.n), sizeOf(p.dtype)).copiedInto(0)};
  }
  auto outputs() {
    return std::array{
        Port("factor", p.factor, extent(p.batch, p.n, p.n), sizeOf(p.dtype)).triangle(p.upper, p.n),
        Port("info", p.info, p.batch, sizeof(int32_t)),
        Port("jitter", amounts, p.batch, sizeof(double)).optional()};
  }

  void prepare(Stage& stage) override {
    factoring.checkSymmetry(stage, p.a, p.batch, p.n, p.dtype);
  }
  void run(Backend& backend, const Watch& watch) override {
    p.watch = watch;
    factorWithJitter(backend, p, factoring.jitter, amounts);
  }

  // A stream may deliver the other triangle as zeros, but a failed matrix is NaN in both.
  void mendOnHost() override {
    if (p.dtype == Dtype::Float32) return fillFailed<float>();
    fillFailed<double>();
  }

 private:
  template <class T>
  void fillFailed() const {
    for (int64_t matrix = 0; matrix < p.batch; ++matrix) {
      if (p.info[matrix] == 0) continue;
      std::fill_n(static_cast<T*>(p.factor) + matrix * p.n * p.n, p.n * p.n,
                  std::numeric_limits<T>::quiet_NaN());
    }
  }
};

}  // namespace batchlin::ops
