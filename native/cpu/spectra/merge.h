// One merge of divide and conquer. Part of divide.cc.
//
// In the bases of its halves, a tridiagonal node is diag(d) + z transpose(z). A bidiagonal one is
// diag(d) with z in the row that joins the halves, whose own d is 0. Where z is negligible, or can
// be made so by a rotation, the vector stands as it is. The rest come from the secular equation.
#pragma once

#include <bit>
#include <numeric>

#include "native/cpu/spectra/divide.h"

namespace batchlin::cpu::spectra {

// Equal values keep the order of their indices.
inline void sortBy(const double* values, int64_t* indices, int64_t count) {
  std::sort(indices, indices + count, [=](int64_t i, int64_t j) {
    return values[i] < values[j] || (values[i] == values[j] && i < j);
  });
}

template <class T>
class Divider<T>::Merge {
 public:
  Merge(Divider& whole, Node node, const Watch& watch)
      : whole_(whole),
        node_(node),
        watch_(watch),
        joint_(node.middle - 1),
        count_(node.size() - whole.bidiagonal_),
        columns_(whole.vectors_ ? node : Node{0, 1, 2}),
        d_(whole.diagonal()),
        z_(whole.numbers_[kZ]),
        halves_(whole.indices_[kHalves]) {}

  bool run() {
    join();
    deflate();
    if (kept_ == 0) return true;
    double *const poles = numbers(kPoles), *const weights = numbers(kWeights);
    for (int64_t i = 0; i < kept_; ++i) {
      poles[i] = d_[indices(kKept)[i]] * inverseUnit_;
      weights[i] = z_[indices(kKept)[i]];
    }
    const Secular equation{kept_,   whole_.bidiagonal_, kRootTolerance,  poles,
                           weights, numbers(kOrigins),  numbers(kShifts)};
    std::atomic<bool> found = true;
    forRoots([&](int64_t first, int64_t end) {
      if (!whole_.kernels_.findRoots(equation, first, end)) found = false;
    });
    if (!found) return false;
    place();
    if (whole_.vectors_ || node_.size() < whole_.size_) mixVectors(equation);
    storeValues(equation);
    return true;
  }

 private:
  // The halves in whose columns a vector is not zero.
  enum { kFirst = 1, kBoth = 3, kSecond = 2 };

  static constexpr double kEpsilon = std::numeric_limits<T>::epsilon();
  static constexpr double kRootTolerance = sizeof(T) == 8 ? 4 * kEpsilon : kEpsilon / 16;
  // The joint's z is at least this, and a singular value that small is 0.
  static constexpr double kLeastJoint = 0x1p-100;
  static constexpr int64_t kRootsAtOnce = 32;

  double* numbers(int row) const { return whole_.numbers_[row] + node_.first; }
  int64_t* indices(int row) const { return whole_.indices_[row] + node_.first; }

  template <class Body>
  void forRoots(Body body) const {
    shareRuns(whole_.context_, kept_, kRootsAtOnce, 20.0 * kept_, [&](int64_t first, int64_t end) {
      body(first, end);
      if (kept_ > kRootsAtOnce) watch_.reach(0);
    });
  }

  // Clears z[from] into z[into], whose sign stays.
  void rotate(int64_t from, int64_t into, bool alsoLeft) {
    const double radius = std::copysign(std::hypot(z_[from], z_[into]), z_[into]);
    if (z_[from] == 0) return;
    const T c = static_cast<T>(z_[into] / radius), s = static_cast<T>(z_[from] / radius);
    const auto turn = [=, columns = columns_](T* x, T* y) {
      for (int64_t at = columns.first; at < columns.end; ++at) {
        const T before = x[at];
        x[at] = c * before - s * y[at];
        y[at] = s * before + c * y[at];
      }
    };
    turn(whole_.right[from], whole_.right[into]);
    if (alsoLeft && whole_.left.rows > 0) turn(whole_.left[from], whole_.left[into]);
    halves_[into] |= halves_[from];
    z_[into] = radius;
    z_[from] = 0;
  }

  // Finds z, in units that make the node's norm about 1.
  void join() {
    const double e = whole_.beside()[joint_];
    const double ofFirst = whole_.bidiagonal_ ? std::exchange(d_[joint_], 0) : std::abs(e);
    double largest = std::max(std::abs(ofFirst), std::abs(e));
    for (int64_t i = 0; i < count_; ++i) largest = std::max(largest, std::abs(d_[node_.first + i]));
    unit_ = std::max(largest, std::numeric_limits<double>::min());
    unit_ = std::bit_cast<double>(std::bit_cast<uint64_t>(unit_) >> 52 << 52);
    inverseUnit_ = 1 / unit_;

    double factors[] = {ofFirst * inverseUnit_, e * inverseUnit_};
    if (!whole_.bidiagonal_) {
      factors[0] = std::sqrt(factors[0]);
      factors[1] = std::copysign(factors[0], e);
    }
    for (int64_t i = node_.first; i < node_.end; ++i) {
      const bool second = i >= node_.middle;
      T& inner = whole_.right[i][whole_.vectors_ ? joint_ + second : !second];
      z_[i] = factors[second] * (whole_.vectors_ ? inner : std::exchange(inner, T{0}));
      halves_[i] = second ? kSecond : kFirst;
    }
    // The joint has the first half's spare vector. With the second's it makes the node's own.
    if (whole_.bidiagonal_) rotate(node_.end - 1, joint_, false);
  }

