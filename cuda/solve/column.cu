// A large triangular solve with one right-hand side, in ordinary arithmetic. Bound by the chain of
// unknowns, so all that can be loaded before they come waits for them in registers.
//
// A thread block takes a band of four runs of rows. Each run has four warps, which share out the
// squares left of the band. One of them then goes on through the band's own.
#include "cuda/common/broadcast.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/runtime/plan_check.h"
#include "cuda/solve/relay.cuh"
#include "cuda/solve/routes.h"
#include "cuda/solve/squares.cuh"
#include "cuda/triangular/held.cuh"
#include "cuda/triangular/progress.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kRuns = 4, kShares = 4;
constexpr int kThreads = kRuns * kShares * kWarpSize;
// A warp sums this many squares from zero.
constexpr int kFolded = 16;

struct ColumnPass {
  SolveParams p;
  bool backward;
  Tickets tickets;
  void* relayed;  // [member][n], zeroed.
};

// The band's own squares see the column four times over, as the four columns of a patch.
template <class T>
using Copies = Patch<T, 4>;

template <class T>
struct Band {
  Square<T> squares[triangular(kRuns)];
  Numbers<T, 4> terms[kRuns * kShares][kWarpSize / 4];
  Numbers<T, 4> sums[kRuns][kShares][kWarpSize / 4];
  T unknowns[kRuns][kWarpSize * 4];
};

// A square in a warp's registers, a line of memory to each.
template <class T, bool AlongRows>
struct HeldSquare {
  T lines[kWarpSize];

  // All columns exist, and all but the last three rows at most.
  __device__ HeldSquare(const Lower<T>& lower, int n, int top, int left) {
    const int line = AlongRows ? top : left;
    const int along = AlongRows ? left + laneId() : min(top + laneId(), n - 1);
    const int pitch = lower.step * n;
    const T* from = lower.corner + int64_t{line} * pitch + along * lower.step;
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i, from = stepped(from, pitch)) {
      lines[i] = !AlongRows || i < kWarpSize - 3 || top + i < n ? *from : 0;
    }
  }

  // Lane j brings unknown j, and lane i gets the product of row i.
  __device__ T multiply(T x, Numbers<T, 4>* scratch) {
    if constexpr (AlongRows) {
#pragma unroll
      for (int i = 0; i < kWarpSize; ++i) lines[i] *= x;
#pragma unroll
      for (int half = kWarpSize / 2; half > 0; half /= 2) {
        const bool upper = laneId() & half;
#pragma unroll
        for (int i = 0; i < kWarpSize / 2; ++i) {
          if (i >= half) break;
          const T kept = upper ? lines[i + half] : lines[i];
          lines[i] = kept + __shfl_xor_sync(kAllLanes, upper ? lines[i] : lines[i + half], half);
        }
      }
      return lines[0];
    } else {
      __syncwarp();
      scratch[laneId() / 4].v[laneId() % 4] = x;
      __syncwarp();
      T parts[4] = {};
#pragma unroll
      for (int four = 0; four < kWarpSize / 4; ++four) {
        const Numbers<T, 4> terms = scratch[four];
#pragma unroll
        for (int i = 0; i < 4; ++i) parts[i] = fma(lines[4 * four + i], terms.v[i], parts[i]);
      }
      return (parts[0] + parts[1]) + (parts[2] + parts[3]);
    }
  }
};

// The product of a lane's row of run `own` with every fourth run from `share` up to `first`.
template <class T, bool AlongRows>
__device__ __forceinline__ T sumEarlier(const Lower<T>& lower, const Runs& runs, int own, int share,
                                        int first, Relayed<T>* relayed, Numbers<T, 4>* scratch) {
  T total = 0, sum = 0;
#pragma unroll 1
  for (int run = share; run < first; run += kShares) {
    const int left = runs.top(run);
    HeldSquare<T, AlongRows> square(lower, runs.n, runs.top(own), left);
    if (run / kShares % kFolded == 0) total += sum, sum = 0;
    const bool exists = left + laneId() < runs.top(run + 1);
    const T x = relayed[left + (exists ? laneId() : 0)].await(first - run > 3 * kRuns);
    sum += square.multiply(exists ? x : 0, scratch);
  }
  return total + sum;
}

