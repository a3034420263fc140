// Copies a dense array with its axes in any other order, bit for bit.
//
// A tile is a box that takes in a long run of the input and a long run of the result, however many
// short axes each needs. It is read in the input's order and written in the result's, by way of
// shared memory. All tiles have one shape, the last on an axis overlapping its neighbour, so a
// thread works out its places once and uses them for many tiles. Bound by memory traffic.
#include <array>
#include <functional>
#include <numeric>

#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/strided/indexing.cuh"
#include "cuda/strided/routes.h"
#include "cuda/strided/words.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kPerThread = 8;
constexpr int kRoom = kThreads * kPerThread;  // Elements in a tile.
constexpr int kResident = 2;                  // Blocks that a multiprocessor holds.
constexpr int kSectorBytes = 32;
// The plain map does as well where the last axis stays, is whole chunks, and is this long.
constexpr int kLongRunBytes = 64;

// The axes along which a tile extends, fastest first in the order of one side.
struct Walk {
  int rank = 0;
  Divisor sizes[kMostAxes];
  uint32_t strides[kMostAxes], slots[kMostAxes];  // In global and in shared memory.
};

// An axis along which there are several tiles.
struct Cut {
  Divisor tiles;
  uint32_t size, lastStart, fromStride, toStride;
};

struct Job {
  Walk reading, writing;
  int volume, tiles, cutCount;
  Cut cuts[kMostAxes];
};

// Spreads every power-of-two stride over the banks.
__device__ __forceinline__ uint32_t swizzled(uint32_t slot) {
  return slot ^ ((slot >> 5 ^ slot >> 10) & 31);
}

// Of the thread's elements of a tile. Those past its end repeat the last.
__device__ __forceinline__ void locate(const Walk& walk, int volume,
                                       uint32_t (&offsets)[kPerThread],
                                       uint32_t (&slots)[kPerThread]) {
  uint32_t rest[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    rest[i] = min(static_cast<int>(threadIdx.x) + i * kThreads, volume - 1);
    offsets[i] = slots[i] = 0;
  }
#pragma unroll 1
  for (int axis = 0; axis < walk.rank; ++axis) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      const auto [above, position] = walk.sizes[axis].divide(rest[i]);
      rest[i] = above;
      offsets[i] += position * walk.strides[axis];
      slots[i] += position * walk.slots[axis];
    }
  }
#pragma unroll
  for (uint32_t& slot : slots) slot = swizzled(slot);
}

struct Corner {
  uint32_t from = 0, to = 0;

  __device__ Corner(const Job& job, uint32_t tile) {
#pragma unroll 1
    for (int axis = 0; axis < job.cutCount; ++axis) {
      const Cut& cut = job.cuts[axis];
      const auto [above, position] = cut.tiles.divide(tile);
      const uint32_t start = min(position * cut.size, cut.lastStart);
      tile = above;
      from += start * cut.fromStride;
      to += start * cut.toStride;
    }
  }
};

template <class Bits>
__global__ void __launch_bounds__(kThreads, kResident)
    permuteKernel(const Bits* from, Bits* to, const __grid_constant__ Job job) {
  __shared__ Bits staged[kRoom];
  uint32_t reads[kPerThread], writes[kPerThread], slots[kPerThread];
  locate(job.reading, job.volume, reads, slots);
  locate(job.writing, job.volume, writes, slots);
  awaitEarlierKernels();

  Bits elements[kPerThread];
  // Starts the loads of a tile, and gives its place in the result.
  const auto fetch = [&](int tile) {
    const Corner corner(job, tile);
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) elements[i] = from[corner.from + reads[i]];
    return corner.to;
  };
  uint32_t next = fetch(blockIdx.x);
#pragma unroll 1
  for (int tile = blockIdx.x; tile < job.tiles; tile += gridDim.x) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) staged[swizzled(threadIdx.x + i * kThreads)] = elements[i];
    __syncthreads();
    const uint32_t corner = next;
    if (tile + gridDim.x < job.tiles) next = fetch(tile + gridDim.x);
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      if (threadIdx.x + i * kThreads < job.volume) to[corner + writes[i]] = staged[slots[i]];
    }
    __syncthreads();
  }
}

using Order = std::array<int, kMostAxes>;  // Of the axes, fastest first.

Order orderOf(const Axes& axes, const Strided& operand) {
  Order order;
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.begin() + axes.rank,
                   [&](int a, int b) { return operand.strides[a] < operand.strides[b]; });
  return order;
}

