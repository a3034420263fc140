// Least squares with an R that is too large for shared memory: see routes.h.
//
// The host cannot know which members need the SVD, so it is always queued. The others give it
// zeros, which it passes over.
#include "cuda/lstsq/filter.cuh"
#include "cuda/solve/routes.h"
#include "cuda/solve/solve.h"
#include "cuda/svd/entries.cuh"

namespace batchlin::cuda::singular {
namespace {

// For each member. Both bounds start at 0.
struct Verdict {
  unsigned long long bounds[2];  // The bits of doubles: on the squared norms of R and its inverse.
  int rank;
  bool substitutes;

  template <class T>
  __device__ T bound(int which) const {
    return static_cast<T>(bitCast<double>(bounds[which]));
  }
  template <class T>
  __device__ bool serves(const Filter<T>& filter) const {
    return filter.ridge == 0 && isfinite(bound<T>(1));
  }
  template <class T>
  __device__ bool needsSvd(const Filter<T>& filter) const {
    return !(serves(filter) && showsFullRank(bound<T>(0), bound<T>(1), filter.rcond));
  }
};

template <class T>
struct Identity {
  MatrixBatch<T> x;

  __device__ void operator()(const Entry& entry) const { at(x, entry) = entry.row == entry.column; }
};

// No eigenvalue of a Gram matrix is above its largest absolute row sum. A warp takes a row.
template <class T>
__global__ void __launch_bounds__(kEntryThreads)
    boundGram(const T* gram, int64_t rows, int64_t n, int which, Verdict* verdicts) {
  const int64_t row = int64_t{blockIdx.x} * (kEntryThreads / kWarpSize) + warpId();
  awaitEarlierKernels();
  if (row >= rows) return;
  T sum = 0;
#pragma unroll 4
  for (int64_t j = laneId(); j < n; j += kWarpSize) sum += fabs(gram[row * n + j]);
  const double whole = sumOfLanes(sum, kWarpSize);
  // The bits of NaN are above those of every number.
  if (laneId() == 0)
    atomicMax(&verdicts[row / n].bounds[which], bitCast<unsigned long long>(whole));
}

template <class T>
struct PickForSvd {
  MatrixBatch<const T> r;
  MatrixBatch<T> to;
  const Verdict* verdicts;
  Filter<T> filter;

  __device__ void operator()(const Entry& entry) const {
    at(to, entry) = verdicts[entry.member].needsSvd(filter) ? at(r, entry) : T(0);
  }
};

template <class T>
struct CountValues {
  Triangles<T> p;
  const T* s;
  Verdict* verdicts;

  __device__ void operator()(const Entry& entry) const {
    Verdict& verdict = verdicts[entry.member];
    const T* const values = s + entry.member * p.n;
    int rank = 0;
    for (int end = static_cast<int>(p.n); rank < end;) {
      const int middle = (rank + end) / 2;
      if (values[middle] > p.filter.rcond * values[0]) {
        rank = middle + 1;
      } else {
        end = middle;
      }
    }
    verdict.rank = verdict.needsSvd(p.filter) ? rank : static_cast<int>(p.n);
    verdict.substitutes = verdict.serves(p.filter) && verdict.rank == p.n;
    if (p.rank) p.rank[entry.member] = Magnitude{p.keys[entry.member]}.finite() ? verdict.rank : -1;
  }
};

template <class T>
struct Amplify {
  Triangles<T> p;
  const T* s;
  const Verdict* verdicts;
  MatrixBatch<T> parts;

  __device__ void operator()(const Entry& entry) const {
    const Verdict& verdict = verdicts[entry.member];
    if (verdict.substitutes) return;
    const Damping<T> damping(p.filter, Magnitude{p.keys[entry.member]});
    at(parts, entry) *=
        entry.row < verdict.rank ? damping.gain(s[entry.member * p.n + entry.row]) : T(0);
  }
};

template <class T>
struct Choose {
  MatrixBatch<const T> filtered;
  MatrixBatch<T> x;
  const Verdict* verdicts;

