// Divide and conquer for tridiagonal matrices of any order.
//
// A matrix is padded to a power of two of equal leaves, which blocks solve on chip. Each level
// above takes the three steps of secular.cuh with a thread to an entry, and then one batched
// product: the vectors of each part times its half of the rows of the merge's. The padding is
// joined to nothing, and its eigenvalues sort last.
#pragma nv_diag_suppress 554
#include "cuda/common/launch.cuh"
#include "cuda/eigh/conquer.cuh"
#include "cuda/eigh/tridiagonal.h"
#include "cuda/matmul/block_product.h"
#include "cuda/runtime/memory_pool.h"

namespace batchlin::cuda::eigen {
namespace {

constexpr int kMostLeaf = 64;
constexpr int kThreads = 64, kTearThreads = 256;
constexpr int kPadding = 4;  // Above the eigenvalues of a scaled matrix.

int levelsOf(int n) {
  int levels = 1;
  while (n > kMostLeaf << levels) ++levels;
  return levels;
}

// Arrays of [batch][order].
template <class T>
struct Entries {
  Row<T>* rows;
  Solved<T>* solved;
  Pole<T>* poles;
  Root<T>* roots;
  Eigenpair<T>* pairs;
  T* beside;
  T* largest;    // [batch]
  int* sources;  // Of the last merge's columns, in the order of their values.
  int64_t count;
  int order;

  static constexpr size_t kBytes = sizeof(Row<T>) + sizeof(Solved<T>) + sizeof(Pole<T>) +
                                   sizeof(Root<T>) + sizeof(Eigenpair<T>) + 2 * sizeof(T) +
                                   sizeof(int);

  Entries(std::byte* memory, int64_t batch, int order) : count(batch * order), order(order) {
    const auto take = [&]<class Element>(Element*& array) {
      array = reinterpret_cast<Element*>(memory);
      memory += count * sizeof(Element);
    };
    take(rows), take(solved), take(poles), take(roots), take(pairs), take(beside), take(largest);
    take(sources);
  }

  // Of the merge that makes parts of `size`. Its first entry is at - index.
  __device__ MergeEntry<T> entryAt(int64_t at, int size) const {
    const int index = at % size;
    return {index, size / 2, size, beside[at - index + size / 2 - 1]};
  }

  __device__ void setPair(int64_t at, const Eigenpair<T>& pair, int nextSize) const {
    pairs[at] = pair;
    poles[at] = entryAt(at, nextSize).poleOf(pair);
  }
};

__device__ int64_t ownEntry() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

// Scales and pads a matrix, and takes from its diagonal what the merges will add.
template <class T>
__global__ void tearKernel(const TridiagonalJob<T> job, const Entries<T> entries) {
  __shared__ T room[kTearThreads / kWarpSize];
  const int64_t member = blockIdx.x;
  const int n = job.n;
  const T* const diagonal = job.diagonal + member * n;
  const auto beside = [&](int i) { return i >= 0 && i < n - 1 ? job.beside[member * n + i] : 0; };
  awaitEarlierKernels();
  T largest = 0;
  for (int i = threadIdx.x; i < n; i += kTearThreads) {
    largest = fmax(largest, fmax(sizeOf(diagonal[i]), sizeOf(beside(i))));
  }
  largest = foldBlock(largest, room, Larger{});
  if (threadIdx.x == 0) entries.largest[member] = largest;
  const Scale<T> scale(largest);
  for (int i = threadIdx.x; i < entries.order; i += kTearThreads) {
    const T above = scale.apply(beside(i - 1)), below = scale.apply(beside(i));
    entries.beside[member * entries.order + i] = below;
    entries.pairs[member * entries.order + i].value =
        i < n ? scale.apply(diagonal[i]) - fabs(above) - fabs(below) : kPadding;
  }
}

template <class T>
__global__ void __launch_bounds__(kMostLeaf)
    leafKernel(const Entries<T> entries, int leaf, T* vectors, int32_t* fault) {
  extern __shared__ uint4 shared[];
  const CrewMemory<T> memory(reinterpret_cast<T*>(shared), blockDim.x, leaf);
  const int j = threadIdx.x;
  const int64_t first = int64_t{blockIdx.x} * leaf;
  awaitEarlierKernels();
  if (j < leaf) memory.beside[j] = entries.beside[first + j];
  const T torn = j < leaf ? entries.pairs[first + j].value : 0;
  const Eigenpair<T> pair = conquer<kMostLeaf>(memory, leaf, torn, vectors != nullptr, fault);
  if (j >= leaf) return;
  entries.setPair(first + j, pair, 2 * leaf);
  if (!vectors) return;
#pragma unroll 4
  for (int r = 0; r < leaf; ++r)
    vectors[(first + r) * leaf + j] = memory.lines[j * memory.pitch + r];
}

template <class T>
__global__ void rootsKernel(const Entries<T> entries, int size, int32_t* fault) {
  const int64_t at = ownEntry();
  awaitEarlierKernels();
  if (at >= entries.count) return;
  const MergeEntry<T> entry = entries.entryAt(at, size);
  const Solved<T> solved =
      solveEntry(entries.poles + at - entry.index, entry, entries.pairs[at], fault);
  entries.solved[at] = solved, entries.roots[at] = solved.root;
}

template <class T>
__global__ void rowsKernel(const Entries<T> entries, int size) {
  const int64_t at = ownEntry();
  awaitEarlierKernels();
  if (at >= entries.count) return;
  const MergeEntry<T> entry = entries.entryAt(at, size);
  const int64_t first = at - entry.index;
  entries.rows[at] = rowOf(entries.poles + first, entries.roots + first, entry, entries.pairs[at],
                           entries.solved[at]);
}

template <class T>
__global__ void sortKernel(const TridiagonalJob<T> job, const Entries<T> entries) {
  const int64_t at = ownEntry(), member = at / entries.order, first = member * entries.order;
  awaitEarlierKernels();
  if (at >= entries.count) return;
  const auto value = [&](int i) {
    const Root<T> root = entries.roots[first + i];
    return root.origin + root.offset;
  };
  const int index = at - first, rank = rankOf<T>(index, entries.order, value);
  entries.sources[first + rank] = index;
  if (rank < job.n) {
    job.values[member * job.n + rank] = Scale<T>(entries.largest[member]).undo(value(index));
  }
}

template <class T>
__global__ void columnsKernel(const Entries<T> entries, int size, T* merged) {
  const int64_t at = ownEntry();
  awaitEarlierKernels();
  if (at >= entries.count) return;
  MergeEntry<T> entry = entries.entryAt(at, size);
  const int place = entry.index;
  const int64_t first = at - place;
  if (size == entries.order) entry.index = entries.sources[at];
  const Row<T>* __restrict__ const rows = entries.rows + first;
  const Column<T> column(rows, entry, entries.roots[first + entry.index]);
  if (size < entries.order) entries.setPair(at, column.pair(), 2 * size);
  if (!merged) return;
  T* const to = merged + first * size + place;
  // Rows are read in runs, since a store would hold up the loads behind it.
  constexpr int kRun = 4;
  for (int top = 0; top < size; top += kRun) {
    T run[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i) run[i] = column(rows[min(top + i, size - 1)], top + i);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (top + i < size) to[int64_t{top + i} * size] = run[i] * column.scale();
    }
  }
}

}  // namespace

