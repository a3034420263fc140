// Copies dense matrices [batch][rows][columns] to [batch][columns][rows], bit for bit.
//
// A block stages a tile in shared memory and writes it out by columns. A tile is several whole
// matrices, or a part of one that takes in all of a short side. Bound by memory traffic.
#include "cuda/common/launch.cuh"
#include "cuda/strided/routes.h"
#include "cuda/strided/staging.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kTileBytes = 20 * 1024;
constexpr int kSide = 64;        // Of a tile of a large matrix.
constexpr int kShortSide = 128;  // A side up to this long is not cut.
constexpr int kUnit = 16;        // Cuts fall on multiples of this, and so between sectors.

template <class Bits>
struct Job {
  const Bits* from;
  Bits* to;
  int64_t batch;
  int rows, columns;
  int matrices;  // In a tile.
  Divisor tileRows, tileColumns;
  Divisor minorTiles, majorTiles;  // Along the two sides. Neighbouring blocks differ in the minor.
  bool rowsAreMinor;
  Staging<Bits> staging;
};

template <class Bits>
__global__ void __launch_bounds__(kThreads) transposeKernel(const __grid_constant__ Job<Bits> job) {
  extern __shared__ uint4 shared[];
  awaitEarlierKernels();
  const auto [others, minorTile] = job.minorTiles.divide(blockIdx.x);
  const auto [group, majorTile] = job.majorTiles.divide(others);
  const int top = (job.rowsAreMinor ? minorTile : majorTile) * job.tileRows.value();
  const int left = (job.rowsAreMinor ? majorTile : minorTile) * job.tileColumns.value();
  const int64_t first = int64_t{group} * job.matrices;
  const int matrices = partAt(first, job.batch, job.matrices);
  const int rows = partAt(top, job.rows, job.tileRows.value());
  const int columns = partAt(left, job.columns, job.tileColumns.value());

  const Bits* const from = job.from + (first * job.rows + top) * job.columns + left;
  Bits* const to = job.to + (first * job.columns + left) * job.rows + top;
  const Bits* const tile =
      job.staging.template fetch<kThreads>(shared, from, matrices * rows, columns);

  // A line is a row of the result. Lines go on from one matrix to the next.
  const int pitch = job.staging.pitch(), skip = rows * pitch - columns;
  const int lines = matrices * columns;
  const Sweep<kThreads> sweep(job.tileRows);
  const int64_t step = int64_t{sweep.step} * job.rows;
#pragma unroll 1
  for (int row = sweep.place; row < rows; row += kThreads) {
    Bits* at = to + int64_t{sweep.line} * job.rows + row;
    const auto move = [&](int line) {
      *at = tile[job.tileColumns.quotient(line) * skip + row * pitch + line];
      at += step;
    };
    int line = sweep.line;
#pragma unroll 1
    for (; line + 3 * sweep.step < lines; line += 4 * sweep.step) {
#pragma unroll
      for (int i = 0; i < 4; ++i) move(line + i * sweep.step);
    }
#pragma unroll 1
    for (; line < lines; line += sweep.step) move(line);
  }
}

template <class Bits>
void transpose(const Context& context, const MapParams& params, int64_t rows, int64_t columns) {
  constexpr int64_t kRoom = kTileBytes / sizeof(Bits);
  const auto stagingOf = [&](int64_t width) { return Staging<Bits>(width, columns, true); };
  int64_t width = columns;
  if (columns > kShortSide) {
    const int64_t beside = kRoom / (rows <= kShortSide ? rows : kSide);
    width = evenPart(columns, std::max<int64_t>(beside - Staging<Bits>::kChunk, 2 * kUnit), kUnit);
  }
  const Staging<Bits> staging = stagingOf(width);
  const int64_t fitting = kRoom / staging.pitch();
  const int64_t least = width < columns ? (rows <= kShortSide ? rows : kSide) : 2 * kUnit;
  const int64_t height = evenPart(rows, std::max(fitting, least), kUnit);
  const int64_t batch = params.axes.count / (rows * columns);
  const bool whole = height == rows && width == columns;
  const int64_t matrices = whole ? std::clamp<int64_t>(fitting / rows, 1, batch) : 1;

  // Tiles that share a sector then run at about the same time, whichever edge it lies on.
  const int64_t down = partsOf(rows, height), across = partsOf(columns, width);
  const Job<Bits> job{static_cast<const Bits*>(params.inputs[0].data),
                      static_cast<Bits*>(params.out.data),
                      batch,
                      static_cast<int>(rows),
                      static_cast<int>(columns),
                      static_cast<int>(matrices),
                      Divisor(height),
                      Divisor(width),
                      Divisor(std::min(down, across)),
                      Divisor(std::max(down, across)),
                      down <= across,
                      staging};
  const int64_t blocks = partsOf(batch, matrices) * down * across;
  launch<transposeKernel<Bits>>(context, {blocks, kThreads, staging.sharedBytes(matrices * height)},
                                job);
}

}  // namespace

bool tryTranspose(const Context& context, const MapParams& params) {
  const Axes& axes = params.axes;
  const Strided& from = params.inputs[0];
  if (params.op != MapOp::Copy || !from.data || from.type != params.out.type) return false;
  if (axes.rank < 2 || axes.rank > 3 || !isDense(axes, params.out)) return false;
  const int last = axes.rank - 1;
  const int64_t rows = axes.sizes[last], columns = axes.sizes[last - 1];
  if (from.strides[last] != columns || from.strides[last - 1] != 1) return false;
  if (axes.rank == 3 && from.strides[0] != rows * columns) return false;
  if (std::max(rows, columns) > INT32_MAX) return false;

  if (sizeOf(from.type) == 2) transpose<uint16_t>(context, params, rows, columns);
  if (sizeOf(from.type) == 4) transpose<uint32_t>(context, params, rows, columns);
  if (sizeOf(from.type) == 8) transpose<uint64_t>(context, params, rows, columns);
  return true;
}

}  // namespace batchlin::cuda
