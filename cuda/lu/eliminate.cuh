// Gaussian elimination with a row or two in each thread's registers.
//
// Rows never change threads: an exchange only trades two places. Each row also has a line of shared
// memory, which it starts from and ends in, and through which it is broadcast as a pivot row. After
// every four columns the registers move four to the left, so the loop need not be unrolled.
#pragma once

#include "cuda/lu/claim.cuh"

namespace batchlin::cuda {

template <class T>
struct alignas(16) Quad {
  T v[4];
};

template <class T, int Width>
struct RowShape {
  // The columns between two looks at how many are left.
  static constexpr int kRun = Width <= 16 ? 4 : 8;

  // A line has room for the overrun of the last run. An odd number of 16-byte words keeps the lines
  // of neighbouring threads on different banks.
  __host__ __device__ static constexpr int pitchFor(int columns) {
    constexpr int kWord = 16 / sizeof(T);
    return (((columns + 3) / 4 * 4 + kRun - 4) / kWord | 1) * kWord;
  }

  // Calls visit(c) for every fourth column from 0, for at least `live` columns.
  template <class Visit>
  __device__ __forceinline__ static void forQuads(int live, Visit visit) {
#pragma unroll
    for (int run = 0; run < Width; run += kRun) {
      if (run > 0 && run >= live) break;
#pragma unroll
      for (int c = run; c < run + kRun; c += 4) visit(c);
    }
  }
};

template <class T>
__device__ __forceinline__ Quad<T>& quadAt(T* line, int column) {
  return *reinterpret_cast<Quad<T>*>(line + column);
}

template <class T>
struct PivotRow {
  T* line;
  int place;  // Before the exchange.
};

// A thread's rows are 32 lines and 32 places apart, and the first `count` of them exist.
template <class T>
struct OwnRows {
  T* line;  // Of the first, as are the next two.
  int holder, start;
  int pitch, count;
};

template <class T, int Rows>
struct Elimination {
  int places[Rows];  // Of this thread's rows, at the end.
  // Of the step whose number is that of this thread's `start`, if there is one.
  T pivot = 1;
  bool exchanged = false;
};

// There are at least as many rows as columns; if more, the columns are a multiple of four. A `Team`
// is the threads of one matrix, and has:
//   nominate(claim, step)   the tag of a row that may be the pivot row, and so must be in its line
//   elect(step)             the pivot row, once it is in a line
template <class T, int Width, int Rows, class Team>
__device__ __forceinline__ Elimination<T, Rows> eliminate(const OwnRows<T>& own, int columns,
                                                          T scale, Team& team) {
  using Shape = RowShape<T, Width>;
  const auto forRows = [](auto visit) {
#pragma unroll
    for (int r = 0; r < Rows; ++r) visit(r);
  };
  const auto lineOf = [&](int r) { return own.line + r * kWarpSize * own.pitch; };
  Elimination<T, Rows> result;
  int(&places)[Rows] = result.places, keptPlace = own.start;
  T a[Rows][Width];
  bool active[Rows];
  forRows([&](int r) {
    places[r] = own.start + r * kWarpSize;
    active[r] = r < own.count;
    Shape::forQuads(columns, [&](int c) {
      const Quad<T> quad = active[r] ? quadAt(lineOf(r), c) : Quad<T>{};
#pragma unroll
      for (int i = 0; i < 4; ++i) a[r][c + i] = quad.v[i] * scale;
    });
  });

#pragma unroll 1
  for (int first = 0; first < columns; first += 4) {
    const int live = columns - first;
#pragma unroll
    for (int q = 0; q < 4; ++q) {
      if (q >= live) break;
      const int step = first + q;
      Claim claims[Rows], best;
      forRows([&](int r) {
        const uint32_t tag = Claim::tagOf(places[r], own.holder + r * kWarpSize);
        claims[r] = active[r] ? Claim::of(a[r][q], tag) : Claim{};
        if (r == 0 || claims[r].beats(best)) best = claims[r];
      });
      const uint32_t nominee = team.nominate(best, step);
      forRows([&](int r) {
        if (!active[r] || claims[r].tag != nominee) return;
        Shape::forQuads(live, [&](int c) {
          quadAt(lineOf(r), first + c) = {a[r][c], a[r][c + 1], a[r][c + 2], a[r][c + 3]};
        });
      });

      // Finished rows go on with the arithmetic, which is cheaper than a branch, and store nothing.
      const PivotRow<T> pivot = team.elect(step);
      const Quad<T> head = quadAt(pivot.line, first);
      const PivotDivider<T> divide(head.v[q]);
      if (own.start == step) result.pivot = head.v[q], keptPlace = pivot.place;
      T multipliers[Rows];
      forRows([&](int r) {
        active[r] = active[r] && places[r] != pivot.place;
        places[r] = places[r] == pivot.place ? step : places[r] == step ? pivot.place : places[r];
        multipliers[r] = a[r][q] = divide(a[r][q]);
        if (q == 3 && active[r]) quadAt(lineOf(r), first) = {a[r][0], a[r][1], a[r][2], a[r][3]};
      });
      Shape::forQuads(live, [&](int c) {
        if (q == 3 && c == 0) return;
        const Quad<T> u = c == 0 ? head : quadAt(pivot.line, first + c);
#pragma unroll
        for (int at = 0; at < 4 * Rows; ++at) {
          const int r = at / 4, j = c + at % 4;
          if (j > q) a[r][q == 3 ? j - 4 : j] = fma(-multipliers[r], u.v[at % 4], a[r][j]);
        }
      });
    }
  }
  result.exchanged = keptPlace != own.start;
  return result;
}

}  // namespace batchlin::cuda
