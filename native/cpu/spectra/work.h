// What the steps of eigh, svd, lstsq and pinv share: threads, arrays, products and scaling.
//
// Every step shares its work among the pool's threads, unless it is itself part of a job. How
// sums are cut follows the sizes alone, so the bits do not depend on which is the case.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "native/core/qr_job.h"
#include "native/cpu/context.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/runtime/tally.h"
#include "native/cpu/spectra/kernels.h"

namespace batchlin::cpu::spectra {

template <class T>
const SpectralKernels<T>& spectralKernels(const Context& context);

constexpr int64_t wholeBlocks(int64_t count) { return ceilDiv(count, kBlock) * kBlock; }

// Roughly, for one matrix on the panel route, with m >= n.
inline double spectrumCycles(double m, double n) { return n * (2000 + m * (20 + n / 2)); }

// Runs body(0) to body(count - 1) on as many threads as `cycles`, their total, deserves.
template <class Body>
void share(Context& context, int64_t count, double cycles, Body body) {
  const int width = count > 1 ? context.pool.widthFor(count, cycles) : 1;
  if (width == 1) {
    for (int64_t item = 0; item < count; ++item) body(item);
    return;
  }
  context.pool.forEach(count, width, [&](int64_t item, int) {
    const FloatMode mode(Subnormals::Keep);
    body(item);
  });
}

// The same for body(first, end), on runs of `run` out of `count`.
template <class Body>
void shareRuns(Context& context, int64_t count, int64_t run, double cyclesEach, Body body) {
  share(context, ceilDiv(count, run), count * cyclesEach,
        [&](int64_t item) { body(item * run, std::min(count, (item + 1) * run)); });
}

// Runs body(solver, member, watch) for each member. Threads take members, each with a Solver of
// its own that is made from `arguments`; or if members are few and large, they share each.
template <class Solver, class Body, class... Arguments>
void forMembers(Context& context, int64_t count, double cyclesEach, const Watch& watch, Body body,
                const Arguments&... arguments) {
  // Threads that share a matrix wait for each other, and so are about half as useful.
  constexpr double kLeastSharedCycles = 1e7, kCyclesPerRun = 1e5;
  const FloatMode mode(Subnormals::Keep);
  const int shared =
      context.pool.widthFor(INT32_MAX, cyclesEach * kCyclesPerRun / kLeastSharedCycles);
  if (count == 1 || 2 * count < shared) {
    Solver solver(context, arguments...);
    for (int64_t at = 0; at < count; ++at) {
      body(solver, at, watch.part(1.0 * at / count, (at + 1.0) / count));
    }
    return;
  }
  const auto run = static_cast<int64_t>(kCyclesPerRun / cyclesEach + 1);
  const int width = context.pool.widthFor(ceilDiv(count, run), count * cyclesEach);
  std::vector<std::optional<Solver>> solvers(width);
  Tally tally(watch, count);
  const Watch onlyAborts = watch.part(0, 0);
  context.pool.forEach(ceilDiv(count, run), width, [&](int64_t item, int slot) {
    const FloatMode own(Subnormals::Keep);
    if (!solvers[slot]) solvers[slot].emplace(context, arguments...);
    const int64_t first = item * run, end = std::min(count, first + run);
    for (int64_t at = first; at < end; ++at) body(*solvers[slot], at, onlyAborts);
    tally.add(end - first);
  });
}

// Any thread may call this.
inline void reportFault(int32_t* fault) { __atomic_store_n(fault, 1, __ATOMIC_RELAXED); }

// Uninitialised rows, each of whole blocks.
template <class T>
class Sheet {
 public:
  Sheet(Context& context, int64_t rows, int64_t columns)
      : rows(rows), pitch(pitchFor(columns)), memory_(context.memory, rows * pitch) {}

  T* operator[](int64_t row) const { return memory_.data() + row * pitch; }
  MatrixBatch<T> from(int64_t top, int64_t left) const { return {(*this)[top] + left, pitch, 1}; }

  const int64_t rows, pitch;

 private:
  // Rows a large power of two apart would fall into the same few sets of the cache.
  static int64_t pitchFor(int64_t columns) {
    return wholeBlocks(columns) + (wholeBlocks(columns) % 128 == 0 ? kBlock : 0);
  }

  Workspace<T> memory_;
};

template <class T>
using In = std::type_identity_t<MatrixBatch<const T>>;

// c = a b, for m × k and k × n. With `subtracts`, c -= a b.
template <class T>
void multiply(Context& context, int64_t m, int64_t n, int64_t k, In<T> a, In<T> b, MatrixBatch<T> c,
              const Watch& watch = {}, bool subtracts = false);

// Copies rows × columns, where either side may be transposed.
template <class T>
void copyMatrix(Context& context, int64_t rows, int64_t columns, In<T> from, MatrixBatch<T> to);

// Multiplies by a power of two, which need not be in range.
template <class T>
class PowerOfTwo {
 public:
  explicit PowerOfTwo(int exponent = 0)
      : exponent(exponent),
        factor_(std::abs(exponent) < -std::numeric_limits<T>::min_exponent
                    ? std::ldexp(T{1}, exponent)
                    : 0) {}

  T operator()(T x) const { return factor_ != 0 ? x * factor_ : std::ldexp(x, exponent); }
  void apply(T* x, int64_t count) const {
    const PowerOfTwo own = *this;
    for (int64_t at = 0; at < count; ++at) x[at] = own(x[at]);
  }
  PowerOfTwo inverse() const { return PowerOfTwo(-exponent); }

  int exponent;

 private:
  T factor_;
};

// The greatest power of two up to a magnitude, or 1 for 0. Nothing for NaN or Inf.
template <class T>
std::optional<PowerOfTwo<T>> unitOf(T largest) {
  if (!std::isfinite(largest)) return std::nullopt;
  return PowerOfTwo<T>(largest > 0 ? std::ilogb(largest) : 0);
}

// The same for the largest of consecutive elements.
template <class T>
std::optional<PowerOfTwo<T>> unitOf(Context& context, const T* x, int64_t count);

template <class T>
void fillNan(T* x, int64_t count) {
  if (x) std::fill_n(x, count, std::numeric_limits<T>::quiet_NaN());
}

template <class T>
void negate(T* x, int64_t count) {
  for (int64_t at = 0; at < count; ++at) x[at] = -x[at];
}

// Makes the first of the entries of largest magnitude positive, and says whether it had to.
template <class T>
bool makeLeadPositive(const SpectralKernels<T>& kernels, T* x, int64_t count) {
  const T most = kernels.largest(x, count);
  const T* const lead = std::find_if(x, x + count - 1, [=](T y) { return std::abs(y) == most; });
  if (*lead >= 0) return false;
  negate(x, count);
  return true;
}

}  // namespace batchlin::cpu::spectra
