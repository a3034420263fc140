// Least squares for matrices too large for shared memory: QR of the tall form, and then R's system.
//
// A matrix that several members share is factored once, with all their right-hand sides as columns.
// Each column is scaled by itself, and one that is not finite is taken as zeros until the end.
#include "cuda/lstsq/filter.cuh"
#include "cuda/qr/qr.h"
#include "cuda/svd/entries.cuh"
#include "cuda/svd/steps.h"

namespace batchlin::cuda::singular {
namespace {

// A right-hand side: where it and its solution start, and its Magnitude.
struct Side {
  int64_t b, x;
  int key;
};

template <class T>
struct Locate {
  Systems<T> p;
  int64_t first;
  MatrixBatch<Side> sides;

  __device__ void operator()(const Entry& entry) const {
    const int64_t a = (first + entry.member) * p.m * p.n;
    int64_t repeat = entry.column / p.k, b = 0, x = 0, xStride = p.n * p.k;
    for (int axis = p.batchRank - 1; axis >= 0; --axis) {
      const int64_t size = p.batchSizes[axis], stride = p.a.batchStrides[axis];
      const int64_t index = (stride == 0 ? repeat : a / stride) % size;
      if (stride == 0) repeat /= size;
      b += index * p.b.batchStrides[axis], x += index * xStride, xStride *= size;
    }
    at(sides, entry) = {b + entry.column % p.k, x + entry.column % p.k, 0};
  }
};

// A thread measures this many rows of a column.
constexpr int kMeasuredRows = 8;

template <class T>
struct MeasureSides {
  const T* b;
  int64_t m, k;
  MatrixBatch<Side> sides;

  __device__ void operator()(const Entry& run) const {
    Side& side = at(sides, run);
    T most = 0;
#pragma unroll
    for (int i = 0; i < kMeasuredRows; ++i) {
      most = larger(most, b[side.b + min(run.row * kMeasuredRows + i, m - 1) * k]);
    }
    raiseKey(&side.key, Magnitude::of(most).key);
  }
};

// Without `b`, it makes the identity.
template <class T>
struct GatherSides {
  const T* b;
  int64_t k;
  MatrixBatch<Side> sides;
  MatrixBatch<T> to;

  __device__ void operator()(const Entry& entry) const {
    if (!b) {
      at(to, entry) = entry.row == entry.column;
      return;
    }
    const Side& side = at(sides, entry);
    at(to, entry) = Magnitude{side.key}.reduce(b[side.b + entry.row * k]);
  }
};

// The columns beside R, as they were before QR scaled them. Those of a NaN matrix become zeros.
template <class T>
struct TakeProjections {
  MatrixBatch<const T> from;
  MatrixBatch<const int32_t> exponents;
  MatrixBatch<T> to;

  __device__ void operator()(const Entry& entry) const {
    const T x = at(from, entry);
    at(to, entry) = isfinite(x) ? scalbn(x, at(exponents, entry)) : T(0);
  }
};

// Without sides, `x` is where the solution is already.
template <class T>
struct ScatterSolution {
  MatrixBatch<const T> from;
  MatrixBatch<Side> sides;
  T* x;
  int64_t k;
  const int* keys;
  Filter<T> filter;

  __device__ void operator()(const Entry& entry) const {
    const Magnitude size{keys[entry.member]}, side{sides.at ? at(sides, entry).key : 0};
    const int exponent = side.exponent() - size.exponent() - Damping<T>(filter, size).shift;
    const T* const own = &at(from, entry);
    x[sides.at ? at(sides, entry).x + entry.row * k : own - from.at] =
        size.keep(side.keep(scalbn(*own, exponent)));
  }
};

template <class T>
class Group {
 public:
  Group(const Context& context, const Systems<T>& p, int64_t first, int64_t count, int64_t repeats)
      : context_(context), p_(p), first_(first), count_(count), columns_(p.k * repeats) {}

  void gatherSides() const {
    const auto* const b = static_cast<const T*>(p_.b.data);
    const int64_t m = p_.equations();
    if (!p_.inverting) {
      forEntries(context_, {count_, 1, columns_}, Locate<T>{p_, first_, sides()});
      forEntries(context_, {count_, ceilDiv(m, kMeasuredRows), columns_},
                 MeasureSides<T>{b, m, p_.k, sides()});
    }
    forEntries(
        context_, {count_, m, columns_},
        GatherSides<T>{b, p_.k, sides(), dense((p_.leastNorm ? c_ : long_).get(), m, columns_)});
  }

