// Cholesky with diagonal pivoting for any n. A step forms one column, from a dot product of the
// pivot's row with each row that is still open. The factor itself is all the storage.
//
// Threads share the matrices, or else the rows of each step. The bits are the same either way.
#include <atomic>
#include <cmath>

#include "native/cpu/pivoted/pivoted.h"
#include "native/cpu/runtime/tally.h"
#include "native/cpu/runtime/widest.h"

namespace batchlin::cpu {
namespace {

// Rows whose dot products run side by side, to hide the latency of their sums.
constexpr int kRowsAtOnce = 4;
constexpr int kRowsPerTask = 64;
constexpr double kCyclesPerRow = 20, kBytesPerCycle = 16;
constexpr double kCyclesPerTask = 1e5;

template <class T>
struct Step {
  const PivotedParams& p;
  const T* a;
  T* factor;
  const T* pivotRow;  // Times `gain`, as are the remaining diagonal elements.
  int k, pivot;
  T gain, inverse, drop;
};

template <class T>
struct ColumnKernel {
  template <int Bytes>
  static void dots(const Step<T>& s, T* const (&rows)[kRowsAtOnce], T (&sums)[kRowsAtOnce]) {
    using L = Lanes<T, Bytes>;
    using Quarter = Lanes<T, 16>;
    typename L::Vector wide[kRowsAtOnce] = {};
    int j = 0;
    for (; j + L::kCount <= s.k; j += L::kCount) {
#pragma GCC unroll 4
      for (int r = 0; r < kRowsAtOnce; ++r) wide[r] += L::at(rows[r] + j) * L::at(s.pivotRow + j);
    }
#pragma GCC unroll 4
    for (int r = 0; r < kRowsAtOnce; ++r) {
      typename Quarter::Vector parts[Bytes / 16], sum = {};
      __builtin_memcpy(parts, &wide[r], Bytes);
      for (const auto& part : parts) sum += part;
      int at = j;
      for (; at + Quarter::kCount <= s.k; at += Quarter::kCount) {
        sum += Quarter::at(rows[r] + at) * Quarter::at(s.pivotRow + at);
      }
      sums[r] = 0;
      for (; at < s.k; ++at) sums[r] += rows[r][at] * s.pivotRow[at];
      for (int lane = 0; lane < Quarter::kCount; ++lane) sums[r] += sum[lane];
    }
  }

  template <int Bytes>
  static void run(const Step<T>& s, const int32_t* open, T* remaining, int count) {
    for (int first = 0; first < count; first += kRowsAtOnce) {
      T *rows[kRowsAtOnce], entries[kRowsAtOnce], sums[kRowsAtOnce];
      for (int r = 0; r < kRowsAtOnce; ++r) {
        const int64_t i = open[std::min(first + r, count - 1)];
        rows[r] = s.factor + i * s.p.columns;
        entries[r] = s.a[s.p.template placeOf<int64_t>(i, s.pivot)];
      }
      dots<Bytes>(s, rows, sums);
      for (int r = 0; r < std::min(kRowsAtOnce, count - first); ++r) {
        const T x = (entries[r] * s.gain - sums[r]) * s.inverse;
        rows[r][s.k] = x * s.drop;
        remaining[first + r] -= x * x;
      }
    }
  }
};

template <class T>
struct FiniteKernel {
  template <int Bytes>
  static void run(const T* values, int64_t count, bool& finite) {
    using L = Lanes<T, Bytes>;
    typename L::Vector flaws[4] = {};
    T flaw = 0;
    int64_t at = 0;
    for (; at + 4 * L::kCount <= count; at += 4 * L::kCount) {
      for (int i = 0; i < 4; ++i) flaws[i] += L::at(values + at + i * L::kCount) * 0;
    }
    for (; at < count; ++at) flaw += values[at] * 0;
    flaws[0] += flaws[1] + flaws[2] + flaws[3];
    for (int lane = 0; lane < L::kCount; ++lane) flaw += flaws[0][lane];
    finite = flaw == 0;
  }
};

// The permutation holds the pivots so far, and then the open rows, rising. `remaining` follows it.
template <class T>
class Member {
 public:
  Member(Context& context, const PivotedParams& p, int64_t index, bool threaded, T* scratch)
      : context_(context),
        p_(p),
        n_(p.n),
        index_(index),
        threaded_(threaded),
        a_(static_cast<const T*>(p.a) + index * p.n * p.n),
        factor_(static_cast<T*>(p.factor) + index * p.n * p.columns),
        order_(p.permutation + index * p.n),
        remaining_(scratch),
        pivotRow_(scratch + p.n) {}

  void factor(Tally& tally) {
    int k = 0;
    bool finite = start();
    for (; finite && k < p_.steps(); ++k) {
      const int best = std::max_element(remaining_ + k, remaining_ + n_) - remaining_;
      if (remaining_[best] <= floor_) break;
      std::rotate(remaining_ + k, remaining_ + best, remaining_ + best + 1);
      std::rotate(order_ + k, order_ + best, order_ + best + 1);
      formColumn(k);
      finite = isFinite(remaining_ + k, n_ - k);
      tally.add(1);
    }
    p_.rank[index_] = k;
    if (!finite) markNotFinite<T>(p_, index_);
    tally.add(p_.steps() + 1 - k);
  }

