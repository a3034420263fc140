// Merges pairs of nodes of a divided bidiagonal, after Gu and Eisenstat.
//
// In its children's vectors a node is a diagonal with one dense row z. A slot with a negligible z
// is finished. Slots with nearly equal values form a group, which is one pole of the secular
// equation: its first slot receives the root, and the others span what is orthogonal to its z.
// The z for which the computed roots are exact then gives vectors that are orthogonal.
#include <bit>

#include "cuda/common/launch.cuh"
#include "cuda/svd/secular.cuh"
#include "cuda/svd/steps.h"

namespace batchlin::cuda::singular {
namespace {

constexpr int kThreads = 128;
constexpr int kNoGroup = -1;

template <class T>
struct Node {
  T scale, total;  // A power of two by which its numbers are divided, and the sum of z^2.
  int poles;
};

template <class T>
struct Slot {
  int group, place;
  T z;       // As the children give it.
  T before;  // The sum of z^2 over the earlier slots of its group.

  __device__ bool hasRoot() const { return group != kNoGroup && before == 0; }
};

// What a slot gives to the vector of each root.
template <class T>
struct alignas(2 * sizeof(T)) Term {
  T d, z;
};

// Arrays have an entry for each slot of the level, but for `nodes`.
template <class T>
struct Merge {
  Level<T> level;
  int* order;
  Node<T>* nodes;
  Slot<T>* slots;
  Pole<T>* poles;
  Root<T>* roots;
  Term<T>* terms;
  T* edges;  // The left child's first row of V, and the right child's last.
  T *weights, *s;
};

// The slot that `width` lanes share. Lanes past the level's end repeat its last, and write nothing.
struct Seat {
  int64_t node, base;  // And the node's first slot.
  int slot, lane;
  bool real;

  template <class T>
  __device__ Seat(const Level<T>& level, int width) {
    const int64_t index = (int64_t{blockIdx.x} * kThreads + threadIdx.x) >> (__ffs(width) - 1);
    const int64_t own = min(index, level.slots() - 1);
    node = own / level.size, base = node * level.size;
    slot = static_cast<int>(own - base), lane = threadIdx.x & (width - 1), real = index == own;
  }