  void factor(const QrPlan& plan, const Watch& watch) const {
    const int64_t extra = p_.leastNorm ? 0 : columns_, width = n_ + extra;
    const Scratch<T> r(context_, count_ * n_ * width);
    const Scratch<int32_t> exponents(context_, count_ * width);
    const auto a = dense(static_cast<const T*>(p_.a.data), p_.m, p_.n).from(first_);
    factorQr<T>(context_,
                {.batch = count_,
                 .m = m_,
                 .n = n_,
                 .a = p_.wide() ? a.transposed() : a,
                 .extra = extra,
                 .b = dense(long_.get(), m_, extra),
                 .r = r.get(),
                 .q = needsQ() ? q_.get() : nullptr,
                 .exponents = exponents.get()},
                plan, watch);
    const MatrixBatch<T> both = dense(r.get(), n_, width);
    copyNormalised<T>(context_, {both, count_, n_, n_, exponents.get(), width},
                      dense(r_.get(), n_, n_), keys_.get());
    forEntries(
        context_, {count_, n_, extra},
        TakeProjections<T>{
            both.from(0, 0, n_), {exponents.get() + n_, 0, 1, width}, dense(c_.get(), n_, extra)});
  }

  void solve(const LstsqPlan& plan, const Watch& watch) const {
    int32_t* const rank = p_.rank ? p_.rank + first_ : nullptr;
    if (plan.route == LstsqRoute::Blocked) {
      return solveTriangles<T>(context_,
                               {count_, n_, columns_, r_.get(), c_.get(), y_.get(), keys_.get(),
                                rank, p_.fault, p_.filter, p_.leastNorm},
                               plan, watch);
    }
    const Systems<T> triangles{.batchRank = 1,
                               .batchSizes = {count_},
                               .batch = count_,
                               .m = n_,
                               .n = n_,
                               .k = columns_,
                               .a = {r_.get(), {n_ * n_}},
                               .b = {c_.get(), {n_ * columns_}},
                               .x = y_.get(),
                               .rank = rank,
                               .fault = p_.fault,
                               .filter = p_.filter,
                               .inverting = false,
                               .leastNorm = p_.leastNorm};
    solveOnChip(context_, triangles, 0, count_, plan.chip, keys_.get());
  }

  void scatterSolution(int64_t planned) const {
    MatrixBatch<T> solution = dense((p_.leastNorm ? long_ : y_).get(), p_.unknowns(), columns_);
    if (p_.inverting) solution = dense(p_.x, p_.n, p_.m).from(first_);
    if (needsQ()) {
      blockProduct<T>(context_, count_, m_, columns_, n_, 1, blockOf(dense(q_.get(), m_, n_)),
                      blockOf(dense(y_.get(), n_, columns_)), 0,
                      blockOf(p_.transposesX() ? solution.transposed() : solution), planned);
    }
    forEntries(context_, {count_, p_.n, p_.inverting ? p_.m : columns_},
               ScatterSolution<T>{solution, sides(), p_.inverting ? solution.at : p_.x, p_.k,
                                  keys_.get(), p_.filter});
  }

 private:
  bool needsQ() const { return p_.leastNorm && columns_ > 0; }
  MatrixBatch<Side> sides() const {
    return {p_.inverting ? nullptr : sides_.get(), 0, 1, columns_};
  }

  const Context& context_;
  const Systems<T>& p_;
  const int64_t first_, count_, columns_, m_ = p_.rows(), n_ = p_.order();
  const Scratch<Side> sides_{context_, count_* columns_};
  const Scratch<int> keys_{context_, count_};
  // The right-hand sides of least squares, or the solutions of least norm.
  const Scratch<T> long_{context_, p_.inverting ? 0 : count_* m_* columns_};
  const Scratch<T> q_{context_, needsQ() ? count_*m_*n_ : 0}, r_{context_, count_*n_*n_};
  const Scratch<T> c_{context_, count_*n_*columns_}, y_{context_, count_*n_*columns_};
};

}  // namespace

template <class T>
void solveByQr(const Context& context, const Systems<T>& p, int64_t first, int64_t count,
               int64_t repeats, const LstsqPlan& plan, const Watch& watch) {
  // Roughly, for a caller who watches.
  const double factored = static_cast<double>(p.rows()) / (p.rows() + p.order());
  const Group<T> group(context, p, first, count, repeats);
  group.gatherSides();
  group.factor(plan.qr, watch.part(0, factored));
  group.solve(plan, watch.part(factored, 1));
  group.scatterSolution(plan.groupSize);
}

template void solveByQr(const Context&, const Systems<float>&, int64_t, int64_t, int64_t,
                        const LstsqPlan&, const Watch&);
template void solveByQr(const Context&, const Systems<double>&, int64_t, int64_t, int64_t,
                        const LstsqPlan&, const Watch&);

}  // namespace batchlin::cuda::singular
