// Finds the first asymmetric pair of a batch, as SymmetryParams defines it.
//
// Compares in float64. Works in square tiles, so that the mirrored reads stay in cache.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>

#include "native/cpu/context.h"
#include "native/cpu/runtime/float_mode.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kTile = 32;
constexpr int64_t kElementsPerItem = 1 << 15;
constexpr int64_t kNone = std::numeric_limits<int64_t>::max();

template <class T>
bool isAsymmetric(const T* a, int64_t n, int64_t i, int64_t j, double tolerance) {
  const double below = a[i * n + j], above = a[j * n + i];
  if (below == above) return false;
  if (!std::isfinite(below) || !std::isfinite(above)) {
    return !(std::isnan(below) && std::isnan(above));
  }
  const auto root = [&](int64_t k) { return std::sqrt(std::abs(double{a[k * n + k]})); };
  return std::abs(below - above) > tolerance * root(i) * root(j);
}

// The lowest asymmetric index in the band of kTile rows that starts at `top`.
template <class T>
int64_t searchBand(const T* a, int64_t n, int64_t top, double tolerance) {
  int64_t first = kNone;
  for (int64_t left = 0; left <= top; left += kTile) {
    for (int64_t i = top; i < std::min(top + kTile, n); ++i) {
      for (int64_t j = left; j < std::min(left + kTile, i); ++j) {
        if (isAsymmetric(a, n, i, j, tolerance)) first = std::min(first, i * n + j);
      }
    }
  }
  return first;
}

template <class T>
int64_t search(Pool& pool, const SymmetryParams& params) {
  const int64_t n = params.n, bandsPerMatrix = ceilDiv(n, kTile);
  const int64_t bands = params.batch * bandsPerMatrix;
  const int64_t bandsPerItem = ceilDiv(kElementsPerItem, n * std::min(n, kTile));
  const int64_t items = ceilDiv(bands, bandsPerItem);

  std::atomic<int64_t> first{kNone};
  pool.forEach(items, pool.widthFor(items, 1.0 * params.batch * n * n), [&](int64_t item, int) {
    const FloatMode mode(Subnormals::Keep);
    const int64_t end = std::min((item + 1) * bandsPerItem, bands);
    for (int64_t band = item * bandsPerItem; band < end; ++band) {
      const int64_t start = band / bandsPerMatrix * n * n, top = band % bandsPerMatrix * kTile;
      int64_t known = first;
      if (known < start + top * n) return;
      const T* a = static_cast<const T*>(params.a) + start;
      const int64_t found = searchBand(a, n, top, params.tolerance);
      if (found == kNone) continue;
      while (start + found < known && !first.compare_exchange_weak(known, start + found)) continue;
    }
  });
  return first == kNone ? -1 : first.load();
}

}  // namespace

void findAsymmetry(Context& context, const SymmetryParams& params) {
  if (params.batch == 0 || params.n == 0) {
    *params.first = -1;
  } else if (params.dtype == Dtype::Float32) {
    *params.first = search<float>(context.pool, params);
  } else {
    *params.first = search<double>(context.pool, params);
  }
}

}  // namespace batchlin::cpu
