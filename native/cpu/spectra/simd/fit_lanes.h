// Least squares by QR, with a matrix in each lane. Part of body.h.
//
// It solves the members whose matrices surely have full rank and whose scales are ordinary. The
// rest are left to the panel route.
#pragma once

#include "native/cpu/spectra/simd/lanes.h"

// Neither the ratio of two units within this of 1 nor its square leaves the range.
template <class T>
constexpr T kOrdinary = sizeof(T) == 4 ? 0x1p30 : 0x1p250;

template <class T>
class LaneFitter {
 public:
  // The pseudo-inverse is that of the wide one of A and its transpose.
  explicit LaneFitter(const LaneFit<T>& group)
      : group_(group),
        k_(group.k),
        rows_(group.m < group.n ? group.n : group.m),
        r_(group.m < group.n ? group.m : group.n),
        wide_(group.m < group.n || !group.b),
        a_(lanesAt(group.scratch)),
        sides_(a_ + rows_ * r_),
        stack_(sides_ + rows_ * k_),
        units_(stack_ + 2 * r_ * (r_ + k_)),
        qr_{a_, rows_, rows_, r_, units_ + k_} {}

  uint32_t run() {
    load();
    qr_.factor(wide_ ? r_ : r_ + k_);
    requireFullRank();
    if (group_.ridge > 0) {
      solveWithRidge();
    } else {
      for (int c = 0; c < k_; ++c) substitute(a_, rows_, wide_, sides_ + c * rows_);
    }
    if (wide_) qr_.transform(sides_, k_);
    store();
    return lanesBelow(V{}, solved_);
  }

 private:
  using V = Vector<T>;

  // Scales a run of elements, and gives its unit.
  V scale(V* x, int count) {
    const LaneScale<T> scale = normalise<T>(x, count, 1);
    const V size = larger(scale.outer, 1 / scale.outer) + scale.poison;
    solved_ = size < kOrdinary<T> ? solved_ : V{};
    return scale.outer;
  }

  void load() {
    const V *const a = lanesAt(group_.a), *const b = lanesAt(group_.b);
    const int m = group_.m, n = group_.n;
    for (int j = 0; j < r_; ++j) {
      for (int i = 0; i < rows_; ++i) a_[j * rows_ + i] = a[m < n ? j * n + i : i * n + j];
    }
    inverseUnit_ = 1 / scale(a_, rows_ * r_);
    if (!b) setIdentity(sides_, rows_, k_);
    for (int c = 0; c < k_; ++c) {
      for (int i = 0; b && i < rows_; ++i) sides_[c * rows_ + i] = i < m ? b[i * k_ + c] : V{};
      units_[c] = b ? scale(sides_ + c * rows_, m) * inverseUnit_ : inverseUnit_;
    }
  }

  // Solves R x = x or transpose(R) x = x, for the first `order` columns of R.
  static void substitute(const V* r, int pitch, bool transposed, V* x, int order) {
    for (int j = 0; transposed && j < order; ++j) {
      x[j] = (x[j] - dot(r + j * pitch, x, j)) / r[j * pitch + j];
    }
    for (int j = order - 1; !transposed && j >= 0; --j) {
      const V known = x[j] /= r[j * pitch + j];
      for (int i = 0; i < j; ++i) x[i] -= known * r[j * pitch + i];
    }
  }
  void substitute(const V* r, int pitch, bool transposed, V* x) const {
    substitute(r, pitch, transposed, x, r_);
  }

  // The product of the Frobenius norms of R and its inverse is at least its condition number.
  void requireFullRank() {
    V squares = {}, inverseSquares = {};
    for (int j = 0; j < r_; ++j) {
      for (int i = 0; i <= j; ++i) stack_[i] = i == j ? V{} + 1 : V{};
      substitute(a_, rows_, false, stack_, j + 1);
      squares += dot(a_ + j * rows_, a_ + j * rows_, j + 1);
      inverseSquares += dot(stack_, stack_, j + 1);
    }
    const T rcond = static_cast<T>(std::clamp<double>(group_.rcond, kEpsilon<T>, 1));
    solved_ = 4 * rcond * rcond * squares * inverseSquares < 1 ? solved_ : V{};
  }

  // The least squares of [root I; R] against [0; c]. With the ridge on top, it may be the larger.
  void solveWithRidge() {
    const int height = 2 * r_;
    const double most = double{kOrdinary<T>} * kOrdinary<T>;
    const V root = static_cast<T>(std::min(std::sqrt(group_.ridge), most)) * inverseUnit_;
    solved_ = root < kOrdinary<T> ? solved_ : V{};
    for (int j = 0; j < r_ + k_; ++j) {
      V* const column = stack_ + j * height;
      for (int i = 0; i < r_; ++i) {
        column[i] = i == j ? root : V{};
        const bool flipped = wide_ && j < r_;
        const bool isZero = j < r_ && (flipped ? i < j : i > j);
        column[r_ + i] = isZero ? V{} : a_[flipped ? i * rows_ + j : j * rows_ + i];
      }
    }
    LaneReflectors<T>{stack_, height, height, r_, qr_.tau + r_}.factor(r_ + k_);
    for (int c = 0; c < k_; ++c) {
      V* const y = stack_ + (r_ + c) * height;
      substitute(stack_, height, false, y);
      for (int i = 0; i < r_; ++i) sides_[c * rows_ + i] = y[i];
    }
  }

  void store() const {
    V* const x = lanesAt(group_.x);
    const bool flipped = !group_.b && group_.m >= group_.n;
    const int length = wide_ ? rows_ : r_;
    for (int c = 0; c < k_; ++c) {
      for (int i = 0; i < length; ++i) {
        x[flipped ? c * length + i : i * k_ + c] = sides_[c * rows_ + i] * units_[c];
      }
    }
  }

  const LaneFit<T>& group_;
  const int k_, rows_, r_;
  const bool wide_;
  V *const a_, *const sides_, *const stack_, *const units_;
  const LaneReflectors<T> qr_;
  V inverseUnit_ = {}, solved_ = V{} + 1;
};

template <class T>
uint32_t fitLanes(const LaneFit<T>& group) {
  return LaneFitter<T>(group).run();
}
