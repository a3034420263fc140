// A warp's work on one square of a triangle, of up to 32 x 32, in ordinary arithmetic.
//
// A lane has a patch of the right-hand sides: four rows, and a quarter of the columns. Rows and
// columns that do not exist hold anything, which reaches only more of them.
#pragma once

#include "cuda/common/broadcast.cuh"
#include "cuda/common/geometry.h"
#include "cuda/common/ptx.cuh"
#include "cuda/solve/faint.cuh"
#include "cuda/triangular/stepped.cuh"
#include "native/core/solve.h"

namespace batchlin::cuda {

// How the rows of a pass are cut into runs of 32. The short run is the first, where it costs least,
// and all are whole fours.
struct Runs {
  int n, count, lead;

  __host__ __device__ explicit Runs(int order)
      : n(order), count(ceilDiv(order, kWarpSize)), lead((count * kWarpSize - order) & ~3) {}

  __host__ __device__ int top(int run) const { return run > 0 ? run * kWarpSize - lead : 0; }
  __device__ int bottom(int run) const { return min(top(run + 1), n); }
  __device__ int of(int row) const { return (row + lead) / kWarpSize; }
};

// A pass's matrix as a lower triangle. A backward pass counts from the last unknown.
template <class T>
struct Lower {
  const T* corner;
  int step;        // 1 or -1.
  bool alongRows;  // Its rows are the lines of memory.

  __device__ Lower(const SolveParams& p, int64_t member, bool backward)
      : corner(static_cast<const T*>(p.t.data) + offsetOf(p, p.t, member) +
               (backward ? p.n * p.n - 1 : 0)),
        step(backward ? -1 : 1),
        alongRows(p.upper == backward) {}

  __device__ T diagonal(int row, int n) const { return corner[int64_t{step * row} * (n + 1)]; }
};

// A warp's run of the diagonal, an element to each lane.
template <class T>
struct Divisors {
  T reciprocal;  // Of the element times scaleForDivisor.
  bool faint;    // Some element has such a scale.

  __device__ explicit Divisors(T own)
      : reciprocal(1 / (own * scaleForDivisor(own))),
        faint(__any_sync(kAllLanes, scaleForDivisor(own) != 1)) {}
};

// A square in shared memory, whose lines are those of global memory.
template <class T>
struct alignas(16) Square {
  // A word of padding puts each four lines on other banks.
  static constexpr int kFourLines = 4 * kWarpSize + 16 / sizeof(T);

  T elements[kWarpSize / 4 * kFourLines];

  __device__ void clear() {
    for (int at = laneId(); at < kWarpSize / 4 * kFourLines; at += kWarpSize) elements[at] = 0;
  }

  // Starts the copies.
  __device__ void fetch(const Lower<T>& from, const Runs& runs, int rowRun, int columnRun) {
    const int lineRun = from.alongRows ? rowRun : columnRun, lane = laneId();
    const int alongRun = rowRun + columnRun - lineRun, along = runs.top(alongRun) + lane;
    const int lines = runs.bottom(lineRun) - runs.top(lineRun), pitch = from.step * runs.n;
    unsigned wanted = along < runs.bottom(alongRun) ? kAllLanes >> (kWarpSize - lines) : 0;
    if (rowRun == columnRun) wanted &= from.alongRows ? kAllLanes << lane : (2u << lane) - 1;
    const T* source = from.corner + int64_t{runs.top(lineRun)} * pitch + along * from.step;
    T* target = elements + lane;
#pragma unroll 1
    for (int first = 0; first < lines; first += 16) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        if (wanted >> i & 1) copyAsyncOne(target + i / 4 * kFourLines + i % 4 * kWarpSize, source);
        source = stepped(source, pitch);
      }
      wanted >>= 16, target += 4 * kFourLines;
    }
  }
};

template <class T, int Count>
struct alignas(Count * sizeof(T) < 16 ? Count * sizeof(T) : 16) Numbers {
  T v[Count];
};

// 4 x 4 elements of a square.
template <class T, bool AlongRows>
struct Cell {
  Numbers<T, 4> lines[4];

  __device__ Cell(const Square<T>& square, int down, int across) {
    const T* const first = square.elements + (AlongRows ? down : across) * Square<T>::kFourLines +
                           (AlongRows ? across : down) * 4;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      lines[i] = *reinterpret_cast<const Numbers<T, 4>*>(first + i * kWarpSize);
    }
  }

  __device__ T at(int row, int column) const {
    return AlongRows ? lines[row].v[column] : lines[column].v[row];
  }
};

// Right-hand sides and unknowns lie in shared memory as rows of `Width` columns.
template <class T, int Width>
struct Patch {
  static constexpr int kColumns = Width / 4;
  // Such a patch waits more than it works, so its loops are unrolled.
  static constexpr bool kNarrow = Width <= 8;
  using Row = Numbers<T, kColumns>;

  Row rows[4];

  // Neighbouring lanes share a cell, and lanes two apart their unknowns. Shared memory then serves
  // the loads of either in half the time.
  __device__ static int down() { return laneId() / 2 % 4 + laneId() / 16 * 4; }
  __device__ static int across() { return laneId() % 2 + laneId() / 8 % 2 * 2; }

