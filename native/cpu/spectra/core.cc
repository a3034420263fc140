// The square core of least squares: its rank, and the solver that goes with that.
#include "native/cpu/qr/qr.h"
#include "native/cpu/spectra/fitter.h"

namespace batchlin::cpu::spectra {
namespace {

template <class T>
double sumOfSquares(const T* x, int64_t count) {
  double sums[4] = {};
  for (int64_t at = 0; at < count; ++at) sums[at % 4] += double{x[at]} * x[at];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

}  // namespace

template <class T>
Core<T>::Core(Context& context, int64_t order, bool transposed)
    : context_(context),
      order_(order),
      transposed_(transposed),
      r_(context.memory, order * order),
      first_(context.memory, order * order),
      last_(context.memory, order * order),
      s_(context.memory, order) {}

template <class T>
bool Core<T>::factor(MatrixBatch<const T> triangle, PowerOfTwo<T> unit, double rcond, double ridge,
                     const Watch& watch) {
  T* const r = r_.data();
  copyMatrix<T>(context_, order_, order_, triangle, {r, order_, 1});
  const PowerOfTwo<T> own = *unitOf(context_, r, order_ * order_);
  own.inverse().apply(r, order_ * order_);
  exponent = -(unit.exponent + own.exponent);

  // Past this the ridge only divides the solution, which the exponent can do in its place.
  const int mostRoot = std::numeric_limits<T>::digits / 2 + 4 + std::ilogb(order_);
  const int excess =
      ridge > 0 ? std::max(std::ilogb(std::sqrt(ridge)) + exponent - mostRoot, 0) : 0;
  const double root = std::ldexp(std::sqrt(ridge), exponent - excess);
  exponent -= 2 * excess;

  const std::optional<bool> full = hasFullRank(rcond, watch.part(0, 0.3));
  if (!full) return false;
  if (!*full) return decompose(rcond, root, watch.part(0.3, 1));
  rank = static_cast<int32_t>(order_);
  method_ = Method::Substitution;
  if (root > 0) stack(root, watch.part(0.3, 1));
  return true;
}

template <class T>
void Core<T>::substitute(const T* triangle, bool transposed, const T* c, int64_t k, T* y,
                         const Watch& watch) const {
  cpu::solve(context_, {.n = order_,
                        .k = k,
                        .t = {triangle},
                        .b = {c},
                        .x = y,
                        .dtype = sizeof(T) == 8 ? Dtype::Float64 : Dtype::Float32,
                        .upper = true,
                        .system = transposed ? System::Transposed : System::Plain,
                        .watch = watch});
}

// The condition number is at least the spread of the diagonal, and at most the product of the
// Frobenius norms of R and its inverse. Where these leave it open, the singular values decide.
template <class T>
std::optional<bool> Core<T>::hasFullRank(double rcond, const Watch& watch) {
  T *const r = r_.data(), *const inverse = first_.data(), *const s = s_.data();
  const int64_t elements = order_ * order_;
  double least = INFINITY, most = 0;
  std::fill_n(inverse, elements, T{0});
  for (int64_t at = 0; at < elements; at += order_ + 1) {
    least = std::min<double>(least, std::abs(r[at]));
    most = std::max<double>(most, std::abs(r[at]));
    inverse[at] = 1;
  }
  if (least <= rcond * most) return false;

  substitute(r, false, inverse, order_, inverse, watch.part(0, 0.2));
  const double condition = std::sqrt(sumOfSquares(r, elements) * sumOfSquares(inverse, elements));
  if (!std::isfinite(condition)) return false;
  if (2 * rcond * condition < 1) return true;
  if (rcond * condition > 2 * order_) return false;

  if (!withoutVectors_) withoutVectors_.emplace(context_, SvdShape{order_, order_, false});
  if (!withoutVectors_->solve(r, nullptr, s, nullptr, watch.part(0.2, 1))) return std::nullopt;
  return s[order_ - 1] > rcond * s[0];
}

// The ridge makes it the least squares of [root I; R] against [0; c]. With the ridge on top, it
// may be the larger. `first` gets the lower half of that matrix's Q, and `last` its R.
template <class T>
void Core<T>::stack(double root, const Watch& watch) {
  const int64_t elements = order_ * order_;
  const Workspace<T> memory(context_.memory, 4 * elements);
  T *const stacked = memory.data(), *const q = stacked + 2 * elements;
  std::fill_n(stacked, elements, T{0});
  for (int64_t at = 0; at < elements; at += order_ + 1) stacked[at] = static_cast<T>(root);
  const MatrixBatch<const T> r{r_.data(), order_, 1};
  copyMatrix<T>(context_, order_, order_, transposed_ ? r.transposed() : r,
                {stacked + elements, order_, 1});
  const QrJob<T> job{
      .m = 2 * order_, .n = order_, .a = {stacked, order_, 1}, .r = last_.data(), .q = q};
  factorQr(context_, job, QrPlan{}, watch);
  std::copy_n(q + elements, elements, first_.data());
  method_ = Method::Stacked;
}

// `first` gets U with each column times its weight, and `last` gets Vt.
template <class T>
bool Core<T>::decompose(double rcond, double root, const Watch& watch) {
  T *const u = first_.data(), *const s = s_.data();
  if (!withVectors_) withVectors_.emplace(context_, SvdShape{order_, order_, true});
  if (!withVectors_->solve(r_.data(), u, s, last_.data(), watch)) return false;
  const double cut = rcond * s[0];
  for (rank = 0; rank < order_ && s[rank] > cut; ++rank) {
    s[rank] = static_cast<T>(1 / (s[rank] + root * root / s[rank]));
  }
  for (int64_t i = 0; i < order_; ++i) {
    for (int64_t j = 0; j < rank; ++j) u[i * order_ + j] *= s[j];
  }
  method_ = Method::Spectral;
  return true;
}

template <class T>
void Core<T>::solve(T* c, int64_t k, T* y, const Watch& watch) const {
  if (method_ == Method::Substitution) return substitute(r_.data(), transposed_, c, k, y, watch);
  const MatrixBatch<const T> first{first_.data(), 1, order_}, last{last_.data(), order_, 1};
  if (method_ == Method::Stacked) {
    multiply<T>(context_, order_, k, order_, first, {c, k, 1}, {y, k, 1}, watch.part(0, 0.5));
    return substitute(last.at, false, y, k, y, watch.part(0.5, 1));
  }
  multiply<T>(context_, rank, k, order_, transposed_ ? last : first, {c, k, 1}, {y, k, 1},
              watch.part(0, 0.5));
  std::copy_n(y, rank * k, c);
  multiply<T>(context_, order_, k, rank, (transposed_ ? first : last).transposed(), {c, k, 1},
              {y, k, 1}, watch.part(0.5, 1));
}

template class Core<float>;
template class Core<double>;

}  // namespace batchlin::cpu::spectra
