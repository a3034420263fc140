// The reduction of a tall matrix to upper bidiagonal form.
//
// A step needs transpose(A) u and then A v, where v comes from the first. One pass gives both: as
// soon as a column has its entry of the new row, it is added to A v with that weight.
#include "native/cpu/qr/qr.h"
#include "native/cpu/spectra/reduction.h"

namespace batchlin::cpu::spectra {
namespace {

// These stay in the first-level cache between their two uses, unless they are very long.
constexpr int64_t kColumnsAtOnce = 4;

}  // namespace

template <class T>
Bidiagonal<T>::Bidiagonal(Context& context, int64_t m, int64_t n, bool keepsP)
    : columns(context, n, m),
      context_(context),
      kernels_(spectralKernels<T>(context)),
      m_(m),
      n_(n),
      across_(context, 2 * std::min(panelFor(n), n), n),
      down_(context, across_.rows, m),
      sums_(context, partsFor(wholeBlocks(m) * n), m),
      taus_(context, 2, n),
      reflectorsOfP_(context, keepsP ? n : 0, n) {}

template <class T>
void Bidiagonal<T>::reduce(double* d, double* e, const Watch& watch) {
  for (int64_t first = 0, end; first < n_; first = end) {
    end = std::min(first + panelFor(n_ - first), n_);
    const double done = 1 - std::pow(1 - 1.0 * first / n_, 3);
    for (int64_t j = first; j < end; ++j) {
      clearColumn(j, 2 * (j - first), d);
      if (j + 1 == n_) return;
      sweep(j, 2 * (j - first));
      clearRow(j, 2 * (j - first), e);
      watch.reach(done);
    }
    multiply(context_, n_ - end, m_ - end, 2 * (end - first), across_.from(0, end).transposed(),
             down_.from(0, end), columns.from(end, end), {}, true);
  }
}

// Makes reflector u of column j.
template <class T>
void Bidiagonal<T>::clearColumn(int64_t j, int64_t pending, double* d) {
  const int64_t from = j / kBlock * kBlock, length = wholeBlocks(m_) - from;
  T* const u = down_[pending] + from;
  T weights[2 * kWidestPanel];
  std::copy_n(columns[j] + from, length, u);
  for (int64_t p = 0; p < pending; ++p) weights[p] = -across_[p][j];
  kernels_.combine({down_[0] + from, down_.pitch, pending, length}, weights, u);
  const Reflection<T> reflection = makeReflector(kernels_, u, length, j - from);
  d[j] = reflection.beta;
  taus_[0][j] = reflection.tau;
  std::copy_n(u, length, columns[j] + from);
}

// Gives y = tau transpose(A) u, and row j after that reflection in the place of v. The stored
// columns times that row go to the sums, all but the first, which is to be v's head.
template <class T>
void Bidiagonal<T>::sweep(int64_t j, int64_t pending) {
  const int64_t from = j / kBlock * kBlock, length = wholeBlocks(m_) - from;
  const Rows<T> earlier{across_[0] + from, across_.pitch, pending, wholeBlocks(n_) - from};
  const T *const u = down_[pending] + from, tau = taus_[0][j];
  T *const y = across_[pending], *const row = across_[pending + 1];
  T weights[2 * kWidestPanel];
  // Both start as what the pending updates change.
  std::fill_n(y + from, earlier.length, T{0});
  std::fill_n(row + from, earlier.length, T{0});
  kernels_.dots({down_[0] + from, down_.pitch, pending, length}, u, weights);
  kernels_.combine(earlier, weights, y + from);
  for (int64_t p = 0; p < pending; ++p) weights[p] = down_[p][j];
  kernels_.combine(earlier, weights, row + from);
  std::fill(y + from, y + j + 1, T{0});

  const int64_t rest = n_ - j - 1, parts = partsFor(length * rest);
  share(context_, parts, 4.0 * length * rest, [&](int64_t part) {
    T* const sum = sums_[part] + from;
    std::fill_n(sum, length, T{0});
    const int64_t end = j + 1 + rest * (part + 1) / parts;
    for (int64_t c = j + 1 + rest * part / parts; c < end; c += kColumnsAtOnce) {
      const Rows<T> some{columns[c] + from, columns.pitch, std::min(kColumnsAtOnce, end - c),
                         length};
      T own[kColumnsAtOnce];
      kernels_.dots(some, u, own);
      for (int64_t i = 0; i < some.count; ++i) {
        y[c + i] = tau * (own[i] - y[c + i]);
        row[c + i] = own[i] = columns[c + i][j] - row[c + i] - y[c + i];
      }
      if (c == j + 1) own[0] = 0;
      kernels_.combine(some, own, sum);
    }
  });
  addParts(kernels_, sums_[0] + from, sums_.pitch, parts, length);
}

// Makes reflector v of row j, and x = tau A v.
template <class T>
void Bidiagonal<T>::clearRow(int64_t j, int64_t pending, double* e) {
  const int64_t from = j / kBlock * kBlock;
  const int64_t length = wholeBlocks(m_) - from, width = wholeBlocks(n_) - from;
  T *const v = across_[pending + 1] + from, *const x = down_[pending + 1] + from;
  const Reflection<T> reflection = makeReflector(kernels_, v, width, j + 1 - from);
  const T tau = taus_[1][j] = reflection.tau, ofSum = tau * reflection.factor;
  e[j] = reflection.beta;
  if (reflectorsOfP_.rows > 0) std::copy_n(v, width, reflectorsOfP_[j] + from);

  T weights[2 * kWidestPanel];
  kernels_.dots({across_[0] + from, across_.pitch, pending + 1, width}, v, weights);
  for (int64_t p = 0; p <= pending; ++p) weights[p] *= -tau;
  std::fill_n(x, length, T{0});
  kernels_.combine({sums_[0] + from, 0, 1, length}, &ofSum, x);
  kernels_.combine({columns[j + 1] + from, 0, 1, length}, &tau, x);
  kernels_.combine({down_[0] + from, down_.pitch, pending + 1, length}, weights, x);
  std::fill_n(x, j + 1 - from, T{0});
}

template <class T>
void Bidiagonal<T>::transformLeft(MatrixBatch<T> rows, int64_t count, const Watch& watch) const {
  const ReflectorJob<T> job{.m = m_,
                            .columns = count,
                            .count = n_,
                            .v = columns.from(0, 0).transposed(),
                            .tau = taus_[0],
                            .c = rows.transposed()};
  applyReflectors(context_, job, watch);
}

template <class T>
void Bidiagonal<T>::transformRight(MatrixBatch<T> rows, const Watch& watch) const {
  if (n_ < 3) return;
  const ReflectorJob<T> job{.m = n_ - 1,
                            .columns = n_,
                            .count = n_ - 2,
                            .v = reflectorsOfP_.from(0, 1).transposed(),
                            .tau = taus_[1],
                            .c = rows.from(0, 0, 1).transposed()};
  applyReflectors(context_, job, watch);
}

template class Bidiagonal<float>;
template class Bidiagonal<double>;

}  // namespace batchlin::cpu::spectra
