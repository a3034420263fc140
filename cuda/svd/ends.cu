// What comes before and after the SVD of a large matrix: scaling, signs and NaN.
#include "cuda/svd/entries.cuh"
#include "cuda/svd/steps.h"

namespace batchlin::cuda::singular {
namespace {

template <class T>
__device__ __forceinline__ int exponentOf(const Unscaled<T>& from, const Entry& entry) {
  return from.exponents ? from.exponents[entry.member * from.exponentStride + entry.column] : 0;
}

// A warp takes this many of a member's entries, so that few contend for its key.
constexpr int kMeasuredEntries = 2048;

template <class T>
__global__ void __launch_bounds__(kEntryThreads)
    measure(const Unscaled<T> from, int64_t runs, int* keys) {
  constexpr int kLoads = 8;
  const int64_t task = int64_t{blockIdx.x} * (kEntryThreads / kWarpSize) + warpId();
  awaitEarlierKernels();
  if (task >= from.batch * runs) return;
  const int64_t first = task % runs * kMeasuredEntries + laneId();
  Entry entry{task / runs, first / from.n, first % from.n};
  const int down = kWarpSize / from.n, across = kWarpSize % from.n;
  int key = 0;
#pragma unroll 1
  for (int done = 0; done < kMeasuredEntries && entry.row < from.m; done += kLoads * kWarpSize) {
    T values[kLoads] = {};
    int exponents[kLoads] = {};
#pragma unroll
    for (int l = 0; l < kLoads; ++l) {
      if (entry.row < from.m) values[l] = at(from.a, entry), exponents[l] = exponentOf(from, entry);
      entry.row += down, entry.column += across;
      if (entry.column >= from.n) entry.column -= from.n, ++entry.row;
    }
#pragma unroll
    for (int l = 0; l < kLoads; ++l) {
      const Magnitude own = Magnitude::of(fabs(values[l]));
      key = max(key, own.blank() ? own.key : own.key + exponents[l]);
    }
  }
  key = __reduce_max_sync(kAllLanes, key);
  if (laneId() == 0) raiseKey(keys + entry.member, key);
}

// A thread writes one place in a few lines. Where it transposes, it so reads a whole sector.
template <class T>
struct Normalise {
  static constexpr int kLines = 8;

  Unscaled<T> from;
  MatrixBatch<T> to;
  const int* keys;
  bool inRows;

  __device__ void operator()(const Entry& run) const {
    const Magnitude whole{keys[run.member]};
    const auto entryOf = [&](int l) {
      const int64_t line = run.row * kLines + l;
      return inRows ? Entry{run.member, line, run.column} : Entry{run.member, run.column, line};
    };
    T values[kLines] = {};
#pragma unroll
    for (int l = 0; l < kLines; ++l) {
      const Entry entry = entryOf(l);
      if (entry.row >= from.m || entry.column >= from.n || whole.blank()) continue;
      values[l] = scalbn(at(from.a, entry), exponentOf(from, entry) - whole.exponent());
    }
#pragma unroll
    for (int l = 0; l < kLines; ++l) {
      if (run.row * kLines + l < (inRows ? from.m : from.n)) at(to, entryOf(l)) = values[l];
    }
  }
};

template <class T>
struct Copy {
  MatrixBatch<const T> from;
  MatrixBatch<T> to;

  __device__ void operator()(const Entry& entry) const { at(to, entry) = at(from, entry); }
};

template <class T>
struct Identity {
  MatrixBatch<T> x;

