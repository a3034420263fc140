// Divide and conquer for tridiagonal matrices of any order.
//
// A matrix is padded to a power of two of equal leaves, which blocks solve on chip. Each level
// above takes the three steps of secular.cuh with a thread or a warp to an entry, and then one
// batched product: the vectors of each part times its half of the rows of the merge's. The padding
// is joined to nothing, and its eigenvalues sort last.
#include "cuda/common/launch.cuh"
#include "cuda/eigh/conquer.cuh"
#include "cuda/eigh/tridiagonal.h"
#include "cuda/matmul/block_product.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda::eigen {
namespace {

constexpr int kMostLeaf = 64;
constexpr int kThreads = 128, kTearThreads = 256;
// A warp to an entry spends more on its sums, but takes only as many steps as its own root needs.
constexpr int kWarpsFromSize = 512, kWarpsUpToEntries = 128;  // The latter for each multiprocessor.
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
  int count, order;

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
  __device__ MergeEntry<T> entryAt(int at, int size) const {
    const int index = at % size;
    return {index, size / 2, size, beside[at - index + size / 2 - 1]};
  }

  __device__ void setPair(int at, const Eigenpair<T>& pair, int nextSize) const {
    pairs[at] = pair;
    poles[at] = entryAt(at, nextSize).poleOf(pair);
  }
};

template <int Lanes>
__device__ int ownEntry() {
  return blockIdx.x * (kThreads / Lanes) + (Lanes == 1 ? threadIdx.x : warpId());
}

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
  largest = foldBlock<kTearThreads / kWarpSize>(largest, room, Larger{});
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

template <class T, int Lanes>
__global__ void rootsKernel(const Entries<T> entries, int size, int32_t* fault) {
  const int at = ownEntry<Lanes>();
  awaitEarlierKernels();
  if (at >= entries.count) return;
  const MergeEntry<T> entry = entries.entryAt(at, size);
  const Solved<T> solved =
      solveEntry<Lanes>(entries.poles + at - entry.index, entry, entries.pairs[at], fault);
  if (laneId() % Lanes == 0) entries.solved[at] = solved, entries.roots[at] = solved.root;
}

template <class T, int Lanes>
__global__ void rowsKernel(const Entries<T> entries, int size) {
  const int at = ownEntry<Lanes>();
  awaitEarlierKernels();
  if (at >= entries.count) return;
  const MergeEntry<T> entry = entries.entryAt(at, size);
  const int first = at - entry.index;
  const Row<T> row = rowOf<Lanes>(entries.poles + first, entries.roots + first, entry,
                                  entries.pairs[at], entries.solved[at]);
  if (laneId() % Lanes == 0) entries.rows[at] = row;
}

template <class T, int Lanes>
__global__ void sortKernel(const TridiagonalJob<T> job, const Entries<T> entries) {
  const int at = ownEntry<Lanes>(), member = at / entries.order, first = member * entries.order;
  awaitEarlierKernels();
  if (at >= entries.count) return;
  const auto value = [&](int i) {
    const Root<T> root = entries.roots[first + i];
    return root.origin + root.offset;
  };
  const int index = at - first, rank = rankOf<T, Lanes>(index, entries.order, value);
  if (laneId() % Lanes > 0) return;
  entries.sources[first + rank] = index;
  if (rank < job.n) {
    job.values[int64_t{member} * job.n + rank] =
        Scale<T>(entries.largest[member]).undo(value(index));
  }
}

// The upper and the lower half of each merge's vectors, laid out for adjacent lanes to write.
template <int Lanes, class T>
__host__ __device__ Block<T> halvesOf(T* merged, int64_t half) {
  return {merged, Lanes == 1 ? 2 * half : 1, Lanes == 1 ? 1 : half, 2 * half * half};
}

template <class T, int Lanes>
__global__ void columnsKernel(const Entries<T> entries, int size, T* merged) {
  const int at = ownEntry<Lanes>();
  awaitEarlierKernels();
  if (at >= entries.count) return;
  MergeEntry<T> entry = entries.entryAt(at, size);
  const int place = entry.index;
  const int first = at - place;
  if (size == entries.order) entry.index = entries.sources[at];
  const Row<T>* const rows = entries.rows + first;
  const Column<T, Lanes> column(rows, entry, entries.roots[first + entry.index]);
  if (size < entries.order && laneId() % Lanes == 0) entries.setPair(at, column.pair(), 2 * size);
  if (!merged) return;
  const int half = size / 2;
  const Block<T> halves = halvesOf<Lanes>(merged + int64_t{first} * size, half);
  // Rows are read in runs, since a store would hold up the loads behind it.
  constexpr int kRun = 4;
  for (int part = 0; part < 2; ++part) {
    T* const to = halves.at + part * halves.member + place * halves.column;
    for (int top = laneId() % Lanes; top < half; top += kRun * Lanes) {
      T run[kRun];
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        const int row = part * half + min(top + i * Lanes, half - 1);
        run[i] = column(rows[row], row);
      }
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        if (top + i * Lanes < half) to[(top + i * Lanes) * halves.row] = run[i] * column.scale();
      }
    }
  }
}

// Merges parts of `half` rows in pairs. Gives the halves of the merges' vectors, if there are any.
template <int Lanes, class T>
Block<T> mergeLevel(const Context& context, const TridiagonalJob<T>& job, const Entries<T>& entries,
                    int half, T* merged) {
  const LaunchShape shape{ceilDiv(entries.count, kThreads / Lanes), kThreads};
  const int size = 2 * half;
  launch<rootsKernel<T, Lanes>>(context, shape, entries, size, job.fault);
  if (size == entries.order) launch<sortKernel<T, Lanes>>(context, shape, job, entries);
  if (size < entries.order || merged) {
    launch<rowsKernel<T, Lanes>>(context, shape, entries, size);
    launch<columnsKernel<T, Lanes>>(context, shape, entries, size, merged);
  }
  return halvesOf<Lanes>(merged, half);
}

}  // namespace

int paddedOrder(int n) {
  const int step = std::max(1 << levelsOf(n), 4);
  return ceilDiv(n, step) * step;
}

template <class T>
void solveTridiagonal(const Context& context, const TridiagonalJob<T>& job) {
  const int levels = levelsOf(job.n), order = paddedOrder(job.n), leaf = order >> levels;
  requirePlan(job.batch * order <= 1 << 30, "a group is too large");
  const Workspace memory(context.pool, job.batch * order * Entries<T>::kBytes);
  const Entries<T> entries(memory.data(), job.batch, order);
  const size_t squares = job.vectors ? job.batch * order * order * sizeof(T) : 0;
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
  const bool few = job.planned * order <= kWarpsUpToEntries * context.facts.multiprocessors;
  for (int64_t half = leaf; half < order; half *= 2) {
    const auto merge =
        few || 2 * half >= kWarpsFromSize ? mergeLevel<kWarpSize, T> : mergeLevel<1, T>;
    const Block<T> halves = merge(context, job, entries, half, merged);
    if (!job.vectors) continue;
    blockProduct<T>(context, entries.count / half, half, 2 * half, half, 1,
                    {parts, half, 1, half * half}, halves, 0, {next, 2 * half, 1, halves.member},
                    job.planned * order / half);
    std::swap(parts, next);
  }
}

template void solveTridiagonal(const Context&, const TridiagonalJob<float>&);
template void solveTridiagonal(const Context&, const TridiagonalJob<double>&);

}  // namespace batchlin::cuda::eigen