  __device__ static Patch load(const T* x, int four) {
    Patch patch;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      patch.rows[i] = reinterpret_cast<const Row*>(x + (4 * four + i) * Width)[across()];
    }
    return patch;
  }

  __device__ void store(T* x, int four) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      reinterpret_cast<Row*>(x + (4 * four + i) * Width)[across()] = rows[i];
    }
  }

  __device__ void add(const Patch& other) {
#pragma unroll
    for (int i = 0; i < 4 * kColumns; ++i) rows[i % 4].v[i / 4] += other.rows[i % 4].v[i / 4];
  }

  // Each of the four lanes that share some rows gets the sum of their patches.
  __device__ void addAcross() {
#pragma unroll
    for (int i = 0; i < 8 * kColumns; ++i) {
      T& sum = rows[i % 4].v[i / 4 % kColumns];
      sum += __shfl_xor_sync(kAllLanes, sum, i < 4 * kColumns ? 1 : 8);
    }
  }

  template <bool AlongRows>
  __device__ void subtract(const Cell<T, AlongRows>& cell, const Patch& x) {
#pragma unroll
    for (int term = 0; term < 4; ++term) {
#pragma unroll
      for (int i = 0; i < 4 * kColumns; ++i) {
        T& sum = rows[i % 4].v[i / 4];
        sum = fma(-cell.at(i % 4, term), x.rows[term].v[i / 4], sum);
      }
    }
  }

  // Takes away the square's product with `terms` rows of x, which is summed from zero.
  template <bool AlongRows>
  __device__ void subtractSquare(const Square<T>& square, const T* x, int terms) {
    constexpr int kRolled = kNarrow ? 1 : 2;
    Patch part{};
    const auto subtractFour = [&](int four) {
      part.subtract(Cell<T, AlongRows>(square, down(), four), load(x, four));
    };
    if (kNarrow && terms == kWarpSize) {
#pragma unroll
      for (int four = 0; four < kWarpSize / 4; ++four) subtractFour(four);
    } else {
#pragma unroll kRolled
      for (int four = 0; four < terms / 4; ++four) subtractFour(four);
    }
    add(part);
  }

  // Solves by a square on the diagonal, of `count` rows, and leaves the unknowns in x.
  template <bool AlongRows>
  __device__ void substitute(const Square<T>& square, const Divisors<T>& divisors, T* x,
                             int count) {
    const Cell<T, AlongRows> own(square, down(), down());
    T reciprocals[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      reciprocals[i] = __shfl_sync(kAllLanes, divisors.reciprocal, 4 * down() + i);
    }
    const auto divide = [&](T sum, int row) { return sum * reciprocals[row]; };
    if (divisors.faint) {
      takeTurns(square, own, x, count, [&](T sum, int row) {
        return divide(sum, row) * scaleForDivisor(own.at(row, row));
      });
    } else if (kNarrow && count > kWarpSize - 4) {
      takeQuickTurns(square, own, x, divide);
    } else {
      takeTurns(square, own, x, count, divide);
    }
  }

 private:
  // Four rows are solved in each turn, and reach the rest through x.
  template <bool AlongRows, class Divide>
  __device__ void takeTurns(const Square<T>& square, const Cell<T, AlongRows>& own, T* x, int count,
                            Divide divide) {
#pragma unroll 1
    for (int four = 0;; ++four) {
      const Cell<T, AlongRows> cell(square, down(), four);
      const Patch solved = solvedBy(own, divide);
      if (down() == four) solved.store(x, four);
      __syncwarp();
      if (4 * four + 4 >= count) break;
      subtract(cell, load(x, four));
    }
  }

  // The same for a whole square, by shuffles and with no branch: more work, but a shorter chain.
  template <bool AlongRows, class Divide>
  __device__ void takeQuickTurns(const Square<T>& square, const Cell<T, AlongRows>& own, T* x,
                                 Divide divide) {
    Patch kept;
#pragma unroll
    for (int four = 0; four < kWarpSize / 4; ++four) {
      Patch solved = solvedBy(own, divide);
      if (four == 0 || down() == four) kept = solved;
      if (four == kWarpSize / 4 - 1) break;
      const int owner = (laneId() & 9) + four % 4 * 2 + four / 4 * 16;
#pragma unroll
      for (int i = 0; i < 4 * kColumns; ++i) {
        T& unknown = solved.rows[i / kColumns].v[i % kColumns];
        unknown = __shfl_sync(kAllLanes, unknown, owner);
      }
      subtract(Cell<T, AlongRows>(square, down(), four), solved);
    }
    kept.store(x, down());
  }

  template <bool AlongRows, class Divide>
  __device__ Patch solvedBy(const Cell<T, AlongRows>& cell, Divide divide) const {
    Patch x;
#pragma unroll
    for (int i = 0; i < 4 * kColumns; ++i) {
      const int row = i / kColumns, column = i % kColumns;
      T sum = rows[row].v[column];
#pragma unroll
      for (int term = 0; term < 3; ++term) {
        if (term < row) sum = fma(-cell.at(row, term), x.rows[term].v[column], sum);
      }
      x.rows[row].v[column] = divide(sum, row);
    }
    return x;
  }
};

}  // namespace batchlin::cuda