  __device__ void operator()(const Entry& entry) const { at(x, entry) = entry.row == entry.column; }
};

// A warp finds the first entry of largest magnitude in each `segment` entries of each row.
template <class T>
__global__ void __launch_bounds__(kEntryThreads)
    findLargest(const T* x, int64_t rows, int64_t length, int segment, T* largest) {
  const int64_t segments = ceilDiv(length, segment);
  const int64_t task = int64_t{blockIdx.x} * (kEntryThreads / kWarpSize) + warpId();
  awaitEarlierKernels();
  if (task >= rows * segments) return;
  const int64_t start = task % segments * segment;
  const T* const run = x + task / segments * length + start;
  const int count = static_cast<int>(min(int64_t{segment}, length - start));
  T best = 0;
  int where = 0;
#pragma unroll 4
  for (int i = laneId(); i < count; i += kWarpSize) {
    const T own = run[i];
    if (fabs(own) > fabs(best)) best = own, where = i;
  }
  for (int step = kWarpSize / 2; step > 0; step /= 2) {
    const T other = __shfl_xor_sync(kAllLanes, best, step);
    const int there = __shfl_xor_sync(kAllLanes, where, step);
    if (fabs(other) > fabs(best) || (fabs(other) == fabs(best) && there < where)) {
      best = other, where = there;
    }
  }
  if (laneId() == 0) largest[task] = best;
}

template <class T>
Scratch<T> largestOfRows(const Context& context, const T* x, int64_t rows, int64_t length) {
  constexpr int kSegment = 4096;
  const int64_t segments = ceilDiv(length, kSegment);
  Scratch<T> largest(context, rows * segments);
  launch<findLargest<T>>(context,
                         {ceilDiv(rows * segments, kEntryThreads / kWarpSize), kEntryThreads}, x,
                         rows, length, kSegment, largest.get());
  if (segments == 1) return largest;
  return largestOfRows(context, largest.get(), rows, segments);
}

template <class T>
struct Orient {
  MatrixBatch<T> x;
  const T* largest;  // [batch][vtRows]
  const int* keys;
  int64_t vtRows, paired;  // Only the first `paired` vectors have a partner in vt.
  bool inRows;

  __device__ void operator()(const Entry& entry) const {
    const int64_t vector = inRows ? entry.row : entry.column;
    if (!Magnitude{keys[entry.member]}.finite()) {
      at(x, entry) = notANumber<T>();
    } else if (vector < paired && largest[entry.member * vtRows + vector] < 0) {
      at(x, entry) = -at(x, entry);
    }
  }
};

template <class T>
struct Restore {
  MatrixBatch<T> s;
  const int* keys;

  __device__ void operator()(const Entry& entry) const {
    at(s, entry) = Magnitude{keys[entry.member]}.restore(at(s, entry));
  }
};

}  // namespace

template <class T>
void copyNormalised(const Context& context, const Unscaled<T>& from, MatrixBatch<T> to, int* keys) {
  check(cudaMemsetAsync(keys, 0, from.batch * sizeof(int), context.stream), "clearing memory");
  const int64_t measured = ceilDiv(from.m * from.n, kMeasuredEntries);
  launch<measure<T>>(context,
                     {ceilDiv(from.batch * measured, kEntryThreads / kWarpSize), kEntryThreads},
                     from, measured, keys);
  const bool inRows = to.column == 1;
  const int64_t runs = ceilDiv(inRows ? from.m : from.n, Normalise<T>::kLines);
  forEntries(context, {from.batch, runs, inRows ? to.row : to.column},
             Normalise<T>{from, to, keys, inRows});
}

template <class T>
void copyMatrices(const Context& context, int64_t batch, int64_t rows, int64_t columns,
                  MatrixBatch<const T> from, MatrixBatch<T> to) {
  forEntries(context, {batch, rows, columns}, Copy<T>{from, to});
}

template <class T>
void setIdentity(const Context& context, int64_t batch, int64_t rows, int64_t columns, T* x) {
  forEntries(context, {batch, rows, columns}, Identity<T>{dense(x, rows, columns)});
}

template <class T>
void finishResults(const Context& context, const Matrices<T>& p, const int* keys) {
  forEntries(context, {p.batch, 1, p.order()}, Restore<T>{dense(p.s, 1, p.order()), keys});
  if (!p.u) return;
  const Scratch<T> largest = largestOfRows(context, p.vt, p.batch * p.vtRows(), p.n);
  forEntries(context, {p.batch, p.m, p.uColumns()},
             Orient<T>{p.uView(), largest.get(), keys, p.vtRows(), p.order(), false});
  forEntries(context, {p.batch, p.vtRows(), p.n},
             Orient<T>{p.vView().transposed(), largest.get(), keys, p.vtRows(), p.vtRows(), true});
}

#define INSTANTIATE(T)                                                                        \
  template void copyNormalised(const Context&, const Unscaled<T>&, MatrixBatch<T>, int*);     \
  template void copyMatrices(const Context&, int64_t, int64_t, int64_t, MatrixBatch<const T>, \
                             MatrixBatch<T>);                                                 \
  template void setIdentity(const Context&, int64_t, int64_t, int64_t, T*);                   \
  template void finishResults(const Context&, const Matrices<T>&, const int*);
INSTANTIATE(float)
INSTANTIATE(double)

}  // namespace batchlin::cuda::singular
