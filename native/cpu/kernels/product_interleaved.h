// Tiny products, one in each SIMD lane, so that vectors run across the batch. Part of body.h.
#pragma once

#include "native/cpu/kernels/product_store.h"

// One operand of a group of products, with a vector for each element.
template <class T>
class Lanes {
 public:
  // `like` is any member. One that lies in a single stretch is read whole and keeps its order.
  // Takes two strips of `scratch`.
  Lanes(const Factor& like, int rows, int columns, T* scratch)
      : strip_(scratch), spare_(scratch + kMostElements * kLanes<T>), columns_(columns) {
    const View &values = like.values, &gate = like.gate;
    const int64_t down = rows > 1 ? values.rowStride : 0,
                  across = columns > 1 ? values.columnStride : 0;
    const int64_t extent = (rows - 1) * down + (columns - 1) * across + 1;
    whole_ = columns > 0 && down >= 0 && across >= 0 && extent <= rows * columns &&
             (!gate.data ||
              (gate.rowStride == values.rowStride && gate.columnStride == values.columnStride));
    inPlace_ = whole_ && !gate.data && values.dtype == kDtype<T>;
    count_ = whole_ ? static_cast<int>(extent) : rows * columns;
    down_ = whole_ ? static_cast<int>(down) : columns;
    across_ = whole_ ? static_cast<int>(across) : 1;
  }

  // `member` is a function, so that only the address is worked out where nothing else is needed.
  template <class Member>
  BATCHLIN_INLINE void take(int lane, Member member) {
    if (!inPlace_) {
      members_[lane] = copy(member(), spare_ + lane * count_);
      return;
    }
    members_[lane] = static_cast<const T*>(member().values.data);
    // Members usually follow each other, but the transposes hide that from the processor.
    prefetchBytes(members_[lane] + 2 * kLanes<T> * count_, count_ * sizeof(T));
  }

  // Call this once `lanes` members have been taken.
  void interleave(int lanes) {
    for (int lane = lanes; lane < kLanes<T>; ++lane) members_[lane] = members_[0];
    interleaveRows(members_, count_, strip_);
  }

  BATCHLIN_INLINE const T* at(int row, int column) const {
    return strip_ + (row * down_ + column * across_) * kLanes<T>;
  }
  BATCHLIN_INLINE Vector<T> operator()(int row, int column) const { return load(at(row, column)); }

 private:
  [[gnu::noinline]] const T* copy(Factor member, T* to) const {
    if (whole_) member.values.columnStride = member.gate.columnStride = 1;
    const int length = whole_ ? count_ : columns_;
    for (int row = 0; row * length < count_; ++row) {
      T* const own = to + row * length;
      if (const T* from = fetch(member, row, 0, length, own); from != own)
        std::copy_n(from, length, own);
    }
    return to;
  }

  T *strip_, *spare_;
  const T* members_[kLanes<T>];
  int columns_, count_, down_, across_;
  bool whole_, inPlace_;
};

// Columns from j of row i of the products, Columns at a time and then fewer.
template <class T, int Columns = 4>
BATCHLIN_INLINE void multiplyRow(const Lanes<T>& left, const Lanes<T>& right, int i, int j, int n,
                                 int k, Vector<T>* row) {
  for (; j + Columns <= n; j += Columns) {
    Vector<T> x[Columns] = {};
    for (int l = 0; l < k; ++l) {
      BATCHLIN_UNROLL
      for (int c = 0; c < Columns; ++c)
        x[c] = Isa<T>::subtractProduct(x[c], left(i, l), right(j + c, l));
    }
    BATCHLIN_UNROLL
    for (int c = 0; c < Columns; ++c) row[j + c] = Vector<T>{} - x[c];
  }
  if constexpr (Columns > 1) multiplyRow<T, Columns / 2>(left, right, i, j, n, k, row);
}

// Writes the first `lanes` of `size` vectors as consecutive matrices.
template <class T>
void separate(const Vector<T>* elements, int size, int lanes, T* out) {
  constexpr int W = kLanes<T>;
  // A whole vector at a matrix's end spills into the start of the next, which is written later.
  for (int at = (size - 1) / W * W; at >= 0; at -= W) {
    // This order hides from the processor that the next group's output follows.
    prefetchBytes(out + (size + at) * W, std::min(W, size - at) * sizeof(Vector<T>));
    Vector<T> tile[W];
    BATCHLIN_UNROLL
    for (int i = 0; i < W; ++i) tile[i] = elements[at + i];
    transpose(tile);
    BATCHLIN_UNROLL
    for (int i = 0; i < W; ++i) {
      if (i < lanes) store(out + i * size + at, tile[i], (lanes - i) * size - at);
    }
  }
}

template <class T>
void multiplyInterleaved(const MatmulParams& params, int64_t first, int64_t count, T* scratch) {
  constexpr int W = kLanes<T>, kStrip = kMostElements * W;
  const int m = static_cast<int>(params.m), n = static_cast<int>(params.n),
            k = static_cast<int>(params.k), size = m * n;
  const bool adds = params.residual.data;
  const bool inFloat64 = needsFloat64<T>(params.alpha, params.beta);
  const Scaling<T> scaling(params.alpha, params.beta);
  Members members(params, first);
  Lanes<T> left(members.left(), m, k, scratch);
  Lanes<T> right(members.right(), n, k, scratch + 2 * kStrip);
  Lanes<T> residual({members.residual()}, m, n, scratch + 4 * kStrip);
  auto* const sums = reinterpret_cast<Vector<T>*>(scratch + 6 * kStrip);
  for (int64_t done = 0; done < count; done += W) {
    const int lanes = static_cast<int>(std::min<int64_t>(W, count - done));
    for (int lane = 0; lane < lanes; ++lane, members.next()) {
      left.take(lane, [&] { return members.left(); });
      right.take(lane, [&] { return members.right(); });
      if (adds) residual.take(lane, [&] { return Factor{members.residual()}; });
    }
    left.interleave(lanes);
    right.interleave(lanes);
    if (adds) residual.interleave(lanes);
    for (int i = 0; i < m; ++i) {
      Vector<T>* const row = sums + i * n;
      multiplyRow(left, right, i, 0, n, k, row);
      for (int j = 0; inFloat64 && j < n; ++j) {
        scaleInFloat64(params.alpha, reinterpret_cast<T*>(row + j), params.beta,
                       adds ? residual.at(i, j) : nullptr, W);
      }
      for (int j = 0; !inFloat64 && j < n; ++j) {
        row[j] = adds ? scaling(row[j], residual(i, j)) : scaling(row[j]);
      }
    }
    const int64_t at = (first + done) * size;
    if (params.dtype == kDtype<T>) {
      separate(sums, size, lanes, static_cast<T*>(params.out) + at);
    } else {
      separate(sums, size, lanes, scratch);
      storeStrided(scratch, lanes * size, params.out, params.dtype, at, 1);
    }
  }
}
