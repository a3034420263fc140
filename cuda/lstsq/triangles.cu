// Least squares with an R that is too large for shared memory: see routes.h.
//
// Every member is solved by substitution. Those that need the SVD are then listed, and solved anew.
// A graph cannot know how many they will be, so it queues the SVD for all, and fills up the list
// with matrices of zeros.
#include "cuda/lstsq/filter.cuh"
#include "cuda/qr/qr.h"
#include "cuda/solve/routes.h"
#include "cuda/solve/solve.h"
#include "cuda/svd/entries.cuh"
#include "cuda/svd/steps.h"

namespace batchlin::cuda::singular {
namespace {

// On the squared norms of a member's R and of its inverse. They are the bits of doubles, from 0.
struct Bounds {
  unsigned long long bits[2];

  template <class T>
  __device__ T of(int which) const {
    return static_cast<T>(bitCast<double>(bits[which]));
  }
};

// A member that needs the SVD. All zeros stands for none.
struct Doubt {
  int64_t member;
  int rank;
  bool listed;
  bool substitutes;  // Once the rank is known: whether the substitution stands.
};

// No eigenvalue of a Gram matrix is above its largest absolute row sum. A warp takes a row.
template <class T>
__global__ void __launch_bounds__(kEntryThreads)
    boundGram(const T* gram, int64_t rows, int64_t n, int which, Bounds* bounds) {
  const int64_t row = int64_t{blockIdx.x} * (kEntryThreads / kWarpSize) + warpId();
  awaitEarlierKernels();
  if (row >= rows) return;
  T sum = 0;
#pragma unroll 4
  for (int64_t j = laneId(); j < n; j += kWarpSize) sum += fabs(gram[row * n + j]);
  const double whole = sumOfLanes(sum, kWarpSize);
  // The bits of NaN are above those of every number.
  if (laneId() == 0) atomicMax(&bounds[row / n].bits[which], bitCast<unsigned long long>(whole));
}

// Gives every member its full rank, for now. The list's order changes no result.
template <class T>
struct ListDoubts {
  Triangles<T> p;
  const Bounds* bounds;
  Doubt* doubts;
  int* count;

  __device__ void operator()(const Entry& entry) const {
    const Magnitude size{p.keys[entry.member]};
    const T squares = bounds[entry.member].of<T>(0), inverse = bounds[entry.member].of<T>(1);
    const bool serves = Damping<T>(p.filter, size).allowsSubstitution(inverse);
    if (p.rank) p.rank[entry.member] = size.finite() ? static_cast<int>(p.n) : -1;
    if (!size.finite() || (serves && showsFullRank(squares, inverse, p.filter.rcond))) return;
    doubts[atomicAdd(count, 1)] = {entry.member, 0, true, serves};
  }
};

template <class T>
struct Pick {
  MatrixBatch<const T> from;
  MatrixBatch<T> to;
  const Doubt* doubts;

  __device__ void operator()(const Entry& entry) const {
    const Doubt& doubt = doubts[entry.member];
    at(to, entry) = doubt.listed ? at(from, {doubt.member, entry.row, entry.column}) : T(0);
  }
};

template <class T>
struct CountValues {
  Triangles<T> p;
  const T* s;
  Doubt* doubts;

  __device__ void operator()(const Entry& entry) const {
    Doubt& doubt = doubts[entry.member];
    if (!doubt.listed) return;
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
    doubt.rank = rank, doubt.substitutes &= rank == p.n;
    if (p.rank) p.rank[doubt.member] = rank;
  }
};

template <class T>
struct Amplify {
  Triangles<T> p;
  const T* s;
  const Doubt* doubts;
  MatrixBatch<T> parts;

  __device__ void operator()(const Entry& entry) const {
    const Doubt& doubt = doubts[entry.member];
    const Damping<T> damping(p.filter, Magnitude{p.keys[doubt.member]});
    at(parts, entry) *=
        entry.row < doubt.rank ? damping.gain(s[entry.member * p.n + entry.row]) : T(0);
  }
};

template <class T>
struct Replace {
  MatrixBatch<const T> filtered;
  MatrixBatch<T> x;
  const Doubt* doubts;

  __device__ void operator()(const Entry& entry) const {
    const Doubt& doubt = doubts[entry.member];
    if (!doubt.listed || doubt.substitutes) return;
    at(x, {doubt.member, entry.row, entry.column}) = at(filtered, entry);
  }
};

// The system under a multiple of the identity, and beside it the right-hand sides under zeros.
template <class T>
struct Stack {
  Triangles<T> p;
  MatrixBatch<const T> system, sides;
  MatrixBatch<T> to;

