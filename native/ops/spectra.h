// eigh, svd, lstsq and pinv, with and without vectors.
#pragma once

#include <algorithm>
#include <cmath>

#include "native/core/lstsq.h"
#include "native/core/svd.h"
#include "native/ops/batch_axes.h"

namespace batchlin::ops {

// What the four share. Their arguments end with the type and the plan for the device's kind.
template <class Params, void (Backend::*Run)(const Params&), int64_t Params::*Items = nullptr>
struct Spectral : OneCall<Params, Run, Items> {
  void prepare(Stage& stage) override { this->p.fault = stage.flag; }

  std::optional<Failure> fault() const override {
    return Failure{ErrorCode::Device,
                   "The iteration for a matrix's eigenvalues or singular values did not converge. "
                   "Try another route or device, and please report the matrix."};
  }

 protected:
  void readTypeAndPlan(Arguments& arguments) {
    Params& p = this->p;
    p.dtype = arguments.choice("dtype", Dtype::Float64);
    if (!arguments.backend().sharesHostMemory()) return p.plan.read(arguments);
    p.cpuRoute = arguments.choice("route", SpectralRoute::Panel);
    if constexpr (requires { p.cpuQr; }) p.cpuQr.read(arguments);
  }

  template <class T>
  Port floats(const char* name, T*& pointer, size_t elements) const {
    return Port(name, pointer, elements, sizeOf(this->p.dtype));
  }
};

inline double readNonNegative(Arguments& arguments, const char* name) {
  const double value = arguments.number(name);
  if (value >= 0 && std::isfinite(value)) return value;
  refuse(ErrorCode::Option, name, "finite and not negative");
}

struct Eigh final : Spectral<EighParams, &Backend::eigh, &EighParams::batch> {
  bool withVectors;

  explicit Eigh(Arguments& arguments) {
    p.batch = arguments.integer("batch", 1);
    p.n = arguments.integer("n", 1);
    p.upper = arguments.flag("upper");
    withVectors = arguments.flag("vectors");
    readTypeAndPlan(arguments);
  }

  auto inputs() {
    return std::array{floats("a", p.a, extent(p.batch, p.n, p.n)).triangle(p.upper, p.n)};
  }
  // The largest comes first.
  auto outputs() {
    const Port values = floats("values", p.values, extent(p.batch, p.n));
    const Port vectors = floats("vectors", p.vectors, extent(p.batch, p.n, p.n, withVectors));
    return withVectors ? std::array{vectors, values} : std::array{values, vectors};
  }
};

struct Svd final : Spectral<SvdParams, &Backend::svd, &SvdParams::batch> {
  bool withVectors;

  explicit Svd(Arguments& arguments) {
    p.batch = arguments.integer("batch", 1);
    p.m = arguments.integer("m");
    p.n = arguments.integer("n");
    withVectors = arguments.flag("vectors");
    p.full = arguments.flag("full") && withVectors;
    readTypeAndPlan(arguments);
    if (std::min(p.m, p.n) == 0 && !(p.full && p.m != p.n)) {
      refuse(ErrorCode::Shape, "the sizes", "those of a call that has a result");
    }
  }

  auto inputs() { return std::array{floats("a", p.a, extent(p.batch, p.m, p.n))}; }
  auto outputs() {
    const int64_t r = std::min(p.m, p.n);
    const Port u = floats("u", p.u, extent(p.batch, p.m, p.full ? p.m : r, withVectors));
    const Port s = floats("s", p.s, extent(p.batch, r));
    const Port vt = floats("vt", p.vt, extent(p.batch, p.full ? p.n : r, p.n, withVectors));
    return withVectors ? std::array{u, s, vt} : std::array{s, u, vt};
  }

  void run(Backend& backend, const Watch& watch) override {
    if (p.m > 0 && p.n > 0) return Spectral::run(backend, watch);
    // The one full basis of a matrix without elements is the identity.
    const int64_t order = p.m + p.n;
    MapParams ones;
    ones.axes = {2, {p.batch, order}, p.batch * order};
    ones.inputs[0].constant = 1;
    ones.out.data = p.m > 0 ? p.u : p.vt;
    ones.out.type = p.dtype == Dtype::Float64 ? Element::Float64 : Element::Float32;
    ones.out.strides[0] = order * order;
    ones.out.strides[1] = order + 1;
    backend.zero(ones.out.data, p.batch * order * order * sizeOf(p.dtype));
    backend.map(ones);
  }
};

struct Lstsq final : Spectral<LstsqParams, &Backend::lstsq> {
  size_t aElements, bElements;

  explicit Lstsq(Arguments& arguments) {
    p.m = arguments.integer("m", 1);
    p.n = arguments.integer("n", 1);
    p.k = arguments.integer("k");
    readBatchAxes(arguments, p);
    aElements = readBroadcast(arguments, p, p.m, p.a);
    LstsqParams sides = p;
    sides.n = p.m;
    bElements = readBroadcast(arguments, sides, p.k, p.b);
    p.rcond = readNonNegative(arguments, "rcond");
    p.ridge = readNonNegative(arguments, "ridge");
    readTypeAndPlan(arguments);
    if (p.k == 0 && aElements != extent(p.batch, p.m, p.n)) {
      refuse(ErrorCode::Shape, "a", "dense, as only its ranks are wanted");
    }
  }

  auto inputs() {
    return std::array{floats("a", p.a.data, aElements).shared(isShared(p, p.a)),
                      floats("b", p.b.data, bElements).shared(isShared(p, p.b))};
  }
  auto outputs() {
    Port rank("rank", p.rank, aElements / (p.m * p.n), sizeof(int32_t));
    return std::array{floats("solution", p.x, extent(p.batch, p.n, p.k)),
                      rank.shared(isShared(p, p.a))};
  }

  int64_t items() const override { return firstAxisOf(p); }
  void setItems(int64_t count) override { setFirstAxis(p, count); }
};

struct Pinv final : Spectral<PinvParams, &Backend::pinv, &PinvParams::batch> {
  explicit Pinv(Arguments& arguments) {
    p.batch = arguments.integer("batch", 1);
    p.m = arguments.integer("m", 1);
    p.n = arguments.integer("n", 1);
    p.rcond = readNonNegative(arguments, "rcond");
    readTypeAndPlan(arguments);
  }

  auto inputs() { return std::array{floats("a", p.a, extent(p.batch, p.m, p.n))}; }
  auto outputs() { return std::array{floats("out", p.x, extent(p.batch, p.n, p.m))}; }
};

}  // namespace batchlin::ops
