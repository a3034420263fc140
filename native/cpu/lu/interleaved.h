// Tiny matrices, one in each SIMD lane. Each lane has its own pivots, so rows are exchanged by
// blends. Part of body.h.
#pragma once

template <class T>
class LaneLu {
  using V = Vector<T>;
  static constexpr int W = kLanes<T>;

 public:
  LaneLu(const LuParams& params, T* scratch)
      : p_(params),
        n_(static_cast<int>(params.n)),
        a_(reinterpret_cast<V*>(scratch)),
        x_(a_ + n_ * n_ + W),
        order_(x_ + n_ * n_ + W) {}

  void run(int64_t first, int members) {
    first_ = first, members_ = members;
    read();
    factor();
    for (int lane = 0; p_.info && lane < members; ++lane) {
      p_.info[first + lane] = static_cast<int32_t>(failed_[lane]);
    }
    if (p_.goal == LuGoal::Factor) writeFactor();
    if (p_.goal == LuGoal::Solve) solve();
    if (p_.goal == LuGoal::Invert) invert();
    if (p_.goal == LuGoal::Determinant) multiplyPivots();
  }

 private:
  void read() {
    const int size = n_ * n_;
    const T* const from = static_cast<const T*>(p_.a) + first_ * size;
    for (int at = 0; at < size; at += W) {
      loadTransposed<T>(from + at, size, members_, size - at, 1, reinterpret_cast<T*>(a_ + at), W);
    }
    scale_ = splat<T>(1);
    if (p_.goal != LuGoal::Factor) {
      Bits<T> largest{};
      for (int at = 0; at < size; ++at) largest |= magnitudeBits<T>(a_[at]) >= faintBits();
      scale_ = largest != 0 ? scale_ : splat(kFaintMatrixScale<T>);
    } else if (p_.scales) {
      scale_ = load(static_cast<const T*>(p_.scales) + first_, members_);
    } else {
      return;
    }
    for (int at = 0; at < size; ++at) a_[at] *= scale_;
  }

  static Bits<T> faintBits() { return Bits<T>(splat(kFaintMatrix<T>)); }

  void write(const V* from, void* all) const {
    const int size = n_ * n_;
    T* const to = static_cast<T*>(all) + first_ * size;
    for (int at = 0; at < size; at += W) {
      storeTransposed(reinterpret_cast<const T*>(from + at), W, members_, size - at, to + at, size);
    }
  }

  // Exchanges row j of some columns with the row that each lane has `chosen`.
  template <int Columns>
  BATCHLIN_INLINE static void exchange(V* top, int pitch, int j, int n, V chosen) {
    V old[Columns], pivotRow[Columns], index = splat<T>(j);
    BATCHLIN_UNROLL
    for (int c = 0; c < Columns; ++c) old[c] = pivotRow[c] = top[j * pitch + c];
    for (int i = j + 1; i < n; ++i) {
      index += 1;
      BATCHLIN_UNROLL
      for (int c = 0; c < Columns; ++c) {
        const V own = top[i * pitch + c];
        top[i * pitch + c] = chosen == index ? old[c] : own;
        pivotRow[c] = chosen == index ? own : pivotRow[c];
      }
    }
    BATCHLIN_UNROLL
    for (int c = 0; c < Columns; ++c) top[j * pitch + c] = pivotRow[c];
  }

  void factor() {
    const int n = n_;
    V* const a = a_;
    V failed{}, exchanges{};
    for (int i = 0; i < n; ++i) order_[i] = splat<T>(i);
    for (int j = 0; j < n; ++j) {
      const V step = splat<T>(j);
      V chosen = step, index = step;
      Bits<T> best = magnitudeBits<T>(a[j * n + j]);
      for (int i = j + 1; i < n; ++i) {
        const Bits<T> size = magnitudeBits<T>(a[i * n + j]);
        index += 1;
        chosen = size > best ? index : chosen;
        best = size > best ? size : best;
      }
      if (j + 1 < n) {
        exchanges = chosen == step ? exchanges : exchanges + 1;
        exchange<1>(order_, 1, j, n, chosen);
        int c = 0;
        for (; c + 4 <= n; c += 4) exchange<4>(a + c, n, j, n, chosen);
        for (; c < n; ++c) exchange<1>(a + c, n, j, n, chosen);
      }
      const V* const u = a + j * n;
      // Zero, infinity and NaN alike give NaN.
      const V mark = u[j] / u[j] == 1 ? V{} : step + 1;
      failed = failed == 0 ? mark : failed;
      const V divisor = divisorOf<T>(u[j]);
      int i = j + 1;
      for (; i + 2 <= n; i += 2) eliminate<2>(a + i * n, u, j, n, divisor);
      if (i < n) eliminate<1>(a + i * n, u, j, n, divisor);
    }
    failed_ = failed, exchanges_ = exchanges;
  }

