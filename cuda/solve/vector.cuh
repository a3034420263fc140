// Triangular solves of any size in ordinary arithmetic. Bound by reading T where there are many
// systems, and by the chain of unknowns where there are few.
//
// A chain is a few columns of one member's right-hand sides. A warp takes a run of 32 of their
// rows: it subtracts the products of the squares left of the diagonal, and solves by the one on it.
// A band is one run for each warp of a thread block. The sums have the same order however the work
// is cut.
#pragma once

#include "cuda/common/broadcast.cuh"
#include "cuda/solve/relay.cuh"
#include "cuda/solve/routes.h"
#include "cuda/solve/squares.cuh"
#include "cuda/triangular/held.cuh"
#include "cuda/triangular/progress.cuh"

namespace batchlin::cuda {

// About as many as shared memory has room for. It sets the registers of a thread.
template <class T, int Width>
constexpr int kResidentThreads = sizeof(T) == 8 ? 384 : 512;

struct VectorJob {
  SolveParams p;
  int64_t groups;  // Chains of a member.
  bool inverting;  // As for solveTiledPass.
  bool backward;   // Of a pass by bands.
  Tickets tickets;
  void* relayed;  // [chain][n][width], zeroed.
};

// Each warp's two squares, and then `rows` of right-hand sides.
template <class T>
constexpr size_t vectorSharedBytes(int width, int warps, int64_t rows) {
  return 2 * warps * sizeof(Square<T>) + ceilDiv(rows, 4) * 4 * width * sizeof(T);
}

// One pass over the runs of a chain.
template <class T, int Width>
class Sweep {
  using Sums = Patch<T, Width>;

 public:
  const Runs runs;
  int begin, end;  // The runs that are needed.

  // Columns of an inverse need no rows above the first of them, `left`.
  __device__ Sweep(const VectorJob& job, int64_t member, int left, bool backward)
      : runs(job.p.n),
        begin(job.inverting && !backward ? runs.of(left) : 0),
        end(job.inverting && backward ? runs.of(runs.n - 1 - left) + 1 : runs.count),
        lower_(job.p, member, backward),
        unit_(job.p.unitDiagonal),
        warp_(warpId()),
        stages_(heldInRegister(squares() + 2 * warp_)) {}

  __device__ static int warps() { return blockDim.x / kWarpSize; }
  __device__ static T* sides() {
    return heldInRegister(reinterpret_cast<T*>(squares() + 2 * warps()));
  }

  // Starts two groups of copies, for the bands from run `first` on.
  __device__ void start(int first) {
    nextRow_ = first + warp_, nextColumn_ = begin;
#pragma unroll 1
    for (int i = 0; i < 2; ++i) refill();
    divisor_ = divisorOf(first + warp_);
  }

  // Solves the band from run `first`, whose rows are at `x`. earlier(run) gives the unknowns of a
  // run above it, and a warp calls solved(its run, its unknowns).
  template <class Earlier, class Solved>
  __device__ void solveBand(int first, T* x, Earlier earlier, Solved solved) {
    const int last = min(first + warps(), end), own = first + warp_ < last ? first + warp_ : -1;
    const auto rowsOf = [&](int run) { return x + (runs.top(run) - runs.top(first)) * Width; };
    const int count = runs.bottom(own) - runs.top(own);
    const Divisors<T> divisors(divisor_);
    divisor_ = divisorOf(first + warp_ + warps());
    Sums sums{};
    const auto addSides = [&] {
      if (4 * Sums::down() < count) sums.add(Sums::load(rowsOf(own), Sums::down()));
    };
#pragma unroll 1
    for (int run = begin; run < last; ++run) {
      if (run == own) {
        addSides();
        const Square<T>& square = arrived();
        if (lower_.alongRows) {
          sums.template substitute<true>(square, divisors, rowsOf(own), count);
        } else {
          sums.template substitute<false>(square, divisors, rowsOf(own), count);
        }
      }
      const T* const terms = run < first ? earlier(run) : rowsOf(run);
      if (run >= first) __syncthreads();
      if (run > own) continue;
      if (run == own) {
        solved(own, terms);
      } else {
        const Square<T>& square = arrived();
        const int depth = runs.top(run + 1) - runs.top(run);
        if (lower_.alongRows) {
          sums.template subtractSquare<true>(square, terms, depth);
        } else {
          sums.template subtractSquare<false>(square, terms, depth);
        }
        if (run % kFolded == kFolded - 1) {
          addSides();
          if (4 * Sums::down() < count) sums.store(rowsOf(own), Sums::down());
          sums = {};
        }
      }
      refill();
    }
  }

