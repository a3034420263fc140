// The steps, as in lu_steps.h, between the solves that estimate a condition number.
//
// The condition is the 1-norm of W inverse(A) W, where the diagonal W holds the root of A's norm,
// and for a positive definite A also the roots of its diagonal. Split like this, neither a solve's
// right-hand side nor its solution comes near the ends of the type's range.
#pragma once

#include <cmath>

#include "native/core/condition.h"
#include "native/core/shared.h"

namespace batchlin {

// What every step has: the call, and its workspace.
struct ConditionState {
  ConditionParams p;
  void* balance;   // [batch][n], if definite: what gives A a unit diagonal, from both sides.
  void* weights;   // [batch][n]: first the mean magnitude of each column, and then W.
  void* probes;    // [batch][n][columns]
  void* estimate;  // [batch]: the largest norm so far.
  int64_t columns;
};

struct LargerOrNaN {
  template <class T>
  BATCHLIN_SHARED T operator()(T x, T y) const {
    return x > y || x != x ? x : y;
  }
};

struct FindBalance : ConditionState {
  int64_t items() const { return p.batch; }
  int64_t span() const { return p.n; }
  int64_t work() const { return p.n * columns; }

  template <class T, class Team>
  BATCHLIN_SHARED void run(int64_t member, const Team& team) const {
    for (int64_t i = team.lane; i < p.n; i += team.size) {
      const int64_t at = (member * p.n + i) * p.n + i;
      // Only jitter can make the factor's the larger, as it does for a row of zeros.
      const T root =
          std::fmax(std::sqrt(static_cast<const T*>(p.a)[at]), static_cast<const T*>(p.factor)[at]);
      static_cast<T*>(balance)[member * p.n + i] = 1 / root;
    }
  }
};

struct MeasureColumns : ConditionState {
  static constexpr int64_t kStrip = 32;

  BATCHLIN_SHARED int64_t strips() const { return (p.n + kStrip - 1) / kStrip; }
  int64_t items() const { return p.batch * strips(); }
  int64_t span() const { return p.n < kStrip ? p.n : kStrip; }
  int64_t work() const { return p.n * span(); }

  template <class T, class Team>
  BATCHLIN_SHARED void run(int64_t item, const Team& team) const {
    const int64_t n = p.n, member = item / strips(), left = item % strips() * kStrip;
    const int64_t right = left + kStrip < n ? left + kStrip : n;
    const T* const a = static_cast<const T*>(p.a) + member * n * n;
    const T* const unit = p.definite ? static_cast<const T*>(balance) + member * n : nullptr;
    // A mean cannot overflow.
    const T share = (p.scales ? static_cast<const T*>(p.scales)[member] : 1) / static_cast<T>(n);
    const auto size = [&](int64_t i, int64_t j) -> T {
      if (!unit) return std::fabs(a[i * n + j]);
      const T element = (i < j) == p.upper ? a[i * n + j] : a[j * n + i];
      return i == j ? 1 : std::fabs(element) * unit[i] * unit[j];
    };
    constexpr int kRun = Team::kRun;
    for (int64_t first = left + team.lane * kRun; first < right; first += team.size * kRun) {
      const int count = right - first < kRun ? static_cast<int>(right - first) : kRun;
      T means[kRun] = {};
      for (int64_t i = 0; i < n; ++i) {
        for (int c = 0; c < kRun && c < count; ++c) means[c] += size(i, first + c) * share;
      }
      T* const to = static_cast<T*>(weights) + member * n + first;
      for (int c = 0; c < kRun && c < count; ++c) to[c] = means[c];
    }
  }
};

// Hager's ascent, from several vectors at once; or with n columns, the exact norm. A solve comes
// after each stage but the last, and that after Signs is by the transpose.
struct MoveProbes : ConditionState {
  enum class Stage { Start, Signs, Climb, Judge };
  Stage stage;

  int64_t items() const { return p.batch; }
  int64_t span() const { return p.n; }
  int64_t work() const { return p.n * columns; }