// The least box with runs of about these lengths on the two sides. Cuts are even, and fall between
// sectors where they can.
Axes boxOf(const Axes& axes, const Order (&orders)[2], const int64_t (&runs)[2], int64_t sector) {
  Axes box = axes;
  std::fill_n(box.sizes, axes.rank, 1);
  for (int side = 0; side < 2; ++side) {
    int64_t inner = 1;
    for (int at = 0; at < axes.rank && 2 * inner <= runs[side]; ++at) {
      const int axis = orders[side][at];
      const int64_t size = axes.sizes[axis], most = runs[side] / inner;
      const int64_t unit = sector / std::gcd(sector, inner);
      const int64_t part = evenPart(size, most, size % unit == 0 && most >= unit ? unit : 1);
      box.sizes[axis] = std::max(box.sizes[axis], part);
      inner *= size;
    }
  }
  box.count = std::accumulate(box.sizes, box.sizes + axes.rank, int64_t{1}, std::multiplies());
  return box;
}

// Lengthens the two runs in turn, for as long as the box fits.
Axes tileOf(const Axes& axes, const Order (&orders)[2], int64_t sector) {
  int64_t runs[2] = {32, 32};
  for (bool grew = true; grew;) {
    grew = false;
    for (int side = 1; side >= 0; --side) {
      const int64_t before = runs[side];
      runs[side] += std::bit_floor<uint64_t>(before) / 4;
      const bool fits = runs[side] <= kRoom && boxOf(axes, orders, runs, sector).count <= kRoom;
      if (!fits) runs[side] = before;
      grew = grew || fits;
    }
  }
  return boxOf(axes, orders, runs, sector);
}

Job jobOf(const MapParams& params, const Order (&orders)[2]) {
  const Axes& axes = params.axes;
  const Strided* const sides[2] = {&params.inputs[0], &params.out};
  const Axes tile = tileOf(axes, orders, kSectorBytes / sizeOf(params.out.type));
  Job job{};
  job.volume = static_cast<int>(tile.count);
  job.tiles = 1;
  uint32_t slots[kMostAxes];
  for (int at = 0, slot = 1; at < axes.rank; slot *= tile.sizes[orders[0][at++]]) {
    slots[orders[0][at]] = slot;
  }
  for (int at = 0; at < axes.rank; ++at) {
    for (int side = 0; side < 2; ++side) {
      const int axis = orders[side][at];
      if (tile.sizes[axis] == 1) continue;
      Walk& walk = side == 0 ? job.reading : job.writing;
      walk.sizes[walk.rank] = Divisor(tile.sizes[axis]);
      walk.strides[walk.rank] = static_cast<uint32_t>(sides[side]->strides[axis]);
      walk.slots[walk.rank++] = slots[axis];
    }
  }
  // Tiles that are near on either side run at about the same time, as they may share sectors.
  Order cuts = orders[1];
  const auto nearest = [&](int axis) {
    return std::min(sides[0]->strides[axis], sides[1]->strides[axis]) * tile.sizes[axis];
  };
  std::stable_sort(cuts.begin(), cuts.begin() + axes.rank,
                   [&](int a, int b) { return nearest(a) < nearest(b); });
  for (int at = 0; at < axes.rank; ++at) {
    const int axis = cuts[at];
    const int64_t size = tile.sizes[axis], tiles = partsOf(axes.sizes[axis], size);
    if (tiles == 1) continue;
    job.cuts[job.cutCount++] = {Divisor(tiles), static_cast<uint32_t>(size),
                                static_cast<uint32_t>(axes.sizes[axis] - size),
                                static_cast<uint32_t>(sides[0]->strides[axis]),
                                static_cast<uint32_t>(sides[1]->strides[axis])};
    job.tiles *= static_cast<int>(tiles);
  }
  return job;
}

bool isDenseInOrder(const Axes& axes, const Strided& operand, const Order& order) {
  int64_t stride = 1;
  for (int at = 0; at < axes.rank; stride *= axes.sizes[order[at++]]) {
    if (operand.strides[order[at]] != stride) return false;
  }
  return true;
}

}  // namespace

bool tryPermute(const Context& context, const MapParams& params) {
  const Axes& axes = params.axes;
  const Strided& from = params.inputs[0];
  if (params.op != MapOp::Copy || !from.data || from.type != params.out.type) return false;
  if (axes.count <= kRoom || axes.count > INT32_MAX) return false;
  if (isDense(axes, from) || !isDense(axes, params.out)) return false;
  const int64_t lastBytes = axes.sizes[axes.rank - 1] * sizeOf(from.type);
  if (from.strides[axes.rank - 1] == 1 && lastBytes % 16 == 0 && lastBytes >= kLongRunBytes) {
    return false;
  }
  const Order orders[2] = {orderOf(axes, from), orderOf(axes, params.out)};
  if (!isDenseInOrder(axes, from, orders[0])) return false;

  const Job job = jobOf(params, orders);
  const int blocks = std::min<int>(job.tiles, context.facts.multiprocessors * kResident);
  withWord(sizeOf(from.type), [&]<class Bits>() {
    if constexpr (sizeof(Bits) < 16) {
      launch<permuteKernel<Bits>>(context, {blocks, kThreads}, static_cast<const Bits*>(from.data),
                                  static_cast<Bits*>(params.out.data), job);
    }
  });
  return true;
}

}  // namespace batchlin::cuda