int paddedOrder(int n) {
  const int step = std::max(1 << levelsOf(n), 4);
  return ceilDiv(n, step) * step;
}

template <class T>
void solveTridiagonal(const Context& context, const TridiagonalJob<T>& job) {
  const int levels = levelsOf(job.n), order = paddedOrder(job.n), leaf = order >> levels;
  const Workspace memory(context.pool, job.batch * order * Entries<T>::kBytes);
  const Entries<T> entries(memory.data(), job.batch, order);
  const size_t squares = job.vectors ? entries.count * order * sizeof(T) : 0;
  const Workspace merges(context.pool, squares), halves(context.pool, squares / 2);
  T* const merged = reinterpret_cast<T*>(merges.data());
  // The levels take turns, so that the last one ends in the result.
  T *parts = job.vectors, *next = reinterpret_cast<T*>(halves.data());
  if (levels % 2 == 1) std::swap(parts, next);

  launch<tearKernel<T>>(context, {job.batch, kTearThreads}, job, entries);
  const int crew = Crew<kMostLeaf>::sizeFor(leaf);
  const size_t leafBytes = CrewMemory<T>::elementsFor(crew, parts ? leaf : 0, leaf) * sizeof(T);
  launch<leafKernel<T>>(context, {job.batch << levels, crew, leafBytes}, entries, leaf, parts,
                        job.fault);
  const LaunchShape shape{ceilDiv(entries.count, kThreads), kThreads};
  for (int64_t half = leaf; half < order; half *= 2) {
    const int size = 2 * half;
    launch<rootsKernel<T>>(context, shape, entries, size, job.fault);
    if (size == order) launch<sortKernel<T>>(context, shape, job, entries);
    if (size == order && !job.vectors) return;
    launch<rowsKernel<T>>(context, shape, entries, size);
    launch<columnsKernel<T>>(context, shape, entries, size, merged);
    if (!job.vectors) continue;
    blockProduct<T>(context, entries.count / half, half, size, half, 1,
                    {parts, half, 1, half * half}, {merged, size, 1, half * size}, 0,
                    {next, size, 1, half * size}, job.planned * order / half);
    std::swap(parts, next);
  }
}

template void solveTridiagonal(const Context&, const TridiagonalJob<float>&);
template void solveTridiagonal(const Context&, const TridiagonalJob<double>&);

}  // namespace batchlin::cuda::eigen