  __device__ void operator()(const Entry& entry) const {
    if (!verdicts[entry.member].substitutes) at(x, entry) = at(filtered, entry);
  }
};

// Leaves the substitution in p.x, and the bounds in the verdicts.
template <class T>
void substituteAndBound(const Context& context, const Triangles<T>& p, const LstsqPlan& plan,
                        T* inverse, T* gram, Verdict* verdicts) {
  const int64_t n = p.n;
  forEntries(context, {p.batch, n, n}, Identity<T>{dense(inverse, n, n)});
  SolveParams system = denseSolve(p.r, inverse, p.batch, n, n, true);
  system.system = System::Plain, system.route = plan.inverse;
  solve(context, system);
  for (const int which : {0, 1}) {
    const Block<const T> x = blockOf(dense<const T>(which == 0 ? p.r : inverse, n, n));
    blockProduct<T>(context, p.batch, n, n, n, 1, x, x.transposed(), 0, blockOf(dense(gram, n, n)),
                    plan.groupSize);
    launch<boundGram<T>>(context, {ceilDiv(p.batch * n, kEntryThreads / kWarpSize), kEntryThreads},
                         gram, p.batch * n, n, which, verdicts);
  }
  if (p.k == 0) return;
  system = denseSolve(p.r, p.x, p.batch, n, p.k, true);
  system.b.data = p.c;
  system.system = p.transposed ? System::Transposed : System::Plain;
  system.route = plan.substitution;
  solve(context, system);
}

}  // namespace

template <class T>
void solveTriangles(const Context& context, const Triangles<T>& p, const LstsqPlan& plan,
                    const Watch& watch) {
  const int64_t n = p.n, k = p.k, square = p.batch * n * n;
  const Scratch<T> u(context, square), vt(context, square), picked(context, square);
  const Scratch<T> s(context, p.batch * n);
  const Scratch<Verdict> verdicts(context, p.batch);
  verdicts.clear(context);
  if (p.filter.ridge == 0) substituteAndBound(context, p, plan, u.get(), vt.get(), verdicts.get());

  forEntries(context, {p.batch, n, n},
             PickForSvd<T>{dense(p.r, n, n), dense(picked.get(), n, n), verdicts.get(), p.filter});
  decomposeDirectly<T>(context,
                       {picked.get(), k > 0 ? u.get() : nullptr, s.get(),
                        k > 0 ? vt.get() : nullptr, p.fault, p.batch, n, n, false},
                       plan.svd, watch);
  forEntries(context, {p.batch, 1, 1}, CountValues<T>{p, s.get(), verdicts.get()});

  const Scratch<T> space(context, 2 * p.batch * n * k);
  const MatrixBatch<T> parts = dense(space.get(), n, k), filtered = parts.from(p.batch);
  const Block<T> left = blockOf(dense(u.get(), n, n));
  const Block<T> right = blockOf(dense(vt.get(), n, n)).transposed();
  blockProduct<T>(context, p.batch, n, k, n, 1, (p.transposed ? right : left).transposed(),
                  blockOf(dense(p.c, n, k)), 0, blockOf(parts), plan.groupSize);
  forEntries(context, {p.batch, n, k}, Amplify<T>{p, s.get(), verdicts.get(), parts});
  blockProduct<T>(context, p.batch, n, k, n, 1, p.transposed ? left : right, blockOf(parts), 0,
                  blockOf(filtered), plan.groupSize);
  forEntries(context, {p.batch, n, k}, Choose<T>{filtered, dense(p.x, n, k), verdicts.get()});
}

template void solveTriangles(const Context&, const Triangles<float>&, const LstsqPlan&,
                             const Watch&);
template void solveTriangles(const Context&, const Triangles<double>&, const LstsqPlan&,
                             const Watch&);

}  // namespace batchlin::cuda::singular
