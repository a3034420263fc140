// LU of a panel, which is transposed first so that vectors run down its columns. Part of body.h.
//
// It is Crout's order, by groups of as many columns as a vector has lanes: a group's columns, and
// then its rows, take all earlier groups at once as a product.
#pragma once

template <class T>
class PanelLu {
  using V = Vector<T>;
  static constexpr int W = kLanes<T>;
  static constexpr int kTileColumns = std::min(W, 4), kTileVectors = kVectorBytes == 64 ? 4 : 2;

 public:
  PanelLu(const LuPanel<T>& panel, T* scratch)
      : panel_(panel), a_(scratch), pitch_(panelColumnPitch(panel.rows)) {}

  int run() {
    const int64_t rows = panel_.rows, columns = panel_.columns;
    forTiles([&](int64_t top, int left, int height) {
      loadTransposed(panel_.from + top * panel_.pitch + left, panel_.pitch, height, columns - left,
                     panel_.scale, at(top, left), pitch_);
    });
    for (int first = 0; first < columns; first += W) {
      const int end = std::min<int>(first + W, columns);
      subtractEarlier(first, rows, first, end);
      for (int j = first; j < end; ++j) factorColumn(first, j);
      subtractEarlier(first, first + W, end, columns);
      // Columns are independent, so they go innermost.
      for (int t = first; t < end - 1; ++t) {
        for (int j = end; j < columns; ++j) substitute(first, t, j);
      }
    }
    forTiles([&](int64_t top, int left, int height) {
      storeTransposed(at(top, left), pitch_, height, columns - left,
                      panel_.to + top * panel_.pitch + left, panel_.pitch);
    });
    return failed_;
  }

 private:
  T* at(int64_t row, int column) const { return a_ + column * pitch_ + row; }

  template <class Visit>
  BATCHLIN_INLINE void forTiles(Visit visit) const {
    for (int64_t top = 0; top < panel_.rows; top += W) {
      const int height = static_cast<int>(std::min<int64_t>(W, panel_.rows - top));
      for (int left = 0; left < panel_.columns; left += W) visit(top, left, height);
    }
  }

  template <int Vectors>
  BATCHLIN_INLINE void subtractTile(int64_t top, int left, int terms) const {
    const int64_t pitch = pitch_;
    V sums[kTileColumns][Vectors] = {};
    const T *l = at(top, 0), *const u = at(0, left);
    for (int t = 0; t < terms; ++t, l += pitch) {
      BATCHLIN_UNROLL
      for (int i = 0; i < kTileColumns * Vectors; ++i) {
        sums[i / Vectors][i % Vectors] += load(l + i % Vectors * W) * u[i / Vectors * pitch + t];
      }
    }
    BATCHLIN_UNROLL
    for (int i = 0; i < kTileColumns * Vectors; ++i) {
      T* const to = at(top + i % Vectors * W, left + i / Vectors);
      store(to, load(to) - sums[i / Vectors][i % Vectors]);
    }
  }

  // From rows [first, bottom) of columns [left, right), takes the terms before `first`.
  void subtractEarlier(int first, int64_t bottom, int left, int right) const {
    if (first == 0) return;
    int64_t top = first;
    for (; top + (kTileVectors - 1) * W < bottom; top += kTileVectors * W) {
      for (int c = left; c < right; c += kTileColumns) subtractTile<kTileVectors>(top, c, first);
    }
    for (; top < bottom; top += W) {
      for (int c = left; c < right; c += kTileColumns) subtractTile<1>(top, c, first);
    }
  }

  // Within the group's own rows, takes row t of column j from those below it.
  BATCHLIN_INLINE void substitute(int first, int t, int j) const {
    const V x = load(at(first, j)), reduced = x - load(at(first, t)) * *at(t, j);
    store(at(first, j), laneNumbers<T>() > static_cast<T>(t - first) ? reduced : x);
  }

  // The first of the largest entries that it has seen, in each lane.
  struct Search {
    Bits<T> best, top = {};

    BATCHLIN_INLINE void see(V x, int64_t row) {
      const Bits<T> size = magnitudeBits<T>(x);
      top = size > best ? static_cast<typename Isa<T>::Lane>(row) + Bits<T>{} : top;
      best = size > best ? size : best;
    }

    int64_t row() const {
      int winner = 0;
      for (int lane = 1; lane < W; ++lane) {
        const bool earlier = best[lane] == best[winner] && top[lane] < top[winner];
        winner = best[lane] > best[winner] || earlier ? lane : winner;
      }
      return top[winner] + winner;
    }
  };

  template <int Vectors>
  BATCHLIN_INLINE void reduceColumn(int64_t top, int first, int j, Search& search) const {
    V x[Vectors];
    BATCHLIN_UNROLL
    for (int v = 0; v < Vectors; ++v) x[v] = load(at(top + v * W, j));
    for (int t = first; t < j; ++t) {
      BATCHLIN_UNROLL
      for (int v = 0; v < Vectors; ++v) x[v] -= load(at(top + v * W, t)) * *at(t, j);
    }
    BATCHLIN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      store(at(top + v * W, j), x[v]);
      search.see(x[v], top + v * W);
    }
  }

  void factorColumn(int first, int j) {
    const int64_t rows = panel_.rows;
    const V lanes = laneNumbers<T>(), own = splat<T>(j - first);
    for (int t = first; t < j; ++t) substitute(first, t, j);
    Search search{lanes >= own ? magnitudeBits<T>(load(at(first, j))) : Bits<T>{} - 1};
    search.top += first;
    int64_t top = first + W;
    for (; top + 3 * W < rows; top += 4 * W) reduceColumn<4>(top, first, j, search);
    for (; top < rows; top += W) reduceColumn<1>(top, first, j, search);

    // The zeros past the last row win only once an infinity has turned them into NaN.
    const int64_t found = search.row(), chosen = found < rows ? found : j;
    panel_.pivots[j] = static_cast<int32_t>(chosen);
    const T pivot = *at(chosen, j);
    if (failed_ == 0 && (pivot == 0 || !std::isfinite(pivot))) failed_ = j + 1;
    for (int c = 0; c < panel_.columns && chosen != j; ++c) std::swap(*at(j, c), *at(chosen, c));

    const V divisor = divisorOf<T>(splat(pivot)), head = load(at(first, j));
    store(at(first, j), lanes > own ? head / divisor : head);
    for (top = first + W; top < rows; top += W) store(at(top, j), load(at(top, j)) / divisor);
  }

  const LuPanel<T> panel_;
  T* const a_;
  const int64_t pitch_;
  int failed_ = 0;
};

template <class T>
int factorPanel(const LuPanel<T>& panel, T* scratch) {
  return PanelLu<T>(panel, scratch).run();
}
