// The reduction of a symmetric matrix to tridiagonal form. Only its upper triangle is kept.
#include "native/cpu/qr/qr.h"
#include "native/cpu/spectra/reduction.h"

namespace batchlin::cpu::spectra {

template <class T>
Tridiagonal<T>::Tridiagonal(Context& context, int64_t n)
    : a(context, wholeBlocks(n), n),
      context_(context),
      kernels_(spectralKernels<T>(context)),
      n_(n),
      padded_(wholeBlocks(n)),
      pairs_(context, 2 * panelFor(n), n),
      swapped_(context, 2 * panelFor(n), n),
      sums_(context, partsFor(padded_ * padded_ / 2), n),
      tau_(context, 1, n) {}

template <class T>
void Tridiagonal<T>::reduce(double* d, double* e, const Watch& watch) {
  for (int64_t first = 0, end; first < n_; first = end) {
    end = std::min(first + panelFor(n_ - first), n_);
    for (int64_t j = first; j < end; ++j) {
      step(j, 2 * (j - first), d, e);
      watch.reach(1 - std::pow(1 - 1.0 * first / n_, 3));
    }
    if (end < n_) update(end, 2 * (end - first));
  }
}

// Makes reflector v of row j, and the w for which its update is v transpose(w) + w transpose(v).
template <class T>
void Tridiagonal<T>::step(int64_t j, int64_t pending, double* d, double* e) {
  const int64_t from = j / kBlock * kBlock, length = padded_ - from;
  const Rows<T> earlier{pairs_[0] + from, pairs_.pitch, pending, length};
  T *const v = pairs_[pending] + from, *const w = pairs_[pending + 1] + from;
  T weights[2 * kWidestPanel];

  std::copy_n(a[j] + from, length, v);
  for (int64_t p = 0; p < pending; ++p) weights[p] = -pairs_[p ^ 1][j];
  kernels_.combine(earlier, weights, v);
  d[j] = v[j - from];
  if (j + 1 == n_) return;
  const Reflection<T> reflection = makeReflector(kernels_, v, length, j + 1 - from);
  const T tau = tau_[0][j] = reflection.tau;
  e[j] = reflection.beta;
  std::copy_n(v, length, a[j] + from);

  const int64_t parts = partsFor(length * length / 2);
  share(context_, parts, 2.0 * length * length, [&](int64_t part) {
    std::fill_n(sums_[part] + from, length, T{0});
    if (part == 0) {
      kernels_.dots(earlier, v, weights);
      for (int64_t p = 0; p < pending; p += 2) std::swap(weights[p], weights[p + 1]);
      negate(weights, pending);
      kernels_.combine(earlier, weights, sums_[0] + from);
    }
    // Each round of strips is dealt the other way, as they get shorter.
    for (int64_t round = 0; round * parts * kBlock < length; ++round) {
      const int64_t top = from + (round * parts + (round % 2 ? part : parts - 1 - part)) * kBlock;
      if (top >= padded_ || tau == 0) continue;
      kernels_.multiplyStrip({a[top] + top, a.pitch, kBlock, padded_ - top}, v + top - from,
                             sums_[part] + top);
    }
  });
  T* const y = sums_[0] + from;
  addParts(kernels_, y, sums_.pitch, parts, length);
  std::fill_n(y, j + 1 - from, T{0});
  T along;
  kernels_.dots({y, 0, 1, length}, v, &along);
  const T both[] = {-tau * tau * along / 2, tau};
  std::fill_n(w, length, T{0});
  kernels_.combine({v, 0, 1, length}, both, w);
  kernels_.combine({y, 0, 1, length}, both + 1, w);
}

template <class T>
void Tridiagonal<T>::update(int64_t from, int64_t pending) {
  const int64_t rest = n_ - from;
  for (int64_t p = 0; p < pending; ++p) std::copy_n(pairs_[p ^ 1] + from, rest, swapped_[p] + from);
  shareRuns(context_, rest, kPatchUnit, pending * rest / 8.0, [&](int64_t first, int64_t end) {
    const int64_t top = from + first;
    multiply(context_, end - first, n_ - top, pending, pairs_.from(0, top).transposed(),
             swapped_.from(0, top), a.from(top, top), {}, true);
  });
}

template <class T>
void Tridiagonal<T>::transform(MatrixBatch<T> rows, const Watch& watch) const {
  if (n_ < 3) return;
  const ReflectorJob<T> job{.m = n_ - 1,
                            .columns = n_,
                            .count = n_ - 2,
                            .v = a.from(0, 1).transposed(),
                            .tau = tau_[0],
                            .c = rows.from(0, 0, 1).transposed()};
  applyReflectors(context_, job, watch);
}

template class Tridiagonal<float>;
template class Tridiagonal<double>;

}  // namespace batchlin::cpu::spectra