  template <class T, class Team>
  BATCHLIN_SHARED void run(int64_t member, const Team& team) const {
    // The norm of an empty matrix is taken to be that of an identity.
    if (p.n == 0) return static_cast<void>(p.rcond[member] = 1);
    T* const w = static_cast<T*>(weights) + member * p.n;
    T* const x = static_cast<T*>(probes) + member * p.n * columns;
    T* const largest = static_cast<T*>(estimate) + member;
    if (stage == Stage::Start) {
      if (team.lane == 0) *largest = 0;
      return start(member, w, x, team);
    }
    if (stage == Stage::Climb) return climb(w, x, team);
    const T norm = measure(w, x, team);
    if (team.lane != 0) return;
    *largest = LargerOrNaN{}(*largest, norm);
    if (stage == Stage::Judge) judge(member, *largest, std::isfinite(w[0]));
  }

 private:
  // Each has a norm of 1: a constant, LAPACK's growing alternation, and signs with no pattern.
  template <class T>
  BATCHLIN_SHARED T firstProbe(int64_t i, int64_t column) const {
    if (columns == p.n) return i == column;
    const T share = 1 / static_cast<T>(p.n);
    if (column == 0) return share;
    if (column == 1) return (i % 2 ? -share : share) * (1 + static_cast<T>(i) / (p.n - 1)) * 2 / 3;
    const uint32_t mixed = static_cast<uint32_t>(i) * 0x9e3779b1u;
    return (mixed ^ mixed >> 15) * 0x85ebca6bu >> 31 ? -share : share;
  }

  template <class T, class Team>
  BATCHLIN_SHARED void start(int64_t member, T* w, T* x, const Team& team) const {
    T mean = 0;
    for (int64_t i = team.lane; i < p.n; i += team.size) mean = LargerOrNaN{}(mean, w[i]);
    const T root = std::sqrt(team.all(mean, LargerOrNaN{})) * std::sqrt(static_cast<T>(p.n));
    for (int64_t i = team.lane; i < p.n; i += team.size) {
      w[i] = p.definite ? root / static_cast<const T*>(balance)[member * p.n + i] : root;
      for (int64_t c = 0; c < columns; ++c) x[i * columns + c] = w[i] * firstProbe<T>(i, c);
    }
  }

  // Gives the largest norm of a solution, and leaves its signs in its place.
  template <class T, class Team>
  BATCHLIN_SHARED T measure(const T* w, T* x, const Team& team) const {
    T largest = 0;
    for (int64_t c = 0; c < columns; ++c) {
      T sum = 0;
      for (int64_t i = team.lane; i < p.n; i += team.size) {
        T& element = x[i * columns + c];
        sum += w[i] * std::fabs(element);
        if (stage == Stage::Signs) element = element < 0 ? -w[i] : w[i];
      }
      largest = LargerOrNaN{}(largest, team.all(sum, [](T y, T z) { return y + z; }));
    }
    return largest;
  }

  // Each probe becomes the unit vector along which the norm rises fastest.
  template <class T, class Team>
  BATCHLIN_SHARED void climb(const T* w, T* x, const Team& team) const {
    for (int64_t c = 0; c < columns; ++c) {
      T own = 0;
      int64_t at = 0;
      for (int64_t i = team.lane; i < p.n; i += team.size) {
        const T slope = w[i] * std::fabs(x[i * columns + c]);
        if (slope > own) own = slope, at = i;
      }
      const bool steepest = own == team.all(own, LargerOrNaN{});
      at = team.all(steepest ? at : p.n, [](int64_t y, int64_t z) { return y < z ? y : z; });
      for (int64_t i = team.lane; i < p.n; i += team.size) x[i * columns + c] = i == at ? w[i] : 0;
    }
  }

  template <class T>
  BATCHLIN_SHARED void judge(int64_t member, T condition, bool finite) const {
    const bool factored = p.info[member] == 0;
    // Rounding may leave the estimate just under its least possible value.
    const double reciprocal = condition > 1 ? 1 / static_cast<double>(condition) : 1;
    const double rcond = !finite ? NAN : factored && std::isfinite(condition) ? reciprocal : 0;
    if (p.rcond) p.rcond[member] = rcond;
    if (!factored || rcond >= p.check.least) return;
    p.info[member] = static_cast<int32_t>(p.n + 1);
    static_cast<T*>(p.factor)[member * p.n * p.n] = NAN;
  }
};

}  // namespace batchlin
