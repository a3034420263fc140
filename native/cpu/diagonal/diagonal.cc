// Measures the diagonals of a batch, and copies chosen matrices out of it and back.
#include <algorithm>
#include <cmath>

#include "native/cpu/context.h"
#include "native/cpu/runtime/float_mode.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kElementsPerItem = 1 << 13;
// A logarithm, or a miss of the cache.
constexpr double kCyclesPerDiagonalElement = 30;

// Calls body(line) for `lines` lines of n elements.
template <class Body>
void forEachLine(Pool& pool, int64_t lines, int64_t n, double cyclesPerElement, Body body) {
  const int64_t perItem = ceilDiv(kElementsPerItem, n), items = ceilDiv(lines, perItem);
  pool.forEach(items, pool.widthFor(items, cyclesPerElement * lines * n), [&](int64_t item, int) {
    const FloatMode mode(Subnormals::Keep);
    const int64_t end = std::min((item + 1) * perItem, lines);
    for (int64_t line = item * perItem; line < end; ++line) body(line);
  });
}

template <class T>
void measure(Pool& pool, const DiagonalParams& params) {
  forEachLine(pool, params.batch, params.n, kCyclesPerDiagonalElement, [&](int64_t matrix) {
    const T* const a = static_cast<const T*>(params.a) + matrix * params.matrixStride();
    double sum = 0;
    for (int64_t i = 0; i < params.n; ++i) {
      const double value = a[i * params.step()];
      sum += params.measure == DiagonalMeasure::Mean ? value / params.n : 2 * std::log(value);
    }
    params.results[matrix] = sum;
  });
}

template <class T>
void pick(Pool& pool, const PickParams& params) {
  const int64_t n = params.n;
  forEachLine(pool, params.count * n, n, 1, [&](int64_t row) {
    const auto [matrix, shift] = params.picks[row / n];
    const int64_t i = row % n, picked = matrix * n + i;
    T* const to = static_cast<T*>(params.to) + (params.scatter ? picked : row) * n;
    std::copy_n(static_cast<const T*>(params.from) + (params.scatter ? row : picked) * n, n, to);
    if (!params.scatter) to[i] += static_cast<T>(shift);
  });
}

}  // namespace

void measureDiagonals(Context& context, const DiagonalParams& params) {
  (params.dtype == Dtype::Float32 ? measure<float> : measure<double>)(context.pool, params);
}

void pickMatrices(Context& context, const PickParams& params) {
  (params.dtype == Dtype::Float32 ? pick<float> : pick<double>)(context.pool, params);
}

}  // namespace batchlin::cpu
