// Pivoted Cholesky for n <= 32: part of a warp to each matrix, and a lane to each row.
//
// A lane keeps its row of the factor in registers, and the pivot's lane passes its own round by
// shuffles. The warp's matrices come and go through shared memory, so that their traffic coalesces.
#include "cuda/common/launch.cuh"
#include "cuda/pivoted/pivot.cuh"
#include "cuda/pivoted/pivoted.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kWarps = 4;

// A warp's rows, of all its matrices in turn. An odd pitch keeps a column free of bank conflicts.
template <class T, int Lanes>
struct Rows {
  T at[kWarpSize][Lanes + 1];

  // Calls visit(an element here, its index among dense rows of `width`). The last element of a row
  // stands for all the columns from there on.
  template <class Visit>
  __device__ void forElements(int rows, int width, Visit visit) {
    const int rowStep = kWarpSize / width, columnStep = kWarpSize % width;
    int row = laneId() / width, column = laneId() % width;
    for (int64_t index = laneId(); row < rows; index += kWarpSize) {
      visit(at[row][min(column, Lanes)], index);
      row += rowStep, column += columnStep;
      if (column >= width) ++row, column -= width;
    }
  }
};

template <class T, int Lanes>
struct Row {
  T factor[Lanes] = {};
  int place = -1;  // In the permutation, once it has been a pivot.
  int rank = 0;    // Of its matrix.

  // `a` is the matrix. The lanes of rows that do not exist only take part in shuffles.
  __device__ void factorise(const PivotedParams& p, T tolerance, const T (*a)[Lanes + 1],
                            bool exists) {
    const int i = laneId() % Lanes;
    T remaining = exists ? firstRemaining(a[i][i]) : kPicked<T>;
    if (exists && p.checkFinite && !areFinite(a[i], 0, p.n, 1)) remaining = kFlawed<T>;
    Pivot<T> pivot = Pivot<T>{remaining, i}.template bestOfLanes<Lanes>();
    const Scaling<T> scaling = Scaling<T>::of(pivot.value, tolerance);
    remaining *= scaling.gain, pivot.value *= scaling.gain;
#pragma unroll
    for (int k = 0; k < Lanes; ++k) {
      const bool goesOn = pivot.value > scaling.floor && pivot.value < kFlawed<T>;
      if (k == p.steps() || !__any_sync(kAllLanes, goesOn)) break;
      T sum = 0;
#pragma unroll
      for (int j = 0; j < k; ++j)
        sum = fma(factor[j], __shfl_sync(kAllLanes, factor[j], pivot.row, Lanes), sum);
      if (goesOn && exists && place < 0) {
        const int high = max(i, pivot.row), low = min(i, pivot.row);
        const T entry = p.upper ? a[low][high] : a[high][low], root = sqrt(pivot.value);
        if (i == pivot.row) {
          factor[k] = root, remaining = kPicked<T>, place = k;
        } else {
          factor[k] = (entry * scaling.gain - sum) / root;
          remaining = orFlawed(fma(-factor[k], factor[k], remaining));
        }
      }
      rank += goesOn;
      pivot = Pivot<T>{remaining, i}.template bestOfLanes<Lanes>();
    }
    if (pivot.value == kFlawed<T>) rank = -1;
#pragma unroll
    for (int j = 0; j < Lanes; ++j) factor[j] *= scaling.drop;
  }
};

template <class T, int Lanes>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    warpKernel(const PivotedParams p, T tolerance) {
  constexpr int kMembers = kWarpSize / Lanes;
  __shared__ Rows<T, Lanes> ofWarps[kWarps];
  awaitEarlierKernels();
  admitNextKernel();
  Rows<T, Lanes>& rows = ofWarps[warpId()];
  const int64_t first = (int64_t{blockIdx.x} * kWarps + warpId()) * kMembers;
  if (first >= p.batch) return;
  const int n = p.n, members = min(int64_t{kMembers}, p.batch - first);
  const int member = laneId() / Lanes, i = laneId() % Lanes;
  const bool exists = member < members && i < n;

  const T* const a = static_cast<const T*>(p.a) + first * n * n;
  rows.forElements(members * n, n, [&](T& element, int64_t at) { copyAsyncOne(&element, a + at); });
  awaitCopies();
  Row<T, Lanes> row;
  row.factorise(p, tolerance, rows.at + member * n, exists);
  __syncwarp();

  const unsigned open = __ballot_sync(kAllLanes, exists && row.place < 0) >> member * Lanes;
  if (exists) {
    const bool flawed = row.rank < 0;
#pragma unroll
    for (int j = 0; j <= Lanes; ++j) {
      rows.at[member * n + i][j] = flawed ? quietNaN() : j < Lanes ? row.factor[j] : 0;
    }
    const int place = row.place >= 0 ? row.place : row.rank + __popc(open & ((1u << i) - 1));
    p.permutation[(first + member) * n + (flawed ? i : place)] = i;
    if (i == 0) p.rank[first + member] = row.rank;
  }
  __syncwarp();
  if (p.columns == 0) return;
  T* const factor = static_cast<T*>(p.factor) + first * n * p.columns;
  rows.forElements(members * n, p.columns, [&](T& element, int64_t at) { factor[at] = element; });
}

template <class T, int Lanes>
void launchWarp(const Context& context, const PivotedParams& p) {
  if constexpr (Lanes < kWarpSize) {
    if (p.n > Lanes) return launchWarp<T, 2 * Lanes>(context, p);
  }
  const int64_t blocks = ceilDiv(p.batch, kWarps * kWarpSize / Lanes);
  launch<warpKernel<T, Lanes>>(context, {blocks, kWarps * kWarpSize}, p,
                               static_cast<T>(p.tolerance));
}

}  // namespace

void pivotedWarp(const Context& context, const PivotedParams& p) {
  requirePlan(p.n <= kWarpSize, "route 'warp' takes n up to 32");
  withFloatType(p.dtype, [&]<class T>() { launchWarp<T, 4>(context, p); });
}

}  // namespace batchlin::cuda
