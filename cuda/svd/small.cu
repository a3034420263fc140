// The SVD of matrices that fit in shared memory, in one launch.
//
// Reads a[batch][m][n]; writes s, and u and vt if wanted. A wide matrix is transposed as it is
// loaded. Bound by the chain of rotations in a sweep, so a block runs several matrices side by
// side.
#include "cuda/common/launch.cuh"
#include "cuda/svd/iteration.cuh"
#include "cuda/svd/routes.h"

namespace batchlin::cuda::singular {
namespace {

struct Notes {
  Span span;
  int key;
};

template <class T>
struct Job {
  Matrices<T> p;
  ChipPlan plan;
  int rows, order, width;  // Of the tall form, and the columns of its left vectors.
  int stride, rightAt, valuesAt, placesAt, signsAt;
  Grid a, u, s, vt;

  __device__ bool wide() const { return p.m < p.n; }
  __device__ T* space(int member) const { return chipMemory<T>() + member * stride; }
  __device__ Sheet<T> left(int member) const { return Sheet<T>::of(space(member), rows, width); }
  __device__ Sheet<T> right(int member) const {
    return Sheet<T>::of(space(member) + rightAt, order, order);
  }
  __device__ Sheet<T> ofU(int member) const { return wide() ? right(member) : left(member); }
  __device__ Sheet<T> ofV(int member) const { return wide() ? left(member) : right(member); }
  __device__ T* values(int member) const { return space(member) + valuesAt; }
  // Which column holds each triplet of the result.
  __device__ int& source(int member, int place) const {
    return *reinterpret_cast<int*>(space(member) + placesAt + place);
  }
  __device__ int columnAt(int member, int place) const {
    return place < order ? source(member, place) : place;
  }
  // What each column of V is multiplied by.
  __device__ T* signs(int member) const { return space(member) + signsAt; }
  __device__ Notes& notes(int member) const {
    return reinterpret_cast<Notes*>(space(plan.members))[member];
  }
};

template <class T>
__device__ __forceinline__ void load(const Job<T>& job, int64_t first, int count) {
  const int elements = job.a.elements.value();
  const T* const from = job.p.a + first * elements;
  for (int index = threadIdx.x; index < job.plan.members * elements; index += blockDim.x) {
    const auto [member, i, j] = job.a(index);
    T* const to = job.wide() ? &job.left(member)(j, i) : &job.left(member)(i, j);
    copyAsyncOrZero(to, member < count ? from + index : from, member < count);
  }
  if (static_cast<int>(threadIdx.x) < job.plan.members) job.notes(threadIdx.x).key = 0;
  awaitCopies();
  __syncthreads();
}

template <class T>
__device__ __forceinline__ T signOfLargest(Line<T> x, int count) {
  T largest = 0;
#pragma unroll 4
  for (int i = 0; i < count; ++i) largest = fabs(x[i]) > fabs(largest) ? x[i] : largest;
  return largest < 0 ? -1 : 1;
}

template <class T, class Entry>
__device__ __forceinline__ void store(const Grid& grid, T* all, int64_t first, int count,
                                      Entry entry) {
  T* const to = all + first * grid.elements.value();
  for (int index = threadIdx.x; index < count * grid.elements.value(); index += blockDim.x) {
    const auto [member, i, j] = grid(index);
    to[index] = entry(member, i, j);
  }
}

template <class T>
__device__ __forceinline__ void storeVectors(const Job<T>& job, int64_t first, int count) {
  store(job.u, job.p.u, first, count, [&](int member, int i, int place) {
    const int j = job.columnAt(member, place);
    const bool flips = j < job.order && (job.values(member)[j] < 0) != (job.signs(member)[j] < 0);
    const T x = job.ofU(member)(i, j);
    return Magnitude{job.notes(member).key}.keep(flips ? -x : x);
  });
  store(job.vt, job.p.vt, first, count, [&](int member, int place, int i) {
    const int j = job.columnAt(member, place);
    return Magnitude{job.notes(member).key}.keep(job.ofV(member)(i, j) * job.signs(member)[j]);
  });
}

template <class T, bool Vectors>
__global__ void __launch_bounds__(kMostChipThreads) smallSvd(const __grid_constant__ Job<T> job) {
  const Team team = Team::of(job.plan);
  const int64_t first = int64_t{blockIdx.x} * job.plan.members;
  const int count = static_cast<int>(min(int64_t{job.plan.members}, job.p.batch - first));
  const Sheet<T> left = job.left(team.member);
  const Bidiagonal<T> b{job.values(team.member), job.order};
  Notes& notes = job.notes(team.member);

  awaitEarlierKernels();
  load(job, first, count);
  normalise(team, left.firstColumns(b.n), &notes.key);
  if constexpr (Vectors) {
    decompose(team, left, job.right(team.member), b, &notes.span, job.p.fault);
    const Sheet<T> v = job.ofV(team.member);
    team.share(0, v.columns,
               [&](int j) { job.signs(team.member)[j] = signOfLargest(v.column(j), v.rows); });
  } else {
    bidiagonalise(team, left, b);
    diagonalise(team, b, job.p.fault);
  }
  team.share(0, b.n, [&](int j) { job.source(team.member, placeOf(b.d, b.n, j)) = j; });
  __syncthreads();

  store(job.s, job.p.s, first, count, [&](int member, int, int place) {
    const T value = fabs(job.values(member)[job.source(member, place)]);
    return Magnitude{job.notes(member).key}.restore(value);
  });
  if constexpr (Vectors) storeVectors(job, first, count);
}

}  // namespace

template <class T>
void decomposeOnChip(const Context& context, const Matrices<T>& p, const ChipPlan& plan) {
  const int64_t width = p.u ? p.width() : p.order();
  Job<T> job{.p = p, .plan = plan};
  ChipSpace space;
  space.takeSheet(p.rows(), width);
  job.rows = static_cast<int>(p.rows());
  job.order = static_cast<int>(p.order());
  job.width = static_cast<int>(width);
  job.rightAt = space.takeSheet(p.u ? job.order : 0, job.order);
  job.valuesAt = space.take(Bidiagonal<T>::kVectors * job.order);
  // The order and the signs are found once the rotations' room is free.
  job.placesAt = job.valuesAt + job.order;
  job.signsAt = job.placesAt + job.order;
  space.take(width - job.order);
  job.stride = space.stride<T>(plan);
  job.a = Grid(p.m, p.n);
  job.s = Grid(1, job.order);
  job.u = Grid(p.m, p.m < p.n ? job.order : width);
  job.vt = Grid(p.m < p.n ? width : job.order, p.n);

  const LaunchShape shape{ceilDiv(p.batch, plan.members), plan.threads(),
                          plan.members * (job.stride * sizeof(T) + sizeof(Notes))};
  withFlag(p.u != nullptr,
           [&]<bool Vectors>() { launch<smallSvd<T, Vectors>>(context, shape, job); });
}

template void decomposeOnChip(const Context&, const Matrices<float>&, const ChipPlan&);
template void decomposeOnChip(const Context&, const Matrices<double>&, const ChipPlan&);

}  // namespace batchlin::cuda::singular
