// eigh's two routes: a tridiagonal form, then QR sweeps across lanes or else divide and conquer.
#include "native/core/eigh.h"

#include "native/cpu/spectra/divide.h"
#include "native/cpu/spectra/lanes.h"
#include "native/cpu/spectra/reduction.h"
#include "native/cpu/spectra/spectra.h"

namespace batchlin::cpu {
namespace spectra {
namespace {

template <class T>
void eighInLanes(Context& context, const EighParams& p) {
  requireFitsLanes(p.n * p.n);
  const int n = static_cast<int>(p.n);
  const auto kernel = spectralKernels<T>(context).eighLanes;
  const auto body = [&](LaneGroup<T>& group, int64_t index, const Watch&) {
    group.begin(index, p.batch);
    const LaneEigh<T> lanes{n,
                            p.upper,
                            group.load(n * n, p.a),
                            group.take(n),
                            p.vectors ? group.take(n * n) : nullptr,
                            group.take(2 * n * (n + 1))};
    if (!kernel(lanes)) reportFault(p.fault);
    group.store(lanes.values, n, p.values);
    group.store(lanes.vectors, n * n, p.vectors);
  };
  const int64_t groups = ceilDiv(p.batch, context.kernels.of<T>().lanes);
  forMembers<LaneGroup<T>>(context, groups, 5.0 * n * n * (n + 25), p.watch, body, (4 * n + 3) * n);
}

template <class T>
class Eigensolver {
 public:
  Eigensolver(Context& context, const EighParams& p)
      : context_(context),
        kernels_(spectralKernels<T>(context)),
        n_(p.n),
        upper_(p.upper),
        reduction_(context, p.n),
        divider_(context, Banded::Tridiagonal, p.n, p.vectors != nullptr) {}

  // Says whether it has converged.
  bool solve(const T* a, T* values, T* vectors, const Watch& watch) {
    const std::optional<PowerOfTwo<T>> unit = load(a);
    if (!unit) return fillNan(values, n_), fillNan(vectors, n_ * n_), true;
    const double reduced = vectors ? 0.5 : 0.9, divided = vectors ? 0.75 : 1;
    reduction_.reduce(divider_.diagonal(), divider_.beside(), watch.part(0, reduced));
    if (!divider_.solve(watch.part(reduced, divided))) return false;
    for (int64_t j = 0; j < n_; ++j) {
      values[j] = (*unit)(static_cast<T>(divider_.diagonal()[divider_.sorted(j)]));
    }
    if (!vectors) return true;

    reduction_.transform(divider_.right.from(0, 0), watch.part(divided, 1));
    const Sheet<T>& rows = reduction_.a;
    shareRuns(context_, n_, kBlock, 3.0 * n_, [&](int64_t first, int64_t end) {
      for (int64_t j = first; j < end; ++j) {
        std::copy_n(divider_.right[divider_.sorted(j)], n_, rows[j]);
        makeLeadPositive(kernels_, rows[j], n_);
      }
    });
    copyMatrix<T>(context_, n_, n_, rows.from(0, 0).transposed(), {vectors, n_, 1});
    return true;
  }

 private:
  // Gives the reduction its input, divided by the unit that is returned.
  std::optional<PowerOfTwo<T>> load(const T* a) {
    const Sheet<T>& to = reduction_.a;
    const MatrixBatch<const T> from{a, upper_ ? n_ : 1, upper_ ? 1 : n_};
    std::vector<T> largest(to.rows);
    shareRuns(context_, to.rows, kBlock, 2.0 * n_, [&](int64_t top, int64_t end) {
      const int64_t rows = std::min(end, n_) - top;
      copyMatrix(context_, rows, n_ - top, from.from(0, top, top), to.from(top, top));
      for (int64_t i = top; i < end; ++i) {
        std::fill(to[i] + (i < n_ ? n_ : top), to[i] + to.rows, T{0});
        for (int64_t j = top; j < i; ++j) to[i][j] = to[j][i];
        largest[i] = kernels_.largest(to[i] + top, to.rows - top);
      }
    });
    const auto unit = unitOf(kernels_.largest(largest.data(), to.rows));
    if (!unit) return unit;
    const PowerOfTwo<T> down = unit->inverse();
    shareRuns(context_, to.rows, kBlock, n_ / 2.0, [&](int64_t top, int64_t end) {
      for (int64_t i = top; i < end; ++i) down.apply(to[i] + top, to.rows - top);
    });
    return unit;
  }

  Context& context_;
  const SpectralKernels<T>& kernels_;
  const int64_t n_;
  const bool upper_;
  Tridiagonal<T> reduction_;
  Divider<T> divider_;
};

template <class T>
void eighOf(Context& context, const EighParams& p) {
  if (p.cpuRoute == SpectralRoute::Interleaved) return eighInLanes<T>(context, p);
  const int64_t n = p.n;
  const auto body = [&](Eigensolver<T>& solver, int64_t at, const Watch& watch) {
    T* const vectors = p.vectors ? static_cast<T*>(p.vectors) + at * n * n : nullptr;
    const T* const a = static_cast<const T*>(p.a) + at * n * n;
    if (!solver.solve(a, static_cast<T*>(p.values) + at * n, vectors, watch)) reportFault(p.fault);
  };
  forMembers<Eigensolver<T>>(context, p.batch, spectrumCycles(n, n), p.watch, body, p);
}

}  // namespace
}  // namespace spectra

void eigh(Context& context, const EighParams& params) {
  if (params.dtype == Dtype::Float64) return spectra::eighOf<double>(context, params);
  spectra::eighOf<float>(context, params);
}

}  // namespace batchlin::cpu
