// The leaves of the tree that divides a bidiagonal, by QR sweeps in shared memory.
//
// Reads d and e; writes each leaf's values, the edges of its V, and its vectors if they are wanted.
// For values alone only those two rows of V are turned.
#include "cuda/common/launch.cuh"
#include "cuda/svd/iteration.cuh"
#include "cuda/svd/steps.h"

namespace batchlin::cuda::singular {
namespace {

template <class T>
struct Job {
  Level<T> level;
  ChipPlan plan;
  int stride, rightAt, valuesAt;
  Grid grid;

  __device__ T* space(int member) const { return chipMemory<T>() + member * stride; }
  __device__ Sheet<T> u(int member) const {
    return Sheet<T>::of(space(member), level.vectors ? level.size : 0, level.size);
  }
  __device__ Sheet<T> v(int member) const {
    return Sheet<T>::of(space(member) + rightAt, level.vectors ? level.size : 2, level.size);
  }
};

template <class T>
__global__ void __launch_bounds__(kMostChipThreads) leafSvd(const __grid_constant__ Job<T> job) {
  const Level<T>& level = job.level;
  const Team team = Team::of(job.plan);
  const int size = level.size;
  const int64_t firstLeaf = int64_t{blockIdx.x} * job.plan.members;
  const int64_t slot = (firstLeaf + team.member) * size, member = slot / level.padded;
  const bool exists = slot < level.slots();
  const int start = static_cast<int>(slot % level.padded), rest = exists ? level.order - start : 0;
  const Sheet<T> u = job.u(team.member), v = job.v(team.member);
  const Bidiagonal<T> b{job.space(team.member) + job.valuesAt, size};

  awaitEarlierKernels();
  team.share(0, size, [&](int j) {
    const int64_t at = member * level.order + start + j;
    b.d[j] = j < rest && (j < size - 1 || rest == size) ? level.d[at] : T(0);
    b.e()[j] = j < rest - 1 ? level.e[at] : T(0);
    for (int i = 0; i < u.rows; ++i) u(i, j) = i == j;
    for (int i = 0; i < v.rows; ++i) v(i, j) = j == (i < v.rows - 1 ? i : size - 1);
  });
  __syncthreads();
  diagonalise(team, b, u, v, reinterpret_cast<Span*>(job.space(job.plan.members)) + team.member,
              level.fault);
  team.share(0, exists ? size : 0, [&](int j) {
    level.values[slot + j] = fabs(b.d[j]);
    level.first[slot + j] = v(0, j), level.last[slot + j] = v(v.rows - 1, j);
    for (int i = 0; i < (b.d[j] < 0 ? u.rows : 0); ++i) u(i, j) = -u(i, j);
    // The parent's row is zero here, and rotations have at most rounded its entry or its sign.
    if (j == size - 1 && rest > size && u.rows > 0) u(j, j) = 1;
  });
  if (!level.vectors) return;
  __syncthreads();
  const int count =
      static_cast<int>(min(int64_t{job.plan.members}, level.slots() / size - firstLeaf));
  T* const to = level.vectors + firstLeaf * size * size;
  for (int index = threadIdx.x; index < count * size * size; index += blockDim.x) {
    const auto [leaf, i, j] = job.grid(index);
    to[index] = job.u(leaf)(i, j);
    to[level.slots() * size + index] = job.v(leaf)(i, j);
  }
}

}  // namespace

template <class T>
void solveLeaves(const Context& context, const Level<T>& leaves, const ChipPlan& plan) {
  ChipSpace space;
  space.takeSheet(leaves.vectors ? leaves.size : 0, leaves.size);
  const int rightAt = space.takeSheet(leaves.vectors ? leaves.size : 2, leaves.size);
  const int valuesAt = space.take(Bidiagonal<T>::kVectors * leaves.size);
  const Job<T> job{leaves,  plan,     space.stride<T>(plan),
                   rightAt, valuesAt, Grid(leaves.size, leaves.size)};
  launch<leafSvd<T>>(context,
                     {ceilDiv(leaves.slots() / leaves.size, plan.members), plan.threads(),
                      plan.members * (job.stride * sizeof(T) + sizeof(Span))},
                     job);
}

template void solveLeaves(const Context&, const Level<float>&, const ChipPlan&);
template void solveLeaves(const Context&, const Level<double>&, const ChipPlan&);

}  // namespace batchlin::cuda::singular