 private:
  bool isFinite(const T* values, int64_t count) const {
    bool finite;
    runWidest<FiniteKernel<T>>(context_, values, count, finite);
    return finite;
  }

  // Calls body(first, count) for runs of the rows from `begin` on.
  template <class Body>
  void forRows(int begin, double rowBytes, Body body) const {
    const int64_t tasks = ceilDiv(n_ - begin, kRowsPerTask);
    const double cycles = (n_ - begin) * (kCyclesPerRow + rowBytes / kBytesPerCycle);
    const int width = threaded_ ? context_.pool.widthFor(tasks, cycles) : 1;
    if (width <= 1) return body(begin, n_ - begin);
    context_.pool.forEach(tasks, width, [&](int64_t task, int) {
      const int first = begin + task * kRowsPerTask;
      body(first, std::min(kRowsPerTask, n_ - first));
    });
  }

  // Says whether the matrix is finite.
  bool start() {
    std::atomic<bool> finite = true;
    forRows(0, (p_.columns + p_.checkFinite * p_.n) * sizeof(T), [&](int64_t first, int count) {
      std::fill_n(factor_ + first * p_.columns, count * p_.columns, T{0});
      if (p_.checkFinite && !isFinite(a_ + first * n_, count * p_.n)) finite = false;
    });
    T largest = 0;
    for (int i = 0; i < n_; ++i) largest = std::max(largest, remaining_[i] = a_[i * (p_.n + 1)]);
    if (!finite || !isFinite(remaining_, n_)) return false;
    lift_ = largest < 1 / kPivotedLift<T> ? kPivotedLift<T> : 1;
    for (int i = 0; i < n_; ++i) remaining_[i] = std::max(remaining_[i], T{0}) * (lift_ * lift_);
    floor_ = largest * (lift_ * lift_) * static_cast<T>(p_.tolerance);
    std::iota(order_, order_ + n_, 0);
    return true;
  }

  void formColumn(int k) {
    const T root = std::sqrt(remaining_[k]), gain = lift_ * lift_;
    T* const own = factor_ + order_[k] * p_.columns;
    for (int j = 0; j < k; ++j) pivotRow_[j] = own[j] * gain;
    own[k] = root / lift_;
    const Step<T> step{p_, a_, factor_, pivotRow_, k, order_[k], gain, 1 / root, 1 / lift_};
    forRows(k + 1, k * sizeof(T), [&](int first, int count) {
      runWidest<ColumnKernel<T>>(context_, step, order_ + first, remaining_ + first, count);
    });
  }

  Context& context_;
  const PivotedParams& p_;
  const int n_;
  const int64_t index_;
  const bool threaded_;
  const T* const a_;
  T* const factor_;
  int32_t* const order_;
  T *const remaining_, *const pivotRow_;
  T lift_ = 1, floor_ = 0;
};

template <class T>
void factorAll(Context& context, const PivotedParams& p) {
  const double steps = p.steps(), rowBytes = (p.n + p.columns + steps * steps / 4) * sizeof(T);
  const double cycles = p.n * (steps * kCyclesPerRow + rowBytes / kBytesPerCycle);
  const int64_t perTask = std::max(kCyclesPerTask / cycles, 1.0), tasks = ceilDiv(p.batch, perTask);
  const int byMembers = context.pool.widthFor(tasks, p.batch * cycles);
  const int byRows = context.pool.widthFor(ceilDiv(p.n, kRowsPerTask), cycles / (steps + 1));
  const bool threaded = byRows > byMembers;
  const int64_t each = ceilDiv(p.n + p.steps(), kMostLanes) * kMostLanes;
  const Workspace<T> scratch(context.memory, byMembers * each);
  Tally tally(p.watch, p.batch * (steps + 1));
  const auto factorRun = [&](int64_t task, int slot) {
    for (int64_t at = task * perTask; at < std::min((task + 1) * perTask, p.batch); ++at) {
      Member<T>(context, p, at, threaded, scratch.data() + slot * each).factor(tally);
    }
  };
  if (!threaded) return context.pool.forEach(tasks, byMembers, factorRun);
  for (int64_t task = 0; task < tasks; ++task) factorRun(task, 0);
}

}  // namespace

void choleskyPivoted(Context& context, const PivotedParams& p) {
  if (p.route == PivotedRoute::Interleaved) return pivotedInterleaved(context, p);
  if (p.route != PivotedRoute::Panel) {
    throw Error(ErrorCode::Option,
                "route: expected 'interleaved' or 'panel' on the CPU, got a GPU route");
  }
  p.dtype == Dtype::Float32 ? factorAll<float>(context, p) : factorAll<double>(context, p);
}

}  // namespace batchlin::cpu