  template <int Rows>
  BATCHLIN_INLINE static void eliminate(V* rows, const V* u, int j, int n, V divisor) {
    V multipliers[Rows];
    BATCHLIN_UNROLL
    for (int r = 0; r < Rows; ++r) multipliers[r] = rows[r * n + j] /= divisor;
    for (int c = j + 1; c < n; ++c) {
      const V term = u[c];
      BATCHLIN_UNROLL
      for (int r = 0; r < Rows; ++r) rows[r * n + c] -= multipliers[r] * term;
    }
  }

  void writeFactor() const {
    write(a_, p_.factor);
    const int n = n_;
    int32_t* to = p_.permutation + first_ * n;
    for (int lane = 0; lane < members_; ++lane) {
      for (int i = 0; i < n; ++i) *to++ = static_cast<int32_t>(order_[i][lane]);
      if (p_.exchanges) p_.exchanges[first_ + lane] = static_cast<int32_t>(exchanges_[lane]);
    }
  }

  V sideScale() const { return failed_ == 0 ? scale_ : splat<T>(NAN); }

  // For adjacent columns of `x`, whose rows are `pitch` apart.
  template <int Columns>
  BATCHLIN_INLINE void substitute(V* x, int pitch) const {
    const int n = n_;
    const auto finishRow = [&](int i, int begin, int end, bool divides) {
      V sums[Columns];
      BATCHLIN_UNROLL
      for (int c = 0; c < Columns; ++c) sums[c] = x[i * pitch + c];
      for (int j = begin; j < end; ++j) {
        BATCHLIN_UNROLL
        for (int c = 0; c < Columns; ++c) sums[c] -= a_[i * n + j] * x[j * pitch + c];
      }
      BATCHLIN_UNROLL
      for (int c = 0; c < Columns; ++c) {
        x[i * pitch + c] = divides ? sums[c] / a_[i * n + i] : sums[c];
      }
    };
    for (int i = 1; i < n; ++i) finishRow(i, 0, i, false);
    for (int i = n - 1; i >= 0; --i) finishRow(i, i + 1, n, true);
  }

  void solve() const {
    const int64_t n = n_, k = p_.k;
    const V scale = sideScale();
    for (int64_t c = 0; c < k; ++c) {
      std::fill_n(x_, members_ < W ? n : 0, V{});
      for (int lane = 0; lane < members_; ++lane) {
        const T* const b = static_cast<const T*>(p_.b) + (first_ + lane) * p_.bStride + c;
        for (int i = 0; i < n; ++i) x_[i][lane] = b[static_cast<int>(order_[i][lane]) * k];
      }
      for (int i = 0; i < n; ++i) x_[i] *= scale;
      substitute<1>(x_, 1);
      for (int lane = 0; lane < members_; ++lane) {
        T* const x = static_cast<T*>(p_.x) + (first_ + lane) * n * k + c;
        for (int i = 0; i < n; ++i) x[i * k] = x_[i][lane];
      }
    }
  }

  void invert() const {
    const int n = n_;
    const V one = sideScale(), zero = one - one;
    for (int i = 0; i < n; ++i) {
      for (int c = 0; c < n; ++c) x_[i * n + c] = order_[i] == static_cast<T>(c) ? one : zero;
    }
    int c = 0;
    for (; c + 4 <= n; c += 4) substitute<4>(x_ + c, n);
    for (; c < n; ++c) substitute<1>(x_ + c, n);
    write(x_, p_.x);
  }

  void multiplyPivots() const {
    for (int lane = 0; lane < members_; ++lane) {
      auto product = Determinant::start<T>(static_cast<int>(exchanges_[lane]), scale_[lane], n_);
      for (int i = 0; i < n_; ++i) product.multiply(a_[i * n_ + i][lane]);
      product.store(p_.determinants, first_ + lane);
    }
  }

  const LuParams& p_;
  const int n_;
  V *const a_, *const x_, *const order_;  // Rows' numbers and counts are held as T.
  V scale_{}, failed_{}, exchanges_{};
  int64_t first_ = 0;
  int members_ = 0;
};

template <class T>
void factorInterleaved(const LuParams& params, int64_t first, int64_t count, T* scratch) {
  LaneLu<T> group(params, scratch);
  for (int64_t done = 0; done < count; done += kLanes<T>) {
    group.run(first + done, static_cast<int>(std::min<int64_t>(kLanes<T>, count - done)));
  }
}
