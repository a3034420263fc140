// Cholesky with diagonal pivoting for tiny n: a matrix to each lane of a vector.
//
// Lanes have pivots of their own, so the pivot's row is gathered by selecting among all the rows.
#include <cmath>

#include "native/cpu/pivoted/pivoted.h"
#include "native/cpu/runtime/tally.h"
#include "native/cpu/runtime/widest.h"

namespace batchlin::cpu {
namespace {

constexpr int kLargest = 16;
constexpr int64_t kMembersPerTask = 512;
// Compilers make good selections of vectors up to this size, from code that names no target.
constexpr int kMostBytes = 32;

template <class T, int Bytes>
class Group {
  using Vector = typename Lanes<T, Bytes>::Vector;

 public:
  static constexpr int kCount = Lanes<T, Bytes>::kCount;

  explicit Group(const PivotedParams& p) : p_(p), n_(p.n) {}

  void factor(int64_t first, int count) {
    load(first, count);
    start();
    int k = 0;
    while (k < p_.steps() && choosePivots(k)) formColumn(k++);
    for (int lane = 0; lane < count; ++lane) store(first + lane, lane, k);
  }

 private:
  // Spare lanes repeat the last matrix.
  void load(int64_t first, int count) {
    const int size = n_ * n_;
    for (int lane = 0; lane < kCount; ++lane) {
      const T* const a = static_cast<const T*>(p_.a) + (first + std::min(lane, count - 1)) * size;
      for (int at = 0; at < size; ++at) a_[at][lane] = a[at];
    }
    flaw_ = Vector{};
    if (!p_.checkFinite) return;
    for (int at = 0; at < size; ++at) flaw_ += a_[at] * 0;
  }

  void start() {
    Vector largest = {};
    for (int i = 0; i < n_; ++i) {
      const Vector diagonal = a_[i * n_ + i];
      flaw_ += diagonal * 0;
      remaining_[i] = diagonal > 0 ? diagonal : Vector{};
      largest = diagonal > largest ? diagonal : largest;
    }
    const Vector one = Vector{} + 1;
    lift_ = largest < 1 / kPivotedLift<T> ? one * kPivotedLift<T> : one;
    const Vector gain = lift_ * lift_;
    floor_ = largest * gain * static_cast<T>(p_.tolerance);
    rank_ = Vector{};
    for (int i = 0; i < n_; ++i) {
      for (int j = 0; j <= i; ++j) a_[i * n_ + j] = a_[j * n_ + i] = a_[p_.placeOf(i, j)] * gain;
      remaining_[i] *= gain;
    }
  }

  // A lane that has stopped gets the pivot -1. Says whether any goes on.
  bool choosePivots(int k) {
    Vector best = floor_, pivot = Vector{} - 1;
    for (int i = 0; i < n_; ++i) {
      const auto better = remaining_[i] > best;
      best = better ? remaining_[i] : best;
      pivot = better ? Vector{} + T(i) : pivot;
    }
    pivots_[k] = pivot;
    rank_ = pivot >= 0 ? rank_ + 1 : rank_;
    bool any = false;
    for (int lane = 0; lane < kCount; ++lane) {
      any |= pivot[lane] >= 0;
      root_[lane] = std::sqrt(best[lane]);
    }
    return any;
  }

  void formColumn(int k) {
    const Vector pivot = pivots_[k], inverse = 1 / root_, zero = {};
    Vector pivotRow[kLargest];
    for (int j = 0; j < k; ++j) {
      Vector x = zero;
      for (int i = 0; i < n_; ++i) x = pivot == T(i) ? factor_[j][i] : x;
      pivotRow[j] = x;
    }
    for (int i = 0; i < n_; ++i) {
      Vector x = zero, sum = zero;
      for (int j = 0; j < n_; ++j) x = pivot == T(j) ? a_[i * n_ + j] : x;
      for (int j = 0; j < k; ++j) sum += factor_[j][i] * pivotRow[j];
      const auto isPivot = pivot == T(i), open = (pivot >= 0) & (remaining_[i] != kPicked<T>);
      x = isPivot ? root_ : open ? (x - sum) * inverse : zero;
      const Vector left = remaining_[i] - x * x;
      flaw_ += open & ~isPivot ? left * 0 : zero;
      factor_[k][i] = x;
      remaining_[i] = isPivot ? zero + kPicked<T> : left;
    }
  }

  void store(int64_t member, int lane, int formed) const {
    if (flaw_[lane] != 0) return markNotFinite<T>(p_, member);
    T* factor = static_cast<T*>(p_.factor) + member * n_ * p_.columns;
    const T drop = lift_[lane] == 1 ? 1 : 1 / kPivotedLift<T>;
    for (int i = 0; i < n_; ++i, factor += p_.columns) {
      for (int j = 0; j < formed; ++j) factor[j] = factor_[j][i][lane] * drop;
      if (formed < p_.columns) std::fill(factor + formed, factor + p_.columns, T{0});
    }
    int32_t* const permutation = p_.permutation + member * n_;
    int placed = p_.rank[member] = rank_[lane];
    for (int k = 0; k < placed; ++k) permutation[k] = pivots_[k][lane];
    for (int i = 0; placed < n_; ++i) {
      if (remaining_[i][lane] != kPicked<T>) permutation[placed++] = i;
    }
  }

  const PivotedParams& p_;
  const int n_;
  Vector a_[kLargest * kLargest], factor_[kLargest][kLargest];  // The factor is by columns.
  Vector remaining_[kLargest], pivots_[kLargest];
  Vector lift_, floor_, root_, rank_;
  Vector flaw_;  // NaN once a lane has met a number that is not finite, and 0 before.
};

template <class T>
struct Kernel {
  template <int Bytes>
  static void run(const PivotedParams& p, int64_t first, int64_t end) {
    Group<T, Bytes> group(p);
    for (; first < end; first += group.kCount) {
      group.factor(first, std::min<int64_t>(group.kCount, end - first));
    }
  }
};

}  // namespace

void pivotedInterleaved(Context& context, const PivotedParams& p) {
  if (p.n > kLargest) throw Error(ErrorCode::Option, "the plan does not fit: n is too large");
  const int64_t tasks = ceilDiv(p.batch, kMembersPerTask);
  const double cycles = 6.0 * p.batch * p.n * (p.n + p.columns);
  Tally tally(p.watch, tasks);
  context.pool.forEach(tasks, context.pool.widthFor(tasks, cycles), [&](int64_t task, int) {
    const int64_t first = task * kMembersPerTask, end = std::min(first + kMembersPerTask, p.batch);
    if (p.dtype == Dtype::Float32) {
      runWidest<Kernel<float>, kMostBytes>(context, p, first, end);
    } else {
      runWidest<Kernel<double>, kMostBytes>(context, p, first, end);
    }
    tally.add(1);
  });
}

}  // namespace batchlin::cpu
