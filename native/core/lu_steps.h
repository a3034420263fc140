// The light steps around a factorisation, written once for every back end.
//
// A step has items() and run<T>(item, team). An item reads about work() elements, and can keep
// span() threads busy. A team is one thread of a CPU, or some of a GPU, which all make the call. It
// has:
//   lane, size      this thread's place, and their number: a power of two
//   kRun            the adjacent elements that one thread does best to read
//   all(value, op)  the fold of every thread's value, for each of them
//   sync()          after which each sees what the others have written
//   raise(flag)     sets a word that other teams may be setting too
#pragma once

#include "native/core/determinant.h"
#include "native/core/solve.h"

namespace batchlin {

// `scales` for LuParams. Nearly every matrix is settled by its first elements.
struct FindScales {
  const void* a;
  void* scales;
  int64_t batch, n;

  int64_t items() const { return batch; }
  int64_t span() const { return n; }
  int64_t work() const { return n; }

  template <class T, class Team>
  BATCHLIN_SHARED void run(int64_t member, const Team& team) const {
    constexpr int kAtOnce = 4;
    const T* const matrix = static_cast<const T*>(a) + member * n * n;
    int solid = 0;
    for (int64_t first = 0; first < n * n && !solid; first += kAtOnce * team.size) {
      for (int i = 0; i < kAtOnce; ++i) {
        const int64_t at = first + i * team.size + team.lane;
        solid |= at < n * n && !(std::fabs(matrix[at]) < kFaintMatrix<T>);
      }
      solid = team.all(solid, [](int x, int y) { return x | y; });
    }
    if (team.lane == 0) static_cast<T*>(scales)[member] = solid ? 1 : kFaintMatrixScale<T>;
  }
};

// Raises `fault` for anything but a permutation, whose `inverse` then holds anything. With no
// `fault`, each is known to be one.
struct InvertPermutations {
  const int32_t* permutation;
  int32_t *inverse, *fault;
  int64_t batch, n;

  int64_t items() const { return batch; }
  int64_t span() const { return n; }
  int64_t work() const { return n; }

  template <class T, class Team>
  BATCHLIN_SHARED void run(int64_t member, const Team& team) const {
    const int32_t* const from = permutation + member * n;
    int32_t* const to = inverse + member * n;
    for (int64_t i = team.lane; i < n; i += team.size) {
      if (from[i] >= 0 && from[i] < n) to[from[i]] = static_cast<int32_t>(i);
    }
    if (!fault) return;
    team.sync();
    for (int64_t i = team.lane; i < n; i += team.size) {
      if (from[i] < 0 || from[i] >= n || to[from[i]] != i) team.raise(fault);
    }
  }
};

// Row i of x becomes row order[i] of b, or of the identity if there is no b. The two are disjoint.
// `order`, `scales` and `info` go with the matrices of `t`, and each may be null. A row is
// NaN if its matrix has failed or its number is out of range.
struct GatherRows {
  SolveParams p;
  const int32_t* order;
  const void* scales;
  const int32_t* info;

  static constexpr int64_t kElementsPerItem = 4096;

  BATCHLIN_SHARED int64_t bandRows() const {
    return p.n * p.k <= kElementsPerItem ? p.n : (kElementsPerItem + p.k - 1) / p.k;
  }
  BATCHLIN_SHARED int64_t bands() const { return (p.n + bandRows() - 1) / bandRows(); }
  int64_t items() const { return p.batch * bands(); }
  int64_t span() const { return bandRows() * p.k; }
  int64_t work() const { return span(); }

  template <class T, class Team>
  BATCHLIN_SHARED void run(int64_t item, const Team& team) const {
    const int64_t n = p.n, k = p.k, rows = bandRows();
    const int64_t member = rows == n ? item : item / bands();
    const int64_t top = rows == n ? 0 : item % bands() * rows,
                  end = top + rows < n ? top + rows : n;
    const int64_t matrix = offsetOf(p.t, member) / (n * n), side = offsetOf(p.b, member);
    const T scale = info && info[matrix] != 0 ? T(NAN)
                    : scales                  ? static_cast<const T*>(scales)[matrix]
                                              : 1;
    const T* const b = static_cast<const T*>(p.b.data);
    int across = 1;
    while (across < team.size && across < k) across *= 2;
    for (int64_t row = top + team.lane / across; row < end; row += team.size / across) {
      const int64_t given = order ? order[matrix * n + row] : row;
      const bool exists = given >= 0 && given < n;
      const int64_t source = exists ? given : 0;
      const T factor = exists ? scale : T(NAN);
      T* const to = static_cast<T*>(p.x) + (member * n + row) * k;
      for (int64_t c = team.lane % across; c < k; c += across) {
        to[c] = factor * (b ? b[side + source * k + c] : T(c == source));
      }
    }
  }

 private:
  BATCHLIN_SHARED int64_t offsetOf(const Broadcast& operand, int64_t member) const {
    int64_t offset = 0;
    for (int axis = p.batchRank - 1; axis > 0; member /= p.batchSizes[axis--]) {
      offset += member % p.batchSizes[axis] * operand.batchStrides[axis];
    }
    return offset + member * operand.batchStrides[0];
  }
};

// Column j of `to` becomes column order[j] of `from`, times its matrix's scale, or NaN if that
// matrix has failed.
struct GatherColumns {
  const void* from;
  void* to;
  const int32_t* order;
  const void* scales;
  const int32_t* info;
  int64_t batch, n;

  static constexpr int kRows = 8;

  BATCHLIN_SHARED int64_t bands() const { return (n + kRows - 1) / kRows; }
  int64_t items() const { return batch * bands(); }
  int64_t span() const { return work(); }
  int64_t work() const { return kRows * n; }

  template <class T, class Team>
  BATCHLIN_SHARED void run(int64_t item, const Team& team) const {
    const int64_t member = item / bands(), top = item % bands() * kRows,
                  first = (member * n + top) * n;
    const T scale = info[member] == 0 ? static_cast<const T*>(scales)[member] : T(NAN);
    for (int64_t c = team.lane; c < n; c += team.size) {
      const T* const source = static_cast<const T*>(from) + first + order[member * n + c];
      T column[kRows];
      for (int r = 0; r < kRows; ++r) column[r] = top + r < n ? source[r * n] : 0;
      for (int r = 0; r < kRows; ++r) {
        if (top + r < n) static_cast<T*>(to)[first + r * n + c] = scale * column[r];
      }
    }
  }
};

// With n = 0 it reads nothing, and gives 1.
struct MultiplyPivots {
  const void *factor, *scales;
  const int32_t* exchanges;
  DeterminantResults results;
  int64_t batch, n;

  int64_t items() const { return batch; }
  int64_t span() const { return n; }
  int64_t work() const { return n; }

  template <class T, class Team>
  BATCHLIN_SHARED void run(int64_t member, const Team& team) const {
    Determinant product;
    if (team.lane == 0 && n > 0) {
      product = Determinant::start(exchanges[member], static_cast<const T*>(scales)[member], n);
    }
    for (int64_t i = team.lane; i < n; i += team.size) {
      product.multiply(static_cast<const T*>(factor)[(member * n + i) * n + i]);
    }
    product = team.all(product, [](Determinant x, Determinant y) { return x * y; });
    if (team.lane == 0) product.store(results, member);
  }
};

}  // namespace batchlin