// Once the first four warps have met, takes away a square's product with x. The four lanes that
// share some rows each take a quarter of the terms.
template <bool AlongRows, class T>
__device__ __forceinline__ void subtractOnceSolved(Copies<T>& sums, const Square<T>& square,
                                                   const T* x) {
  const int four = 2 * Copies<T>::across();
  const Cell<T, AlongRows> one(square, Copies<T>::down(), four);
  const Cell<T, AlongRows> other(square, Copies<T>::down(), four + 1);
  NamedBarrier<1>::wait(kRuns);
  Copies<T> part{}, rest{};
  part.subtract(one, Copies<T>::load(x, four));
  rest.subtract(other, Copies<T>::load(x, four + 1));
  part.add(rest);
  part.addAcross();
  sums.add(part);
}

template <class T, bool AlongRows>
__global__ void __launch_bounds__(kThreads, 1)
    solveColumn(const __grid_constant__ ColumnPass pass) {
  extern __shared__ float4 words[];
  auto& band = *heldInRegister(reinterpret_cast<Band<T>*>(words));
  const SolveParams& p = pass.p;
  const Runs runs(p.n);
  const int warp = warpId(), place = warp % kRuns, share = warp / kRuns, lane = laneId();
  awaitEarlierKernels();
  const int64_t ticket = draw(pass.tickets), member = ticket % p.batch;
  const int first = static_cast<int>(ticket / p.batch) * kRuns, own = first + place;
  const Lower<T> lower(p, member, pass.backward);
  auto* const relayed = static_cast<Relayed<T>*>(pass.relayed) + member * p.n;
  const int row = runs.top(own) + lane, count = runs.bottom(own) - runs.top(own);
  const int at = pass.backward ? runs.n - 1 - row : row;
  Square<T>* const squares = band.squares + triangular(place);

  if (count > 0 && share <= place) {
    // The short run leaves terms that must count as zeros.
    if (first + share == 0) {
      squares[share].clear();
      __syncwarp();
    }
    squares[share].fetch(lower, runs, own, first + share);
  }
  if (share == 0) reinterpret_cast<Numbers<T, 4>*>(band.unknowns[place])[lane] = {};
  const bool solves = share == 0 && lane < count;
  const T divisor = solves && !p.unitDiagonal ? lower.diagonal(row, runs.n) : 1;
  T rest = solves ? static_cast<const T*>(p.b.data)[offsetOf(p, p.b, member) + at] : 0;
  const Divisors<T> divisors(divisor);
  if (count > 0) {
    rest -= sumEarlier<T, AlongRows>(lower, runs, own, share, first, relayed, band.terms[warp]);
  }
  band.sums[place][share][lane / 4].v[lane % 4] = rest;
  awaitCopies();
  __syncthreads();
  if (share > 0) return;

  Copies<T> sums;
  const Numbers<T, 4> part = band.sums[place][Copies<T>::across()][Copies<T>::down()];
#pragma unroll
  for (int i = 0; i < 4; ++i) sums.rows[i].v[0] = part.v[i];
  sums.addAcross();
#pragma unroll 1
  for (int run = 0; run < place; ++run) {
    subtractOnceSolved<AlongRows>(sums, squares[run], band.unknowns[run]);
  }
  if (count > 0)
    sums.template substitute<AlongRows>(squares[place], divisors, band.unknowns[place], count);
  if (place + 1 < kRuns) NamedBarrier<1>::wait(kRuns);
  __syncwarp();
  if (solves) {
    const T x = band.unknowns[place][4 * lane];
    relayed[row].send(x);
    static_cast<T*>(p.x)[member * p.n + at] = x;
  }
  for (int run = place + 2; run < kRuns; ++run) NamedBarrier<1>::wait(kRuns);
}

}  // namespace

void solveColumnPass(const Context& context, const SolveParams& p, bool backward) {
  const int64_t tasks = p.batch * ceilDiv(orderOf(p.n), kRuns * kWarpSize);
  const TaskBoard board(context, p.batch * p.n * sizeOf(p.dtype) / sizeof(int));
  // Reading an element takes as long as some hundred operations do on tensor cores.
  const double flops = 100.0 * p.batch * p.n * p.n / 2;
  withFloatType(p.dtype, [&]<class T>() {
    static_assert(sizeof(Band<T>) < kPortableSharedBytes);
    board.run(tasks, flops, sizeof(T), p.watch, [&](const Tickets& tickets) {
      withFlag(p.upper == backward, [&]<bool AlongRows>() {
        launch<solveColumn<T, AlongRows>>(context,
                                          {tickets.end - tickets.first, kThreads, sizeof(Band<T>)},
                                          ColumnPass{p, backward, tickets, board.flags()});
      });
    });
  });
}

}  // namespace batchlin::cuda
