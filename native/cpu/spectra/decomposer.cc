#include "native/cpu/spectra/decomposer.h"

#include "native/cpu/qr/qr.h"

namespace batchlin::cpu::spectra {

template <class T>
Tamed<T>::Tamed(Context& context, const T* a, int64_t elements) {
  constexpr int kTameExponent = 40;
  constexpr int64_t kRun = 1 << 16;
  const std::optional<PowerOfTwo<T>> own = unitOf(context, a, elements);
  if (!own) return;
  at = a;
  if (std::abs(own->exponent) <= kTameExponent) return;
  unit = *own;
  T* const copy = copy_.emplace(context.memory, elements).data();
  shareRuns(context, elements, kRun, 2, [&](int64_t first, int64_t end) {
    std::copy(a + first, a + end, copy + first);
    unit.inverse().apply(copy + first, end - first);
  });
  at = copy;
}

template <class T>
Decomposer<T>::Decomposer(Context& context, const SvdShape& shape)
    : context_(context),
      shape_(shape),
      wide_(shape.m < shape.n),
      long_(std::max(shape.m, shape.n)),
      short_(std::min(shape.m, shape.n)),
      firstQr_(long_ >= 2 * short_ && !shape.full),
      height_(firstQr_ ? short_ : long_),
      count_(shape.full ? long_ : short_),
      reduction_(context, height_, short_, shape.vectors),
      divider_(context, Banded::Bidiagonal, short_, shape.vectors),
      q_(context.memory, firstQr_ && shape.vectors ? long_ * short_ : 0),
      r_(context.memory, firstQr_ ? short_ * short_ : 0),
      longs_(context, shape.vectors ? count_ : 0, height_),
      shorts_(context, shape.vectors ? short_ : 0, short_) {}

template <class T>
bool Decomposer<T>::solve(const T* a, T* u, T* s, T* vt, const Watch& watch) {
  const int64_t m = shape_.m, n = shape_.n;
  const Tamed<T> tamed(context_, a, m * n);
  if (!tamed.at) {
    fillNan(u, m * (wide_ ? m : count_)), fillNan(s, short_), fillNan(vt, (wide_ ? count_ : n) * n);
    return true;
  }
  const double factored = firstQr_ ? long_ / (long_ + 8.0 * short_) : 0;
  const Watch rest = watch.part(factored, 1);
  MatrixBatch<const T> tall{tamed.at, wide_ ? 1 : n, wide_ ? n : 1};
  if (firstQr_) {
    const QrJob<T> job{
        .m = long_, .n = short_, .a = tall, .r = r_.data(), .q = u ? q_.data() : nullptr};
    factorQr(context_, job, shape_.qr, watch.part(0, factored));
    tall = {r_.data(), short_, 1};
  }
  const PowerOfTwo<T> unit = load(tall, tamed.unit);

  const double reduced = u ? 0.5 : 0.9, divided = u ? 0.7 : 1;
  reduction_.reduce(divider_.diagonal(), divider_.beside(), rest.part(0, reduced));
  if (!divider_.solve(rest.part(reduced, divided))) return false;
  for (int64_t j = 0; j < short_; ++j) {
    s[j] = unit(static_cast<T>(divider_.diagonal()[divider_.sorted(short_ - 1 - j)]));
  }
  if (!u) return true;
  transform(rest.part(divided, 0.95));
  store(u, vt, rest.part(0.95, 1));
  return true;
}

// Gives the reduction its input, from a dense matrix in these units, and returns the new units.
template <class T>
PowerOfTwo<T> Decomposer<T>::load(MatrixBatch<const T> tall, PowerOfTwo<T> unit) {
  const Sheet<T>& to = reduction_.columns;
  const PowerOfTwo<T> own = *unitOf(context_, tall.at, height_ * short_), down = own.inverse();
  copyMatrix(context_, short_, height_, tall.transposed(), to.from(0, 0));
  shareRuns(context_, short_, kBlock, height_, [&](int64_t first, int64_t end) {
    for (int64_t j = first; j < end; ++j) {
      down.apply(to[j], height_);
      std::fill(to[j] + height_, to[j] + wholeBlocks(height_), T{0});
    }
  });
  return PowerOfTwo<T>(unit.exponent + own.exponent);
}

template <class T>
void Decomposer<T>::transform(const Watch& watch) {
  shareRuns(context_, count_, kBlock, 2.0 * height_, [&](int64_t first, int64_t end) {
    for (int64_t j = first; j < end; ++j) {
      std::fill_n(longs_[j], height_, T{0});
      if (j >= short_) {
        longs_[j][j] = 1;
        continue;
      }
      const int64_t from = divider_.sorted(short_ - 1 - j);
      std::copy_n(divider_.left[from], short_, longs_[j]);
      std::copy_n(divider_.right[from], short_, shorts_[j]);
    }
  });
  reduction_.transformLeft(longs_.from(0, 0), count_, watch.part(0, 0.5));
  reduction_.transformRight(shorts_.from(0, 0), watch.part(0.5, 1));
}

// `to` gets the long vectors as rows.
template <class T>
void Decomposer<T>::storeLong(MatrixBatch<T> to, const Watch& watch) {
  if (!firstQr_) return copyMatrix<T>(context_, count_, long_, longs_.from(0, 0), to);
  multiply<T>(context_, short_, long_, short_, longs_.from(0, 0), {q_.data(), 1, short_}, to,
              watch);
}

// The rows of `vt` come first, since they settle the signs.
template <class T>
void Decomposer<T>::store(T* u, T* vt, const Watch& watch) {
  const int64_t n = shape_.n;
  const auto storeShort = [&](MatrixBatch<T> to) {
    copyMatrix<T>(context_, short_, short_, shorts_.from(0, 0), to);
  };
  wide_ ? storeLong({vt, n, 1}, watch) : storeShort({vt, n, 1});
  const SpectralKernels<T>& kernels = spectralKernels<T>(context_);
  shareRuns(context_, wide_ ? count_ : n, 1, 3.0 * n, [&](int64_t j, int64_t) {
    if (!makeLeadPositive(kernels, vt + j * n, n) || j >= short_) return;
    wide_ ? negate(shorts_[j], short_) : negate(longs_[j], height_);
  });
  wide_ ? storeShort({u, 1, short_}) : storeLong({u, 1, count_}, watch);
}

template class Tamed<float>;
template class Tamed<double>;
template class Decomposer<float>;
template class Decomposer<double>;

}  // namespace batchlin::cpu::spectra