  __device__ void operator()(const Entry& entry) const {
    const Damping<T> damping(p.filter, Magnitude{p.keys[entry.member]});
    const auto [member, i, j] = entry;
    at(to, entry) = i == j ? damping.diagonal() : T(0);
    at(to, {member, p.n + i, j}) =
        j < p.n ? at(system, entry) : damping.lift(at(sides, {member, i, j - p.n}));
  }
};

template <class T>
void bound(const Context& context, const Triangles<T>& p, const LstsqPlan& plan, Bounds* bounds) {
  const int64_t n = p.n;
  const Scratch<T> inverse(context, p.batch * n * n), gram(context, p.batch * n * n);
  setIdentity(context, p.batch, n, n, inverse.get());
  SolveParams system = denseSolve(p.r, inverse.get(), p.batch, n, n, true);
  system.system = System::Plain, system.route = plan.inverse;
  solve(context, system);
  for (const int which : {0, 1}) {
    const Block<const T> x = blockOf(dense<const T>(which == 0 ? p.r : inverse.get(), n, n));
    blockProduct<T>(context, p.batch, n, n, n, 1, x, x.transposed(), 0,
                    blockOf(dense(gram.get(), n, n)), plan.groupSize);
    launch<boundGram<T>>(context, {ceilDiv(p.batch * n, kEntryThreads / kWarpSize), kEntryThreads},
                         gram.get(), p.batch * n, n, which, bounds);
  }
}

template <class T>
void substitute(const Context& context, const Triangles<T>& p, const LstsqPlan& plan) {
  SolveParams system = denseSolve(p.r, p.x, p.batch, p.n, p.k, true);
  system.b.data = p.c;
  system.system = p.transposed ? System::Transposed : System::Plain;
  system.route = plan.substitution;
  solve(context, system);
}

template <class T>
void substituteDamped(const Context& context, const Triangles<T>& p, const LstsqPlan& plan) {
  const int64_t n = p.n, k = p.k;
  const Scratch<T> tall(context, p.batch * 2 * n * (n + k)), flat(context, p.batch * n * (n + k));
  const MatrixBatch<T> stack = dense(tall.get(), 2 * n, n + k), both = dense(flat.get(), n, n + k);
  const MatrixBatch<const T> system = dense(p.r, n, n);
  forEntries(context, {p.batch, n, n + k},
             Stack<T>{p, p.transposed ? system.transposed() : system, dense(p.c, n, k), stack});
  factorQr<T>(context,
              {.batch = p.batch,
               .m = 2 * n,
               .n = n,
               .a = stack,
               .extra = k,
               .b = stack.from(0, 0, n),
               .r = both.at},
              plan.dampedQr);
  T *const r = tall.get(), *const c = r + p.batch * n * n;
  copyMatrices<T>(context, p.batch, n, n, both, dense(r, n, n));
  copyMatrices<T>(context, p.batch, n, k, both.from(0, 0, n), dense(c, n, k));
  Triangles<T> damped = p;
  damped.r = r, damped.c = c, damped.transposed = false;
  substitute(context, damped, plan);
}

// How much of the list to take. Zeros cost next to nothing on chip, but dividing has their products
// to make, which is worth a look at the count where the work is not being recorded.
int64_t lengthOf(const Context& context, const int* count, int64_t most, const SvdPlan& plan) {
  cudaStreamCaptureStatus status;
  check(cudaStreamIsCapturing(context.stream, &status), "asking whether a graph is recorded");
  if (plan.core != SvdRoute::Divided || status != cudaStreamCaptureStatusNone) return most;
  int length = 0;
  readBack(context, &length, count, sizeof length);
  return length;
}

template <class T>
void solveBySvd(const Context& context, const Triangles<T>& p, Doubt* doubts, int64_t count,
                const LstsqPlan& plan, const Watch& watch) {
  const int64_t n = p.n, k = p.k, square = count * n * n;
  const Scratch<T> r(context, square), s(context, count * n);
  const Scratch<T> u(context, k > 0 ? square : 0), vt(context, k > 0 ? square : 0);
  forEntries(context, {count, n, n}, Pick<T>{dense(p.r, n, n), dense(r.get(), n, n), doubts});
  decomposeDirectly<T>(context,
                       {r.get(), k > 0 ? u.get() : nullptr, s.get(), k > 0 ? vt.get() : nullptr,
                        p.fault, count, n, n, false},
                       plan.svd, watch);
  forEntries(context, {count, 1, 1}, CountValues<T>{p, s.get(), doubts});

  const Scratch<T> space(context, 2 * count * n * k);
  const MatrixBatch<T> parts = dense(space.get(), n, k), sides = parts.from(count);
  const Block<T> left = blockOf(dense(u.get(), n, n));
  const Block<T> right = blockOf(dense(vt.get(), n, n)).transposed();
  forEntries(context, {count, n, k}, Pick<T>{dense(p.c, n, k), sides, doubts});
  blockProduct<T>(context, count, n, k, n, 1, (p.transposed ? right : left).transposed(),
                  blockOf(sides), 0, blockOf(parts), plan.groupSize);
  forEntries(context, {count, n, k}, Amplify<T>{p, s.get(), doubts, parts});
  blockProduct<T>(context, count, n, k, n, 1, p.transposed ? left : right, blockOf(parts), 0,
                  blockOf(sides), plan.groupSize);
  forEntries(context, {count, n, k}, Replace<T>{sides, dense(p.x, n, k), doubts});
}

}  // namespace

template <class T>
void solveTriangles(const Context& context, const Triangles<T>& p, const LstsqPlan& plan,
                    const Watch& watch) {
  const Scratch<Bounds> bounds(context, p.batch);
  const Scratch<Doubt> doubts(context, p.batch);
  const Scratch<int> count(context, 1);
  bounds.clear(context), doubts.clear(context), count.clear(context);
  bound(context, p, plan, bounds.get());
  forEntries(context, {p.batch, 1, 1}, ListDoubts<T>{p, bounds.get(), doubts.get(), count.get()});
  if (p.k > 0) (p.filter.ridge > 0 ? substituteDamped<T> : substitute<T>)(context, p, plan);
  const int64_t length = lengthOf(context, count.get(), p.batch, plan.svd);
  if (length > 0) solveBySvd(context, p, doubts.get(), length, plan, watch);
}

template void solveTriangles(const Context&, const Triangles<float>&, const LstsqPlan&,
                             const Watch&);
template void solveTriangles(const Context&, const Triangles<double>&, const LstsqPlan&,
                             const Watch&);

}  // namespace batchlin::cuda::singular
