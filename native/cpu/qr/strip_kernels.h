// Householder QR by strips: see kernels.h. Part of body.h.
#pragma once

#include "native/cpu/qr/numerics.h"

template <class T>
constexpr int kWidth = Isa<T>::kVectors* kLanes<T>;
// Long sums are taken in runs of this many rows, which stay in level 1 and lose less to rounding.
constexpr int64_t kRunRows = 96;

// One row of a strip, in registers.
template <class T>
struct Row {
  Vector<T> at[Isa<T>::kVectors];

  BATCHLIN_INLINE static Row from(const T* first) {
    Row row;
    BATCHLIN_UNROLL
    for (int v = 0; v < Isa<T>::kVectors; ++v) row.at[v] = load(first + v * kLanes<T>);
    return row;
  }
  BATCHLIN_INLINE void to(T* first) const {
    BATCHLIN_UNROLL
    for (int v = 0; v < Isa<T>::kVectors; ++v) store(first + v * kLanes<T>, at[v]);
  }
  BATCHLIN_INLINE Row& add(T factor, const Row& other) {
    BATCHLIN_UNROLL
    for (int v = 0; v < Isa<T>::kVectors; ++v) at[v] += factor * other.at[v];
    return *this;
  }
  BATCHLIN_INLINE Row& times(const Row& other) {
    BATCHLIN_UNROLL
    for (int v = 0; v < Isa<T>::kVectors; ++v) at[v] *= other.at[v];
    return *this;
  }
};

template <class T>
void scaleRows(T* strip, int64_t rows, const Row<T>& factors) {
  for (T* row = strip; row < strip + rows * kWidth<T>; row += kWidth<T>) {
    Row<T>::from(row).times(factors).to(row);
  }
}

template <class T>
void scaleStrip(T* strip, int64_t rows, T* back) {
  ColumnScale<T> scales[Isa<T>::kVectors];
  for (const T* row = strip; row < strip + rows * kWidth<T>; row += kWidth<T>) {
    BATCHLIN_UNROLL
    for (int v = 0; v < Isa<T>::kVectors; ++v) scales[v].add(load(row + v * kLanes<T>));
  }
  Row<T> forward;
  for (int v = 0; v < Isa<T>::kVectors; ++v) {
    store(back + v * kLanes<T>, scales[v].back());
    forward.at[v] = 1 / scales[v].back();
  }
  scaleRows(strip, rows, forward);
}

// Gives the products of column k with every column, under row k. On the way, `before` may change
// each row.
template <class T, class Before>
BATCHLIN_INLINE Row<T> productsBelow(const StripReflectors<T>& panel, int k, const Before& before) {
  Row<T> sums{};
  for (int64_t first = k + 1; first < panel.rows; first += kRunRows) {
    Row<T> run{};
    const T* const end = panel.v + std::min(first + kRunRows, panel.rows) * kWidth<T>;
    for (T* row = panel.v + first * kWidth<T>; row < end; row += kWidth<T>) {
      const Row<T> values = before.pass(row);
      run.add(row[k], values);
    }
    sums.add(1, run);
  }
  return sums;
}

// Adds to a row its element in `column` times the weights.
template <class T>
struct RowUpdate {
  int column;
  Row<T> weights;

  BATCHLIN_INLINE Row<T> pass(T* row) const {
    const Row<T> values = Row<T>::from(row).add(row[column], weights);
    values.to(row);
    return values;
  }
};

template <class T>
struct NoUpdate {
  BATCHLIN_INLINE Row<T> pass(T* row) const { return Row<T>::from(row); }
};