  // Lists the vectors that the equation keeps, by rising value.
  void deflate() {
    int64_t *const order = indices(kOrder), *const kept = indices(kKept);
    std::iota(order, order + count_, node_.first);
    sortBy(d_, order, count_);
    const bool bidiagonal = whole_.bidiagonal_;
    const double tolerance = kEpsilon * unit_;
    double squares = 0;
    for (int64_t i = node_.first; i < node_.end; ++i) squares += z_[i] * z_[i];
    const double reach = bidiagonal ? 1 : std::sqrt(squares);

    if (bidiagonal) kept[kept_++] = joint_;
    for (int64_t at = 0; at < count_; ++at) {
      const int64_t i = order[at];
      if ((bidiagonal && i == joint_) || std::abs(z_[i]) * reach <= kEpsilon) continue;
      if (bidiagonal && d_[i] <= tolerance) {
        d_[i] *= std::abs(z_[joint_]) / std::hypot(z_[joint_], z_[i]);
        rotate(i, joint_, false);
        continue;
      }
      if (kept_ > bidiagonal) {
        const int64_t before = kept[kept_ - 1];
        const double gap = d_[i] - d_[before], own = z_[before] * z_[before];
        const double both = own + z_[i] * z_[i];
        if (std::abs(gap * z_[before] * z_[i]) <= tolerance * both) {
          d_[before] += gap * (own / both);
          d_[i] -= gap * (own / both);
          rotate(before, i, true);
          --kept_;
        }
      }
      kept[kept_++] = i;
    }
    if (bidiagonal && std::abs(z_[joint_]) < kLeastJoint) z_[joint_] = kLeastJoint;
  }

  // Groups the kept by their halves, so that the products skip the zeros. The new vectors will
  // take the node's first rows, so `order` gets the moves that clear those of the others.
  void place() {
    const int64_t* const kept = indices(kKept);
    int64_t* const placed = indices(kPlaced);
    int64_t count = 0;
    for (const int64_t group : {kFirst, kBoth, kSecond}) {
      if (group == kBoth) firstOnly_ = count;
      if (group == kSecond) inFirst_ = count;
      for (int64_t i = 0; i < kept_; ++i) {
        if (halves_[kept[i]] == group) placed[count++] = i;
      }
    }
    for (int64_t i = 0; i < kept_; ++i) halves_[kept[i]] = 0;
    for (int64_t from = node_.first, to = from + kept_; from < node_.first + kept_; ++from) {
      if (halves_[from] == 0) continue;
      while (halves_[to] != 0) ++to;
      indices(kOrder)[2 * moves_] = from;
      indices(kOrder)[2 * moves_++ + 1] = to;
      d_[to++] = d_[from];
    }
  }

  void mixVectors(const Secular& equation) {
    double *const mended = z_ + node_.first, *const numerators = numbers(kNumerators);
    const int64_t* const placed = indices(kPlaced);
    forRoots([&](int64_t first, int64_t end) {
      whole_.kernels_.mendWeights(equation, first, end, mended);
    });
    for (int64_t at = 0; at < kept_; ++at) {
      numbers(kGrouped)[at] = equation.poles[placed[at]];
      numerators[at] = mended[placed[at]];
    }
    mix(whole_.right, equation, -1);
    if (whole_.left.rows == 0) return;
    for (int64_t at = 0; at < kept_; ++at) numerators[at] *= numbers(kGrouped)[at];
    mix(whole_.left, equation, std::find(placed, placed + kept_, 0) - placed);
  }

  // Replaces the kept rows of `basis` by their combinations, in the order of the roots.
  void mix(const Sheet<T>& basis, const Secular& equation, int64_t minusOne) {
    Context& context = whole_.context_;
    const int64_t top = node_.first, left = columns_.first, width = columns_.size();
    const MatrixBatch<T> gathered = whole_.gathered_.from(top, 0),
                         mixing = whole_.mixing_.from(top, 0);
    const SecularVectors<T> vectors{numbers(kGrouped), numbers(kNumerators), minusOne, mixing.at,
                                    mixing.row};
    forRoots([&](int64_t first, int64_t end) {
      whole_.kernels_.formVectors(equation, first, end, vectors);
      for (int64_t at = first; at < end; ++at) {
        std::copy_n(basis[indices(kKept)[indices(kPlaced)[at]]] + left, width,
                    gathered.from(0, at).at);
      }
    });
    shareRuns(context, moves_, kRootsAtOnce, width, [&](int64_t first, int64_t end) {
      for (const int64_t* move = indices(kOrder) + 2 * first; first++ < end; move += 2) {
        std::copy_n(basis[move[0]] + left, width, basis[move[1]] + left);
      }
    });
    const int64_t split = columns_.middle - left;
    multiply(context, kept_, split, inFirst_, mixing.transposed(), gathered, basis.from(top, left),
             watch_);
    multiply(context, kept_, width - split, kept_ - firstOnly_,
             mixing.from(0, firstOnly_).transposed(), gathered.from(0, firstOnly_, split),
             basis.from(top, columns_.middle), watch_);
  }

  void storeValues(const Secular& equation) const {
    for (int64_t j = 0; j < kept_; ++j) {
      const double origin = equation.origins[j], shift = equation.shifts[j];
      double value = whole_.bidiagonal_ ? std::sqrt(origin * origin + shift) : origin + shift;
      if (whole_.bidiagonal_ && value < 2 * kLeastJoint) value = 0;
      d_[node_.first + j] = value * unit_;
    }
  }

  Divider& whole_;
  const Node node_;
  const Watch& watch_;
  const int64_t joint_, count_;  // The last row of the first half; the number of values.
  const Node columns_;
  double *const d_, *const z_;
  int64_t* const halves_;
  double unit_ = 1, inverseUnit_ = 1;
  int64_t kept_ = 0, firstOnly_ = 0, inFirst_ = 0, moves_ = 0;
};

}  // namespace batchlin::cpu::spectra