  __device__ bool writes() const { return real && lane == 0; }
};

// order[place] becomes the slot, within its node, whose value has that place as the values rise.
// With `merging`, the left child's null vector comes first.
template <class T>
__global__ void __launch_bounds__(kThreads)
    sortValues(const Level<T> level, bool merging, int width, int* order) {
  const Seat seat(level, width);
  const int rest = level.order - static_cast<int>(seat.base % level.padded);
  const int null = merging ? level.size / 2 - 1 : -1;
  const auto keyOf = [&](int i) {
    const T value = level.values[seat.base + i];
    return i == null ? T(-1) : i < rest ? value : T(INFINITY);
  };
  awaitEarlierKernels();
  const T own = keyOf(seat.slot);
  int place = 0;
#pragma unroll 4
  for (int i = seat.lane; i < level.size; i += width) {
    const T key = keyOf(i);
    place += i > seat.slot ? key <= own : key < own;
  }
  place = sumOfLanes(place, width);
  if (seat.writes()) order[seat.base + place] = seat.slot;
}

// A warp walks a node's slots as their values rise, and forms the groups.
template <class T>
__global__ void __launch_bounds__(kThreads) deflate(const __grid_constant__ Merge<T> job) {
  constexpr T kTolerance = 2 * kEpsilon<T>;
  const Level<T>& level = job.level;
  const int64_t node = int64_t{blockIdx.x} * (kThreads / kWarpSize) + warpId();
  const int64_t base = node * level.size;
  awaitEarlierKernels();
  if (base >= level.slots()) return;
  const int half = level.size / 2, start = static_cast<int>(base % level.padded);
  const int used = min(level.size, level.order - start);
  const bool joins = used > half;
  const int64_t middle = base / level.padded * level.order + start + half - 1;
  const T alpha = joins ? level.d[middle] : T(0), beta = joins ? level.e[middle] : T(0);
  const T top = joins ? level.values[base + job.order[base + used - 1]] : T(0);
  const T most = fmax(top, fmax(fabs(alpha), fabs(beta)));
  // The whole matrix has a norm of at least 1, beside which a fainter node is zeros.
  const T scale = most > kFaintSquare<T> ? scalbn(T(1), ilogb(most)) : T(0);
  const T shrink = scale > 0 ? 1 / scale : T(0);

  int group = kNoGroup;
  T pole = -1, squares = 0, total = 0;
  for (int first = 0; first < level.size; first += kWarpSize) {
    const int place = first + laneId();
    const int i = job.order[base + min(place, level.size - 1)];
    const T inner = i < half ? level.last[base + i] : level.first[base + i];
    const T d = place == 0 ? T(0) : level.values[base + i] * shrink;
    Slot<T> slot{kNoGroup, place, (i < half ? alpha : beta) * shrink * inner, 0};
    if (place == 0) slot.z = copysign(fmax(fabs(slot.z), kTolerance), slot.z);
    const bool counts = joins && place < used && fabs(slot.z) >= kTolerance;
    for (unsigned lanes = __ballot_sync(kAllLanes, counts); lanes != 0; lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      const T value = __shfl_sync(kAllLanes, d, lane), z = __shfl_sync(kAllLanes, slot.z, lane);
      if (value - pole > kTolerance) ++group, pole = value, squares = 0;
      if (lane == laneId()) slot.group = group, slot.before = squares;
      squares = fma(z, z, squares), total = fma(z, z, total);
      if (laneId() == 0) job.poles[base + group] = {pole, squares};
    }
    if (place < level.size) {
      job.slots[base + i] = slot;
      job.edges[base + i] = i < half ? level.first[base + i] : level.last[base + i];
    }
  }
  if (laneId() == 0) job.nodes[node] = {scale, total, group + 1};
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    findRoots(const __grid_constant__ Merge<T> job, int width) {
  const Seat seat(job.level, width);
  awaitEarlierKernels();
  const Node<T> node = job.nodes[seat.node];
  const Root<T> root =
      findRoot(job.poles + seat.base, node.poles, seat.slot, node.total, width, job.level.fault);
  if (seat.writes()) job.roots[seat.base + seat.slot] = root;
}

// Löwner's formula. Each root is paired with the pole beyond it, so that every factor is below 1.
// Slots also take their new values here.
template <class T>
__global__ void __launch_bounds__(kThreads)
    recoverRow(const __grid_constant__ Merge<T> job, int width) {
  // Above every root.
  constexpr T kFarPole = 16;
  const Seat seat(job.level, width);
  awaitEarlierKernels();
  const Slot<T> slot = job.slots[seat.base + seat.slot];
  const Pole<T>* const poles = job.poles + seat.base;
  const int count = slot.group == kNoGroup ? 0 : job.nodes[seat.node].poles;
  const Pole<T> own = count > 0 ? poles[slot.group] : Pole<T>{kFarPole, 1};
  T product = 1;
#pragma unroll 4
  for (int k = seat.lane; k < count; k += width) {
    const T beyond = poles[k < slot.group ? k : min(k + 1, count - 1)].d;
    const T span = k < count - 1 ? (own.d - beyond) * (own.d + beyond) : T(-1);
    product *= job.roots[seat.base + k].below(own.d) / span;
  }
  for (int step = width / 2; step > 0; step /= 2) {
    product *= __shfl_xor_sync(kAllLanes, product, step);
  }
  const T z = count > 0 ? slot.z * sqrt(product / own.square) : T(0);
  if (!seat.writes()) return;
  job.terms[seat.base + seat.slot] = {own.d, z};
  if (!slot.hasRoot()) return;
  job.level.values[seat.base + seat.slot] =
      job.roots[seat.base + slot.group].value() * job.nodes[seat.node].scale;
}

// Each slot's new vectors in terms of the children's, and from them its edges.
template <class T>
__global__ void __launch_bounds__(kThreads)
    combine(const __grid_constant__ Merge<T> job, int width) {
  const Level<T>& level = job.level;
  const Seat seat(level, width);
  const int half = level.size / 2;
  awaitEarlierKernels();
  const Slot<T>* const slots = job.slots + seat.base;
  const bool falls = job.s && seat.slot < level.order;
  const int slot = falls ? job.order[seat.base + level.order - 1 - seat.slot] : seat.slot;
  if (falls && seat.writes()) {
    job.s[seat.node * level.order + seat.slot] = level.values[seat.base + slot];
  }
  if (job.s && !job.weights) return;
  const Slot<T> own = slots[slot];
  const bool hasRoot = own.hasRoot();
  const Root<T> root = hasRoot ? job.roots[seat.base + own.group] : Root<T>{0, 0};
  // The offset keeps the largest entry's square in range. The dense row is the left null slot's.
  const auto entries = [&](int i) -> Term<T> {
    if (hasRoot) {
      const Term<T> term = job.terms[seat.base + i];
      const T v = term.z * (root.offset * reciprocal(root.below(term.d)));
      return {i == half - 1 ? -root.offset : term.d * v, v};
    }
    if (own.group == kNoGroup) return {T(i == slot), T(i == slot)};
    const bool earlier = slots[i].group == own.group && slots[i].place < own.place;
    const T v = i == slot ? T(-1) : earlier ? slots[i].z * own.z / own.before : T(0);
    // Rows of the first group are negligible, but for the dense one, and are left as they are.
    return {own.group == 0 ? T(i == slot) : v, v};
  };

  // Near the pole at 0, the entries of u are as small as the root.
  const T lift = hasRoot ? inverseRoot(fma(root.origin, root.origin, root.offset)) : T(1);
  T uSquares = 0, vSquares = 0, first = 0, last = 0;
#pragma unroll 2
  for (int i = seat.lane; i < level.size; i += width) {
    const auto [u, v] = entries(i);
    uSquares = fma(u * lift, u * lift, uSquares), vSquares = fma(v, v, vSquares);
    const T edge = v * job.edges[seat.base + i];
    first += i < half ? edge : T(0), last += i < half ? T(0) : edge;
  }
  const T uScale = lift / sqrt(sumOfLanes(uSquares, width));
  const T vScale = 1 / sqrt(sumOfLanes(vSquares, width));
  first = sumOfLanes(first, width), last = sumOfLanes(last, width);
  if (seat.writes()) {
    const int64_t at = seat.base + seat.slot;
    level.first[at] = first * vScale, level.last[at] = last * vScale;
  }
  if (!job.weights || !seat.real) return;
  T* const row = job.weights + seat.base * level.size + int64_t{seat.slot} * half;
  const int64_t toRight = int64_t{level.size - 1} * half, toV = level.slots() * level.size;
#pragma unroll 2
  for (int i = seat.lane; i < level.size; i += width) {
    const auto [u, v] = entries(i);
    T* const to = row + i + (i < half ? 0 : toRight);
    to[0] = u * uScale, to[toV] = v * vScale;
  }
}

template <class T>
int widthOf(const Level<T>& level, int termsPerLane) {
  const unsigned lanes = std::clamp(level.size / termsPerLane, 1, kWarpSize);
  return static_cast<int>(std::bit_floor(lanes));
}

template <class T>
LaunchShape shapeOf(const Level<T>& level, int width) {
  return {ceilDiv(level.slots() * width, kThreads), kThreads};
}

}  // namespace

template <class T>
void mergeNodes(const Context& context, const Level<T>& level, int termsPerLane, T* weights, T* s) {
  // Lanes that write a sector of memory together.
  constexpr int kLeastWriters = 8;
  const int64_t count = level.slots(), nodeCount = count / level.size;
  const Scratch<int> order(context, count);
  const Scratch<Node<T>> nodes(context, nodeCount);
  const Scratch<Slot<T>> slots(context, count);
  const Scratch<Pole<T>> poles(context, count);
  const Scratch<Root<T>> roots(context, count);
  const Scratch<Term<T>> terms(context, count);
  const Scratch<T> edges(context, count);
  const Merge<T> job{level,       order.get(), nodes.get(), slots.get(), poles.get(),
                     roots.get(), terms.get(), edges.get(), weights,     s};
  const int width = widthOf(level, termsPerLane), writers = std::max(width, kLeastWriters);

  launch<sortValues<T>>(context, shapeOf(level, width), level, true, width, job.order);
  launch<deflate<T>>(context, {ceilDiv(nodeCount, kThreads / kWarpSize), kThreads}, job);
  launch<findRoots<T>>(context, shapeOf(level, width), job, width);
  launch<recoverRow<T>>(context, shapeOf(level, width), job, width);
  if (s) launch<sortValues<T>>(context, shapeOf(level, width), level, false, width, job.order);
  launch<combine<T>>(context, shapeOf(level, writers), job, writers);
}

template void mergeNodes(const Context&, const Level<float>&, int, float*, float*);
template void mergeNodes(const Context&, const Level<double>&, int, double*, double*);

}  // namespace batchlin::cuda::singular