// One pass over the rows applies a reflector and takes the products that make the next. Columns are
// brought to their units only at the end.
template <class T>
void factorStrip(const StripReflectors<T>& panel, T* square) {
  constexpr int W = kWidth<T>;
  T toUnit[W] = {};
  Row<T> sums = productsBelow(panel, 0, NoUpdate<T>{});
  for (int k = 0; k < panel.count; ++k) {
    T* const pivotRow = panel.v + k * W;
    sums.to(square + k * W);
    const Reflection<T> reflection(splat(pivotRow[k]), splat(square[k * W + k]));
    toUnit[k] = reflection.toUnit[0];
    panel.tau[k] = std::copysign(reflection.tau[0], reflection.beta[0]);

    Row<T> row = Row<T>::from(pivotRow), withUnit = row;
    withUnit.add(toUnit[k], sums);
    Row<T>(withUnit).times(Row<T>::from(toUnit)).to(panel.gram + k * W);
    RowUpdate<T> update{k, {}};
    for (int v = 0; v < Isa<T>::kVectors; ++v) {
      const auto isLater = laneNumbers<T>() > T(k - v * kLanes<T>);
      const Vector<T> weights = isLater ? -reflection.tau * withUnit.at[v] : Vector<T>{};
      store(square + k * W + v * kLanes<T>, row.at[v] + weights);
      update.weights.at[v] = weights * reflection.toUnit;
      row.at[v] = isLater ? Vector<T>{} : row.at[v];
    }
    square[k * W + k] = reflection.beta[0];
    row.to(pivotRow);
    if (k + 1 == panel.count) break;
    update.pass(pivotRow + W);
    sums = productsBelow(panel, k + 1, update);
  }
  scaleRows(panel.v, panel.rows, Row<T>::from(toUnit));
  for (int k = 0; k < panel.count; ++k) panel.v[k * W + k] = 1;
}

// Adds to kRows rows of `sums` the product of a matrix, whose element (r, t) is at
// left[r * Across + t * Along], with `depth` rows of `right`.
template <int Across, int Along, class T>
BATCHLIN_INLINE void addProduct(const T* left, const T* right, int64_t depth, T* sums) {
  Row<T> tile[Isa<T>::kRows] = {};
  for (const T* const end = right + depth * kWidth<T>; right < end;
       right += kWidth<T>, left += Along) {
    const Row<T> row = Row<T>::from(right);
    BATCHLIN_UNROLL
    for (int r = 0; r < Isa<T>::kRows; ++r) tile[r].add(left[r * Across], row);
  }
  BATCHLIN_UNROLL
  for (int r = 0; r < Isa<T>::kRows; ++r) {
    tile[r].add(1, Row<T>::from(sums + r * kWidth<T>)).to(sums + r * kWidth<T>);
  }
}

// sums = transpose(v) strip
template <class T>
void multiplyByReflectors(const StripReflectors<T>& panel, const T* strip, T* sums) {
  constexpr int W = kWidth<T>;
  for (int k = 0; k < W; ++k) Row<T>{}.to(sums + k * W);
  for (int64_t first = 0; first < panel.rows; first += kRunRows) {
    const int64_t depth = std::min(kRunRows, panel.rows - first);
    for (int k = 0; k < panel.count; k += Isa<T>::kRows) {
      addProduct<1, W>(panel.v + first * W + k, strip + first * W, depth, sums + k * W);
    }
  }
}

template <class T>
void fillGram(const StripReflectors<T>& panel) {
  multiplyByReflectors(panel, panel.v, panel.gram);
}

// A compact-WY update, in which substitution takes the place of the product with T.
template <class T>
void reflectStrip(const StripReflectors<T>& panel, T* strip, bool transposed) {
  constexpr int W = kWidth<T>;
  alignas(64) T weights[W * W];
  multiplyByReflectors(panel, strip, weights);
  const int step = transposed ? 1 : -1, end = transposed ? panel.count : -1;
  for (int k = transposed ? 0 : panel.count - 1; k != end; k += step) {
    const Row<T> own = Row<T>{}.add(-std::abs(panel.tau[k]), Row<T>::from(weights + k * W));
    own.to(weights + k * W);
    for (int later = k + step; later != end; later += step) {
      const T product = panel.gram[transposed ? later * W + k : k * W + later];
      Row<T>::from(weights + later * W).add(product, own).to(weights + later * W);
    }
  }
  for (int64_t i = 0; i < panel.rows; i += Isa<T>::kRows) {
    addProduct<W, 1>(panel.v + i * W, weights, panel.count, strip + i * W);
  }
}
