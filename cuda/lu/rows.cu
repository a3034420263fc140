// Brings the columns beside a panel up to date with it: RowWork of routes.h.
//
// A block takes a few columns, a lane one or two of them, and a warp 16 of the pivot rows. All of
// the panel's exchanges are one gather. The solve is true substitution, by L in shared memory.
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/lu/routes.h"
#include "cuda/lu/word.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kRows = 16;
constexpr int kMostThreads = kMostSolvedRows / kRows * kWarpSize;

// A thread's columns are 32 apart, and the first `count` of them exist.
template <class T, int Columns>
struct Patch {
  T x[kRows][Columns];

  __device__ void load(int i, const T* from, int count) {
#pragma unroll
    for (int c = 0; c < Columns; ++c) x[i][c] = c < count ? from[c * kWarpSize] : 0;
  }

  __device__ void store(int i, T* to, int count) const {
#pragma unroll
    for (int c = 0; c < Columns; ++c) {
      if (c < count) to[c * kWarpSize] = x[i][c];
    }
  }

  // Takes the multiples of `known` that a square of L says, or with Own its strict triangle.
  template <bool Own>
  __device__ void subtract(const Word<T>* square, const Patch& known) {
    constexpr int kWord = Word<T>::kSize;
#pragma unroll
    for (int first = 0; first < kRows; first += kWord) {
#pragma unroll
      for (int i = Own ? first + 1 : 0; i < kRows; ++i) {
        const Word<T> l = square[(i * kRows + first) / kWord];
#pragma unroll
        for (int at = 0; at < kWord * Columns; ++at) {
          const int j = first + at / Columns, c = at % Columns;
          if (!Own || j < i) x[i][c] = fma(-l.v[j - first], known.x[j][c], x[i][c]);
        }
      }
    }
  }
};

// A warp's rows of L up to their diagonal, square by square.
template <class T>
__device__ __forceinline__ void fetchSquares(T* squares, const T* from, int64_t pitch,
                                             int columns) {
  for (int c = laneId(); c < columns; c += kWarpSize) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      copyAsyncOne(squares + (c / kRows * kRows + i) * kRows + c % kRows, from + i * pitch + c);
    }
  }
}

// The first `solving` tiles of a matrix are solved, and the first `right` lie right of the panel.
struct Tiles {
  int solving, right, all;
};

template <class T, int Columns>
__global__ void __launch_bounds__(kMostThreads, 2)
    finishColumns(const LuBatch<T> batch, const RowWork work, const Tiles tiles) {
  constexpr int kTile = Columns * kWarpSize;
  extern __shared__ float4 memory[];
  __shared__ T known[2][kRows][kTile];
  const int lane = laneId(), warp = warpId(), tile = blockIdx.x % tiles.all;
  const int64_t member = blockIdx.x / tiles.all, n = batch.n;
  const bool solves = tile < tiles.solving, isRight = tile < tiles.right;
  const int left = isRight ? work.solved.begin + tile * kTile : (tile - tiles.right) * kTile;
  const int end = !isRight ? work.pivots.begin : work.moves ? batch.n : work.solved.end;
  const int count = ceilDiv(max(end - left - lane, 0), kWarpSize);
  const int top = work.pivots.begin + warp * kRows, own = top + lane % kRows;
  T* const column = batch.at(member, 0, left + lane);
  unsigned pitch = batch.n * sizeof(T);
  const auto at = [&](unsigned row) {
    return reinterpret_cast<T*>(reinterpret_cast<std::byte*>(column) + uint64_t{row} * pitch);
  };
  T* const squares = reinterpret_cast<T*>(memory) + triangular(warp) * kRows * kRows;
  awaitEarlierKernels();
  admitNextKernel();

  const bool exists = own < work.pivots.end;
  const RowMove move = work.moves && exists ? batch.moves[member * n + own] : RowMove{own, own};
  if (solves)
    fetchSquares(squares, batch.at(member, top, work.pivots.begin), n, (warp + 1) * kRows);
  const unsigned arriving = __ballot_sync(kAllLanes, solves || move.source != own);
  const unsigned leaving = __ballot_sync(kAllLanes, exists && move.target >= work.pivots.end);
  Patch<T, Columns> patch, other;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    patch.load(i, at(__shfl_sync(kAllLanes, move.source, i)), arriving >> i & 1 ? count : 0);
    other.load(i, at(top + i), leaving >> i & 1 ? count : 0);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    other.store(i, at(__shfl_sync(kAllLanes, move.target, i)), leaving >> i & 1 ? count : 0);
  }

  awaitCopies();
  const int turns = solves ? blockDim.x / kWarpSize : 0;
#pragma unroll 1
  for (int turn = 0; turn < turns; ++turn) {
    const auto* const square = reinterpret_cast<const Word<T>*>(squares + turn * kRows * kRows);
    if (warp == turn) {
      patch.template subtract<true>(square, patch);
#pragma unroll
      for (int i = 0; i < kRows; ++i) patch.store(i, &known[turn % 2][i][lane], Columns);
    }
    __syncthreads();
    if (warp <= turn) continue;
#pragma unroll
    for (int i = 0; i < kRows; ++i) other.load(i, &known[turn % 2][i][lane], Columns);
    patch.template subtract<false>(square, other);
  }
  // Hidden from the compiler, which would otherwise keep the rows' addresses through the solve.
  asm volatile("" : "+r"(pitch));
#pragma unroll
  for (int i = 0; i < kRows; ++i) patch.store(i, at(top + i), arriving >> i & 1 ? count : 0);
}

template <class T, int Columns>
void launchTiles(const Context& context, const LuBatch<T>& batch, const RowWork& work) {
  const auto tilesOf = [](int columns) { return ceilDiv(columns, Columns * kWarpSize); };
  const int solving = tilesOf(work.solved.size());
  const int right = work.moves ? tilesOf(batch.n - work.pivots.end) : solving;
  const Tiles tiles{solving, right, right + (work.moves ? tilesOf(work.pivots.begin) : 0)};
  if (tiles.all == 0) return;
  const int warps = ceilDiv(work.pivots.size(), kRows);
  const size_t bytes = solving > 0 ? triangular(warps) * kRows * kRows * sizeof(T) : 0;
  launch<finishColumns<T, Columns>>(context, {batch.batch * tiles.all, warps * kWarpSize, bytes},
                                    batch, work, tiles);
}

}  // namespace

// Two columns to a lane halve the reads of L, but lengthen the chain. The bits are the same.
template <class T>
void finishRows(const Context& context, const LuBatch<T>& batch, const RowWork& work) {
  if constexpr (sizeof(T) == 4) {
    const bool crowded = batch.batch * batch.n > 2 * kWarpSize * context.facts.multiprocessors;
    const bool wholeTiles = work.solved.end == batch.n || work.solved.size() % (2 * kWarpSize) == 0;
    if (crowded && wholeTiles) return launchTiles<T, 2>(context, batch, work);
  }
  launchTiles<T, 1>(context, batch, work);
}

template void finishRows(const Context&, const LuBatch<float>&, const RowWork&);
template void finishRows(const Context&, const LuBatch<double>&, const RowWork&);

}  // namespace batchlin::cuda
