// From a matrix and its right-hand sides to the core, and back.
#include "native/cpu/spectra/fitter.h"

#include "native/cpu/qr/qr.h"

namespace batchlin::cpu::spectra {
namespace {

constexpr int64_t kElementsPerRun = 1 << 15;

template <class Body>
void forRows(Context& context, int64_t rows, int64_t columns, Body body) {
  shareRuns(context, rows, ceilDiv(kElementsPerRun, columns), 3.0 * columns,
            [&](int64_t first, int64_t end) {
              for (int64_t i = first; i < end; ++i) body(i);
            });
}

}  // namespace

template <class T>
Fitter<T>::Sides::Sides(Context& context, int64_t m, int64_t k)
    : context(context), m(m), k(k), scaled(context.memory, m * k), units(k) {}

template <class T>
void Fitter<T>::Sides::load(const T* b) {
  std::vector<T> most(k), poison(k);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < k; ++j) {
      most[j] = std::max(most[j], std::abs(b[i * k + j]));
      poison[j] += b[i * k + j] * 0;
    }
  }
  std::vector<PowerOfTwo<T>> downs(k);
  for (int64_t j = 0; j < k; ++j) {
    if ((units[j] = unitOf(most[j] + poison[j]))) downs[j] = units[j]->inverse();
  }
  forRows(context, m, k, [&](int64_t i) {
    T* const to = scaled.data() + i * k;
    for (int64_t j = 0; j < k; ++j) to[j] = units[j] ? downs[j](b[i * k + j]) : 0;
  });
}

template <class T>
Fitter<T>::Fitter(Context& context, const FitShape& shape)
    : context_(context),
      shape_(shape),
      long_(std::max(shape.m, shape.n)),
      short_(std::min(shape.m, shape.n)),
      wide_(shape.m < shape.n || shape.inverts),
      extra_(wide_ || shape.sharesMatrix ? 0 : shape.k),
      q_(context.memory, extra_ == 0 && shape.k > 0 ? long_ * short_ : 0),
      r_(context.memory, short_ * (short_ + extra_)),
      sides_(context, shape.m, extra_),
      core_(context, short_, wide_) {}

template <class T>
bool Fitter<T>::factor(const T* a, const T* b, const Watch& watch) {
  const int64_t m = shape_.m, n = shape_.n;
  const Tamed<T> tamed(context_, a, m * n);
  finite_ = tamed.at != nullptr;
  if (!finite_) return true;
  if (extra_ > 0) sides_.load(b);
  const QrJob<T> job{.m = long_,
                     .n = short_,
                     .a = {tamed.at, m < n ? 1 : n, m < n ? n : 1},
                     .extra = extra_,
                     .b = {extra_ > 0 ? sides_.scaled.data() : nullptr, extra_, 1},
                     .r = r_.data(),
                     .q = extra_ == 0 && shape_.k > 0 ? q_.data() : nullptr};
  const double factored = 1.0 * long_ / (long_ + short_);
  factorQr(context_, job, shape_.qr, watch.part(0, factored));
  return core_.factor({r_.data(), job.columns(), 1}, tamed.unit, shape_.rcond, shape_.ridge,
                      watch.part(factored, 1));
}

template <class T>
void Fitter<T>::solve(const T* b, T* x, const Watch& watch) const {
  const int64_t n = shape_.n, k = shape_.k;
  if (!finite_) return fillNan(x, n * k);
  std::optional<Sides> own;
  if (extra_ == 0) own.emplace(context_, shape_.m, k).load(b);
  const Sides& sides = own ? *own : sides_;
  const Workspace<T> between(context_.memory, short_ * k);
  const MatrixBatch<T> small{between.data(), k, 1}, given{sides.scaled.data(), k, 1};
  const MatrixBatch<const T> q{q_.data(), short_, 1};

  if (wide_) {
    core_.solve(given.at, k, small.at, watch.part(0, 0.5));
    multiply<T>(context_, n, k, short_, q, small, {x, k, 1}, watch.part(0.5, 1));
  } else {
    if (own) multiply(context_, n, k, long_, q.transposed(), given, small, watch.part(0, 0.5));
    if (!own) copyMatrix<T>(context_, n, k, {r_.data() + n, n + k, 1}, small);
    core_.solve(small.at, k, x, watch.part(0.5, 1));
  }

  std::vector<PowerOfTwo<T>> ups(k);
  for (int64_t j = 0; j < k; ++j) {
    if (sides.units[j]) ups[j] = PowerOfTwo<T>(sides.units[j]->exponent + core_.exponent);
  }
  forRows(context_, n, k, [&](int64_t i) {
    for (int64_t j = 0; j < k; ++j) {
      x[i * k + j] = sides.units[j] ? ups[j](x[i * k + j]) : std::numeric_limits<T>::quiet_NaN();
    }
  });
}

template <class T>
void Fitter<T>::invert(T* x, const Watch& watch) const {
  if (!finite_) return fillNan(x, long_ * short_);
  const int64_t elements = short_ * short_;
  const Workspace<T> memory(context_.memory, 2 * elements);
  T *const identity = memory.data(), *const inverse = identity + elements;
  std::fill_n(identity, elements, T{0});
  for (int64_t at = 0; at < elements; at += short_ + 1) identity[at] = 1;
  core_.solve(identity, short_, inverse, watch.part(0, 0.5));
  const MatrixBatch<T> to =
      shape_.m < shape_.n ? MatrixBatch<T>{x, short_, 1} : MatrixBatch<T>{x, 1, long_};
  multiply<T>(context_, long_, short_, short_, {q_.data(), short_, 1}, {inverse, short_, 1}, to,
              watch.part(0.5, 1));
  const PowerOfTwo<T> up(core_.exponent);
  forRows(context_, long_, short_, [&](int64_t i) { up.apply(x + i * short_, short_); });
}

template class Fitter<float>;
template class Fitter<double>;

}  // namespace batchlin::cpu::spectra
