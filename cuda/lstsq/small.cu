// Least squares and the pseudo-inverse of matrices that fit in shared memory, in one launch.
//
// routes.h has the method. A block runs several systems side by side, and takes the SVD only if one
// of them needs it. The others then decompose zeros, and keep their substitution.
#include "cuda/common/broadcast.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/lstsq/filter.cuh"
#include "cuda/svd/iteration.cuh"

namespace batchlin::cuda::singular {
namespace {

struct Notes {
  int64_t a, b;  // Where the member's operands start.
  Span span;
  int key, exponent;  // That of the solution, but for each column's own.
};

template <class T>
struct Job {
  Systems<T> p;
  ChipPlan plan;
  int64_t first, count;
  const int* keys;
  int rows, order, k;
  int stride, sidesAt, uAt, vAt, partsAt, valuesAt, factorAt, keysAt;
  Grid a, b, x;

  __device__ T* space(int member) const { return chipMemory<T>() + member * stride; }
  __device__ Sheet<T> sheet(int member, int at, int height, int width) const {
    return Sheet<T>::of(space(member) + at, height, width);
  }
  __device__ Sheet<T> w(int member) const { return sheet(member, 0, rows, order); }
  // b, and in the end x.
  __device__ Sheet<T> sides(int member) const { return sheet(member, sidesAt, rows, k); }
  __device__ int& sideKey(int member, int j) const {
    return *reinterpret_cast<int*>(space(member) + keysAt + j);
  }
  __device__ Notes& notes(int member) const {
    return reinterpret_cast<Notes*>(space(plan.members))[member];
  }
};

template <class T>
__device__ __forceinline__ void load(const Job<T>& job, const Team& team, int64_t first,
                                     int count) {
  const Systems<T>& p = job.p;
  if (team.leads()) {
    const int64_t member = first + min(team.member, count - 1);
    job.notes(team.member) = {offsetOf(p, p.a, member), offsetOf(p, p.b, member), {}, 0, 0};
  }
  team.share(0, job.k, [&](int j) { job.sideKey(team.member, j) = 0; });
  __syncthreads();
  const int aEntries = job.a.elements.value(), bEntries = job.k > 0 ? job.b.elements.value() : 0;
  for (int index = threadIdx.x; index < job.plan.members * aEntries; index += blockDim.x) {
    const auto [member, i, j] = job.a(index);
    const T* const from = static_cast<const T*>(p.a.data) + job.notes(member).a;
    copyAsyncOne(p.wide() ? &job.w(member)(j, i) : &job.w(member)(i, j),
                 from + (index - member * aEntries));
  }
  for (int index = threadIdx.x; index < job.plan.members * bEntries; index += blockDim.x) {
    const auto [member, i, j] = job.b(index);
    if (p.inverting) {
      job.sides(member)(i, j) = i == j;
    } else {
      const T* const from = static_cast<const T*>(p.b.data) + job.notes(member).b;
      copyAsyncOne(&job.sides(member)(i, j), from + (index - member * bEntries));
    }
  }
  awaitCopies();
  __syncthreads();
}

// Each column by itself. All workers share each column, as there is often only one.
template <class T>
__device__ __forceinline__ void normaliseSides(const Job<T>& job, const Team& team) {
  const Sheet<T> b = job.sides(team.member);
  const int equations = static_cast<int>(job.p.equations());
  for (int j = 0; j < job.k; ++j) {
    T most = 0;
    team.share(0, equations, [&](int i) { most = larger(most, b(i, j)); });
    if (most != 0) atomicMax(&job.sideKey(team.member, j), Magnitude::of(most).key);
  }
  __syncthreads();
  for (int j = 0; j < job.k; ++j) {
    const Magnitude side{job.sideKey(team.member, j)};
    team.share(0, b.rows, [&](int i) { b(i, j) = i < equations ? side.reduce(b(i, j)) : T(0); });
  }
  __syncthreads();
}

// Leaves R's diagonal in `heads`, and the rest of R and the reflectors in `w`. Reflects `b` along.
template <class T>
__device__ __forceinline__ void factor(const Team& team, const Sheet<T>& w, const Sheet<T>& b,
                                       Reflectors<T> reflectors, T* heads) {
#pragma unroll 1
  for (int k = 0; k < w.columns; ++k) {
    const Line<T> x = w.column(k);
    if (team.leads() || k + 1 + team.worker < w.columns + b.columns) {
      const auto r = Householder<T>::of(x[k], dot(x, x, k + 1, w.rows));
      team.share(k + 1, w.columns + b.columns, [&](int j) {
        reflect(r, x, j < w.columns ? w.column(j) : b.column(j - w.columns), k, w.rows);
      });
      if (team.leads()) reflectors.set(k, r), heads[k] = r.beta;
    }
    __syncthreads();
  }
}

// A matrix that is R already needs no reflector.
template <class T>
__device__ __forceinline__ void takeAsFactored(const Team& team, const Sheet<T>& w, T* heads) {
  team.share(0, w.columns, [&](int k) { heads[k] = w(k, k); });
  __syncthreads();
}

// Solves with the leading n x n of R, or of its transpose, in place.
template <class T>
__device__ __forceinline__ void substitute(const Sheet<T>& w, const T* heads, int n,
                                           bool transposed, Line<T> x) {
#pragma unroll 1
  for (int step = 0; step < n; ++step) {
    const int i = transposed ? step : n - 1 - step;
    const T known =
        dot(transposed ? w.column(i) : w.row(i), x, transposed ? 0 : i + 1, transposed ? i : n);
    x[i] = (x[i] - known) / heads[i];
  }
}

// The squared Frobenius norms of R and of its inverse.
template <class T>
struct Norms {
  T squares, inverseSquares;
};

template <class T>
__device__ __forceinline__ Norms<T> measure(const Team& team, const Sheet<T>& w, const T* heads,
                                            const Sheet<T>& inverse, T* sums) {
  const int n = w.columns;
  team.share(0, n, [&](int j) {
    const Line<T> x = inverse.column(j);
    for (int i = 0; i <= j; ++i) x[i] = i == j;
    substitute(w, heads, j + 1, false, x);
    sums[2 * j] = fma(heads[j], heads[j], dot(w.column(j), w.column(j), 0, j));
    sums[2 * j + 1] = dot(x, x, 0, j + 1);
  });
  __syncthreads();
  Norms<T> norms{0, 0};
  for (int j = 0; j < n; ++j) norms.squares += sums[2 * j], norms.inverseSquares += sums[2 * j + 1];
  __syncthreads();
  return norms;
}

// Decomposes R where it is `needed`, and gives the rank. Unless the substitution `serves` for a
// full rank, it replaces the top of b with the solution.
template <class T>
__device__ __forceinline__ int solveBySvd(const Job<T>& job, const Team& team, const T* heads,
                                          const Damping<T>& damping, bool needed, bool serves) {
  const int n = job.order, member = team.member;
  const Sheet<T> w = job.w(member), b = job.sides(member), u = job.sheet(member, job.uAt, n, n);
  const Sheet<T> v = job.sheet(member, job.vAt, n, n),
                 parts = job.sheet(member, job.partsAt, n, job.k);
  const Bidiagonal<T> values{job.space(member) + job.valuesAt, n};
  team.share(0, n, [&](int j) {
    for (int i = 0; i < n; ++i) u(i, j) = !needed || i > j ? T(0) : i == j ? heads[j] : w(i, j);
  });
  __syncthreads();
  decompose(team, u, v, values, &job.notes(member).span, job.p.fault);

  T cut = 0;
  int rank = 0;
  for (int i = 0; i < n; ++i) cut = fmax(cut, fabs(values.d[i]));
  cut *= job.p.filter.rcond;
  for (int i = 0; i < n; ++i) rank += fabs(values.d[i]) > cut;
  const int rows = needed && !(serves && rank == n) ? n : 0;
  const Sheet<T> from = job.p.leastNorm ? v : u, to = job.p.leastNorm ? u : v;
  team.share(0, rows, [&](int i) {
    const T s = values.d[i], gain = fabs(s) > cut ? damping.gain(s) : T(0);
    for (int j = 0; j < job.k; ++j) parts(i, j) = gain * dot(from.column(i), b.column(j), 0, n);
  });
  __syncthreads();
  team.share(0, rows, [&](int i) {
    for (int j = 0; j < job.k; ++j) b(i, j) = dot(to.row(i), parts.column(j), 0, n);
  });
  __syncthreads();
  return needed ? rank : n;
}

// Replaces the top of b with the solution under the ridge, where it is `wanted`.
template <class T>
__device__ __forceinline__ void solveDamped(const Job<T>& job, const Team& team, const T* heads,
                                            const Damping<T>& damping, bool wanted) {
  const int n = job.order, member = team.member;
  const Sheet<T> w = job.w(member), b = job.sides(member);
  const Sheet<T> stack = job.sheet(member, job.uAt, 2 * n, n);
  const Sheet<T> sides = job.sheet(member, job.partsAt, 2 * n, job.k);
  T* const stackHeads = job.space(member) + job.valuesAt;
  const T diagonal = damping.diagonal();
  team.share(0, n, [&](int i) {
    for (int j = 0; j < n; ++j) {
      stack(i, j) = i == j ? diagonal : T(0);
      T& entry = job.p.leastNorm ? stack(n + j, i) : stack(n + i, j);
      entry = i > j ? T(0) : i == j ? heads[j] : w(i, j);
    }
    for (int j = 0; j < job.k; ++j) sides(i, j) = 0, sides(n + i, j) = damping.lift(b(i, j));
  });
  __syncthreads();
  factor(team, stack, sides, {stackHeads + n}, stackHeads);
  team.share(0, wanted ? job.k : 0, [&](int j) {
    substitute(stack, stackHeads, n, false, sides.column(j));
    for (int i = 0; i < n; ++i) b(i, j) = sides(i, j);
  });
}

template <class T>
__device__ __forceinline__ void store(const Job<T>& job, int64_t first, int count) {
  const int entries = job.k > 0 ? job.x.elements.value() : 0;
  for (int index = threadIdx.x; index < count * entries; index += blockDim.x) {
    const auto [member, row, column] = job.x(index);
    const int i = job.p.transposesX() ? column : row, j = job.p.transposesX() ? row : column;
    const Notes& notes = job.notes(member);
    const Magnitude side{job.sideKey(member, j)};
    const T x = scalbn(job.sides(member)(i, j), side.exponent() + notes.exponent);
    job.p.x[first * entries + index] = Magnitude{notes.key}.keep(side.keep(x));
  }
}

template <class T>
__global__ void __launch_bounds__(kMostChipThreads) smallLstsq(const __grid_constant__ Job<T> job) {
  const Systems<T>& p = job.p;
  const Team team = Team::of(job.plan);
  const int64_t before = int64_t{blockIdx.x} * job.plan.members, first = job.first + before;
  const int count = static_cast<int>(min(int64_t{job.plan.members}, job.count - before));
  const int n = job.order, member = team.member;
  const Sheet<T> w = job.w(member), b = job.sides(member);
  T* const heads = job.space(member) + job.factorAt;
  const Reflectors<T> reflectors{heads + n};
  Notes& notes = job.notes(member);

  awaitEarlierKernels();
  load(job, team, first, count);
  const Magnitude own = normalise(team, w, &notes.key);
  const Magnitude size = job.keys ? Magnitude{job.keys[first + min(member, count - 1)]} : own;
  const Damping<T> damping(p.filter, size);
  normaliseSides(job, team);
  if (job.keys) {
    takeAsFactored(team, w, heads);
  } else {
    factor(team, w, b.firstColumns(p.leastNorm ? 0 : job.k), reflectors, heads);
  }

  const Norms<T> norms =
      measure(team, w, heads, job.sheet(member, job.vAt, n, n), job.space(member) + job.valuesAt);
  const bool serves = damping.allowsSubstitution(norms.inverseSquares);
  const bool needed =
      !(serves && showsFullRank(norms.squares, norms.inverseSquares, p.filter.rcond));
  const int rank =
      __syncthreads_or(needed) ? solveBySvd(job, team, heads, damping, needed, serves) : n;

  const bool substitutes = serves && rank == n, ridged = p.filter.ridge > 0;
  if (ridged) solveDamped(job, team, heads, damping, substitutes);
  team.share(0, job.k, [&](int j) {
    if (substitutes && !ridged) substitute(w, heads, n, p.leastNorm, b.column(j));
#pragma unroll 1
    for (int k = p.leastNorm && !job.keys ? n - 1 : -1; k >= 0; --k) {
      reflect(reflectors[k], w.column(k), b.column(j), k, w.rows);
    }
  });
  if (team.leads()) {
    notes.exponent = job.keys ? 0 : -size.exponent() - damping.shift;
    if (p.rank && member < count) p.rank[notes.a / (p.m * p.n)] = size.finite() ? rank : -1;
  }
  __syncthreads();
  store(job, first, count);
}

}  // namespace

template <class T>
void solveOnChip(const Context& context, const Systems<T>& p, int64_t first, int64_t count,
                 const ChipPlan& plan, const int* keys) {
  Job<T> job{.p = p, .plan = plan, .first = first, .count = count, .keys = keys};
  ChipSpace space;
  space.takeSheet(p.rows(), p.order());
  job.sidesAt = space.takeSheet(p.rows(), p.k);
  job.rows = static_cast<int>(p.rows());
  job.order = static_cast<int>(p.order());
  job.k = static_cast<int>(p.k);
  // With a ridge, U's and V's room is also one stack.
  job.uAt = space.takeSheet(2 * job.order, job.order);
  job.vAt = job.uAt + job.order * pitchOf(job.order);
  job.partsAt = space.takeSheet(p.filter.ridge > 0 ? 2 * job.order : job.order, job.k);
  job.valuesAt = space.take(Bidiagonal<T>::kVectors * job.order);
  job.factorAt = space.take(3 * job.order);
  job.keysAt = space.take(job.k);
  job.stride = space.stride<T>(plan);
  job.a = Grid(p.m, p.n);
  job.b = Grid(p.equations(), p.k);
  job.x = p.transposesX() ? Grid(p.k, p.unknowns()) : Grid(p.unknowns(), p.k);
  launch<smallLstsq<T>>(context,
                        {ceilDiv(count, plan.members), plan.threads(),
                         plan.members * (job.stride * sizeof(T) + sizeof(Notes))},
                        job);
}

template void solveOnChip(const Context&, const Systems<float>&, int64_t, int64_t, const ChipPlan&,
                          const int*);
template void solveOnChip(const Context&, const Systems<double>&, int64_t, int64_t, const ChipPlan&,
                          const int*);

}  // namespace batchlin::cuda::singular
