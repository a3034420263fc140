// Applies stored reflectors, one at a time, to columns in registers: see tile_shape.h.
//
// Blocks are independent, and so are warps unless several share a quad.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/qr/tile.cuh"

namespace batchlin::cuda {

template <class T, int Lanes>
__device__ __forceinline__ void startTile(Tile<T, Lanes>& tile, const ReflectStep<T>& step,
                                          const Reflectors<T>& by, const T* target, int rows) {
  const Seat<Lanes>& seat = tile.seat;
  const int columns = step.columns - seat.column();
  const bool isIdentity = !step.readsTarget && !step.seed;
  tile.forEach([&](T& x, int i, int j) { x = isIdentity && tile.rowOf(i) == seat.column() + j; });
  if (!isIdentity) {
    const bool own = step.readsTarget;
    const int64_t seedAt = seat.item * step.columns * step.count + seat.column();
    tile.load(own ? target : step.seed + seedAt, own ? step.target.row : step.columns,
              own ? step.target.column : 1, own ? rows : step.count, 0, columns);
  }
  if (step.readsTarget) return;
  const T* const tau = by.tau + seat.item * by.tauMember;
  tile.forEach([&](T& x, int i, int) {
    if (tile.rowOf(i) < step.count && hasSignBit(tau[tile.rowOf(i)])) x = 0 - x;
  });
}

template <class T, int Lanes>
__global__ void __launch_bounds__(kMostTileThreads)
    reflectTileKernel(const __grid_constant__ ReflectStep<T> step,
                      const __grid_constant__ Reflectors<T> by,
                      const __grid_constant__ TileShape shape) {
  __shared__ Partials<T> partials[2];
  awaitEarlierKernels();
  // The last parts may have the most to do.
  const int block = blockIdx.x % step.items, part = shape.parts - 1 - blockIdx.x / step.items;
  Tile<T, Lanes> tile(Seat<Lanes>(shape, step.items, block, part));
  const Seat<Lanes>& seat = tile.seat;
  const int rows = seat.active ? step.runs.rowsOf(seat.item) : 0;
  T* const target = step.runs.find(step.target, seat.item) + seat.column() * step.target.column;
  startTile(tile, step, by, target, rows);

  // In a triangle, a reflector does nothing to the columns before its own.
  const int reach = seat.kIsWide ? seat.firstColumn + shape.across * kQuad : seat.lastOfWarp() + 1;
  const int count = step.readsTarget ? step.count : min(step.count, reach);
  tile.reflect(by, step.runs.rows, count, step.transposed, partials);
  tile.store(target, step.target.row, step.target.column, rows, step.columns - seat.column());
}

template <class T>
void reflectTiles(const Context& context, const ReflectStep<T>& step, const Reflectors<T>& by) {
  // Small blocks share the card best.
  constexpr int kThreads = 128;
  const auto shape = TileShape::of<T>(step.runs.rows, step.columns, kThreads);
  shape.withLanes([&]<int Lanes>() {
    launch<reflectTileKernel<T, Lanes>>(context, {shape.blocks(step.items), shape.threads}, step,
                                        by, shape);
  });
}

}  // namespace batchlin::cuda