 private:
  // This many squares are summed from zero, and then folded into the right-hand side.
  static constexpr int kFolded = 32;

  __device__ static Square<T>* squares() {
    extern __shared__ float4 words[];
    return reinterpret_cast<Square<T>*>(words);
  }

  __device__ T divisorOf(int run) const {
    const int row = runs.top(run) + laneId();
    if (unit_ || run >= end || row >= runs.bottom(run)) return 1;
    return lower_.diagonal(row, runs.n);
  }

  __device__ const Square<T>& arrived() const {
    awaitCopyGroups<1>();
    __syncwarp();
    return stages_[stage_];
  }

  // Sends the next square on its way, to the place of the one just used.
  __device__ void refill() {
    __syncwarp();
    if (nextRow_ < end) stages_[stage_].fetch(lower_, runs, nextRow_, nextColumn_);
    commitCopies();
    stage_ ^= 1;
    if (nextColumn_++ == nextRow_) nextRow_ += warps(), nextColumn_ = begin;
  }

  const Lower<T> lower_;
  const bool unit_;
  const int warp_;
  Square<T>* const stages_;
  int nextRow_ = 0, nextColumn_ = 0, stage_ = 0;
  T divisor_ = 1;  // Of this lane's row in the next band.
};

// A thread's share of a chain's right-hand sides: one column, and every few rows.
template <class T, int Width>
struct ChainSides {
  const SolveParams& p;
  const int64_t member, left;
  const int column = threadIdx.x % Width, firstRow = threadIdx.x / Width;
  const int rowStep = blockDim.x / Width;

  __device__ ChainSides(const VectorJob& job, int64_t chain)
      : p(job.p), member(chain / job.groups), left(chain % job.groups * Width) {}

  __device__ bool exists() const { return left + column < p.k; }

  // Calls visit(its place in `held`, its offset in the member) for rows [top, bottom) of a pass.
  template <class Visit>
  __device__ void forEach(T* held, int top, int bottom, bool backward, Visit visit) const {
    if (!exists()) return;
    const int64_t step = (backward ? -rowStep : rowStep) * p.k;
    int64_t offset = (backward ? p.n - 1 - top - firstRow : top + firstRow) * p.k + left + column;
    held += threadIdx.x;
#pragma unroll 4
    for (int row = top + firstRow; row < bottom; row += rowStep) {
      visit(*held, offset);
      held += blockDim.x, offset += step;
    }
  }

  // Starts one group of copies.
  __device__ void fetch(T* held, int top, int bottom, bool backward) const {
    const T* const b = static_cast<const T*>(p.b.data) + offsetOf(p, p.b, member);
    forEach(held, top, bottom, backward, [&](T& to, int64_t at) { copyAsyncOne(&to, b + at); });
    commitCopies();
  }

  __device__ T* solution() const { return static_cast<T*>(p.x) + member * p.n * p.k; }

  __device__ void store(T* held, int top, int bottom, bool backward, T scale) const {
    T* const x = solution();
    forEach(held, top, bottom, backward, [&](T from, int64_t at) { x[at] = from * scale; });
  }

  // Scales the columns that are faint, and gives what undoes that. A barrier must follow.
  __device__ T scaleFaint(T* held) const {
    __shared__ bool solid[Width];
    if (threadIdx.x < Width) solid[threadIdx.x] = false;
    __syncthreads();
    for (int row = firstRow; exists() && row < p.n; row += rowStep) {
      if (scaleForDivisor(held[row * Width + column]) != 1) continue;
      solid[column] = true;
      break;
    }
    __syncthreads();
    if (solid[column]) return 1;
    forEach(held, 0, p.n, false, [](T& value, int64_t) { value *= kFaintScale<T>; });
    return 1 / kFaintScale<T>;
  }

  // Turns the rows over, between two passes. A barrier must follow.
  __device__ void reverse(T* held) const {
    const int n = p.n;
    for (int row = firstRow; row < n / 2; row += rowStep) {
      T &upper = held[row * Width + column], &lower = held[(n - 1 - row) * Width + column];
      const T kept = upper;
      upper = lower, lower = kept;
    }
  }

