// The tree of divide and conquer. merge.h joins two halves.
#include "native/cpu/spectra/divide.h"

#include "native/cpu/spectra/merge.h"

namespace batchlin::cpu::spectra {
namespace {

// Threads share the merges of larger nodes, and take smaller ones whole.
constexpr int64_t kLargestWhole = 128;
constexpr double kCyclesPerElement = 3000;

}  // namespace

template <class T>
Divider<T>::Divider(Context& context, Banded kind, int64_t n, bool vectors)
    : right(context, n + 1, vectors ? n + 1 : 2),
      left(context, vectors && kind == Banded::Bidiagonal ? n + 1 : 0, n + 1),
      context_(context),
      kernels_(spectralKernels<T>(context)),
      bidiagonal_(kind == Banded::Bidiagonal),
      vectors_(vectors),
      n_(n),
      size_(n + bidiagonal_),
      numbers_(context, kNumbers, size_ + kBlock),
      indices_(context, kIndices, size_),
      gathered_(context, size_, vectors ? size_ : 2),
      // For values alone, the last merge makes no vectors.
      mixing_(context, size_, vectors ? size_ : size_ / 2 + 1) {}

template <class T>
void Divider<T>::start() {
  double *const d = diagonal(), *const e = beside();
  e[n_ - 1] = 0;
  // Every element beside the diagonal is torn out, as a term of rank one.
  for (int64_t i = 0; !bidiagonal_ && i < n_; ++i) {
    d[i] -= std::abs(e[i]) + (i > 0 ? std::abs(e[i - 1]) : 0);
  }
  shareRuns(context_, size_, kBlock, vectors_ ? size_ : 1, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      std::fill_n(right[i], vectors_ ? size_ : 2, vectors_ ? T{0} : T{1});
      if (vectors_) right[i][i] = 1;
      if (left.rows > 0) std::copy_n(right[i], size_, left[i]);
    }
  });
}

template <class T>
void Divider<T>::merge(int64_t first, int64_t end, const Watch& watch) {
  if (end - first < 2) return;
  if (!Merge(*this, {first, (first + end) / 2, end}, watch).run()) converged_ = false;
}

template <class T>
void Divider<T>::solveWhole(int64_t first, int64_t end, const Watch& watch) {
  if (end - first > 2) {
    solveWhole(first, (first + end) / 2, watch);
    solveWhole((first + end) / 2, end, watch);
  }
  merge(first, end, watch);
}

template <class T>
bool Divider<T>::solve(const Watch& watch) {
  converged_ = true;
  start();
  std::vector<int64_t> bounds{0, size_};
  while (bounds[1] > kLargestWhole / 2 && size_ > kLargestWhole) {
    std::vector<int64_t> finer{0};
    for (size_t at = 1; at < bounds.size(); ++at) {
      finer.insert(finer.end(), {(bounds[at - 1] + bounds[at]) / 2, bounds[at]});
    }
    bounds = std::move(finer);
  }
  const int64_t leaves = bounds.size() - 1;
  const Watch onlyAborts = watch.part(0, 0);
  share(context_, leaves, size_ * kCyclesPerElement,
        [&](int64_t at) { solveWhole(bounds[at], bounds[at + 1], onlyAborts); });

  for (int64_t span = 2; span <= leaves; span *= 2) {
    const int64_t nodes = leaves / span;
    const auto mergeNode = [&](int64_t at) {
      merge(bounds[at * span], bounds[(at + 1) * span], onlyAborts);
    };
    const double cycles = 10.0 * size_ * size_ / nodes;
    if (2 * nodes >= context_.pool.widthFor(INT32_MAX, cycles)) {
      share(context_, nodes, cycles, mergeNode);
    } else {
      for (int64_t at = 0; at < nodes; ++at) mergeNode(at);
    }
    watch.reach(1.0 / (nodes * nodes));
  }

  int64_t* const order = indices_[kOrder];
  std::iota(order, order + n_, 0);
  sortBy(diagonal(), order, n_);
  return converged_;
}

template class Divider<float>;
template class Divider<double>;

}  // namespace batchlin::cpu::spectra