  // Writes an inverse's columns from the diagonal down, and the same as its rows.
  __device__ void storeMirrored(T* held) const {
    T* const x = solution();
    const int n = p.n, first = left;
    forEach(held, 0, n - first - column, true, [&](T from, int64_t at) { x[at] = from; });
    for (int own = threadIdx.x / 8; own < Width; own += blockDim.x / 8) {
      for (int row = first + own + 1 + threadIdx.x % 8; row < n; row += 8) {
        x[(first + own) * p.n + row] = held[(n - 1 - row) * Width + own];
      }
    }
  }
};

// A block takes a whole chain through all its passes. With `inverting`, B is the identity and is
// not read, and X comes out exactly symmetric.
template <class T, int Width>
__global__ void __launch_bounds__(kResidentThreads<T, Width>, 1)
    solveChains(const __grid_constant__ VectorJob job) {
  const ChainSides<T, Width> sides(job, job.tickets.first + blockIdx.x);
  T* const x = Sweep<T, Width>::sides();
  const int n = job.p.n;
  const bool twice = job.p.system == System::Factored;
  bool backward = job.backward;
  T scale = 1;
  awaitEarlierKernels();
  if (job.inverting) {
    const int64_t one = (sides.left + sides.column) * (n + 1);
    sides.forEach(x, 0, n, false, [&](T& to, int64_t at) { to = at == one; });
  } else {
    sides.fetch(x, 0, n, backward);
  }
#pragma unroll 1
  for (bool second = false;; second = backward = true) {
    Sweep<T, Width> sweep(job, sides.member, sides.left, backward);
    sweep.start(sweep.begin);
    if (second) {
      sides.reverse(x);
    } else if (!job.inverting) {
      awaitCopyGroups<2>();
      scale = sides.scaleFaint(x);
    }
    __syncthreads();
    const auto rowsOf = [&](int run) { return x + sweep.runs.top(run) * Width; };
#pragma unroll 1
    for (int first = sweep.begin; first < sweep.end; first += sweep.warps()) {
      sweep.solveBand(first, rowsOf(first), rowsOf, [](int, const T*) {});
    }
    if (second || !twice) break;
  }
  if (job.inverting) return sides.storeMirrored(x);
  sides.store(x, 0, n, backward, scale);
}

// The rows of shared memory that a block of solveBands has beside those of its band.
constexpr int kRelayedRows = 2 * kWarpSize;

// A block takes one band of one pass, and other blocks relay the unknowns above it.
template <class T, int Width>
__global__ void __launch_bounds__(kResidentThreads<T, Width>, 1)
    solveBands(const __grid_constant__ VectorJob job) {
  awaitEarlierKernels();
  const int64_t ticket = draw(job.tickets), chains = job.p.batch * job.groups;
  const ChainSides<T, Width> sides(job, ticket % chains);
  Sweep<T, Width> sweep(job, sides.member, sides.left, job.backward);
  const Runs& runs = sweep.runs;
  const int first = sweep.begin + static_cast<int>(ticket / chains) * sweep.warps();
  if (first >= sweep.end) return;
  const bool followed = first + sweep.warps() < sweep.end;
  if (followed) sweep.end = first + sweep.warps();
  const int top = runs.top(first), bottom = runs.bottom(sweep.end - 1);
  T *const relayed = sweep.sides(), *const x = relayed + kRelayedRows * Width;
  Relay<T, Width> relay(static_cast<Relayed<T>*>(job.relayed) + ticket % chains * runs.n * Width);
  sides.fetch(x, top, bottom, job.backward);
  sweep.start(first);
  awaitCopyGroups<2>();
  __syncthreads();

  const auto sizeOf = [&](int run) { return runs.top(run + 1) - runs.top(run); };
  const bool receives = warpId() < kRelayThreads / kWarpSize;
  sweep.solveBand(
      first, x,
      [&](int run) {
        T* const terms = relayed + run % 2 * kWarpSize * Width;
        if (receives) {
          relay.receive(terms, runs.top(run), sizeOf(run), first - run > 2 * sweep.warps());
          if (run + 1 < first) relay.ask(runs.top(run + 1), kWarpSize);
        }
        __syncthreads();
        return terms;
      },
      [&](int run, const T* unknowns) {
        if (followed) relay.send(unknowns, runs.top(run), sizeOf(run));
      });
  sides.store(x, top, bottom, job.backward, 1);
}

}  // namespace batchlin::cuda
