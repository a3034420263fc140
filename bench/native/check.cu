// Measures ρ from the column sums of |S(LLᵀ − A)S| and |SAS|. Products of float32 numbers are exact
// in float64 and cannot leave its range, so S is applied last.
#include "bench/native/check.h"

#include "bench/native/gram.cuh"

namespace testkit {
namespace {

constexpr int64_t kColumnsPerGroup = int64_t{1} << 24;

// One triangle of a matrix, seen as lower triangular and padded with zeros.
struct Triangle {
  const float* data;
  int n;
  bool upper;

  __device__ float operator()(int i, int j) const {
    if (i >= n || j > i) return 0;
    return data[upper ? int64_t{j} * n + i : int64_t{i} * n + j];
  }
  __device__ double scale(int i) const { return i < n ? rsqrt(double{(*this)(i, i)}) : 0; }
};

// Consecutive matrices of the batch.
struct Group {
  const float* a;
  const float* factor;
  int64_t count;
  int n;
  bool upper;
  double* residualSums;  // [count][n]
  double* inputSums;     // [count][n]

  __device__ Triangle triangle(const float* batch, int64_t matrix) const {
    return {batch + matrix * n * n, n, upper};
  }
};

__global__ void sumColumns(Group group) {
  for (int64_t at = firstItem(); at < group.count * group.n; at += itemStep()) {
    const auto [matrix, unused, column] = positionOf(at, 1, group.n);
    const Triangle a = group.triangle(group.a, matrix);
    const Triangle l = group.triangle(group.factor, matrix);
    double residualSum = 0;
    double inputSum = 0;
    for (int row = 0; row < group.n; ++row) {
      const int i = max(row, column);
      const int j = min(row, column);
      double product = 0;
      for (int k = 0; k <= j; ++k) product += double{l(i, k)} * l(j, k);
      const double scale = a.scale(row);
      residualSum += fabs(product - a(i, j)) * scale;
      inputSum += fabsf(a(i, j)) * scale;
    }
    group.residualSums[at] = residualSum * a.scale(column);
    group.inputSums[at] = inputSum * a.scale(column);
  }
}

// Adds this tile's share of the column sums of |S(M − A)S|, where M is symmetric and entry(r, c)
// gives this thread's part of its lower triangle. An entry below the diagonal counts for its own
// column and for that of its mirror image.
template <typename Entry>
__device__ __forceinline__ void addColumnSums(const Tile& tile, const Triangle& a,
                                              const Entry& entry, Stage<double>& stage,
                                              double* totals) {
  double columnScales[kShare];
  double columnSums[kShare] = {};
#pragma unroll
  for (int c = 0; c < kShare; ++c) columnScales[c] = a.scale(tile.column(c));
#pragma unroll
  for (int r = 0; r < kShare; ++r) {
    const int i = tile.row(r);
    const double rowScale = a.scale(i);
    double rowSum = 0;
#pragma unroll
    for (int c = 0; c < kShare; ++c) {
      const int j = tile.column(c);
      if (i >= a.n || j > i) continue;
      const double size = fabs(entry(r, c) - a(i, j)) * rowScale * columnScales[c];
      columnSums[c] += size;
      if (j < i) rowSum += size;
    }
    stage.rows[Tile::along()][i - tile.top] = rowSum;
  }
#pragma unroll
  for (int c = 0; c < kShare; ++c) {
    stage.columns[Tile::down()][tile.column(c) - tile.left] = columnSums[c];
  }
  __syncthreads();

  static_assert(kThreads == 2 * kTile);
  const bool takesRow = threadIdx.x < kTile;
  const int offset = threadIdx.x % kTile;
  double sum = 0;
  for (int s = 0; s < kSide; ++s) sum += (takesRow ? stage.rows : stage.columns)[s][offset];
  const int target = (takesRow ? tile.top : tile.left) + offset;
  if (target < a.n) atomicAdd(totals + target, sum);
  __syncthreads();
}

__global__ void __launch_bounds__(kThreads) sumTiles(Group group) {
  __shared__ Stage<double> stage;
  const Tile tile(group.n);
  if (tile.aboveDiagonal()) return;

  double product[kShare][kShare] = {};
  const int depth = min(tile.left + kTile, group.n);
  addGram(tile, group.triangle(group.factor, tile.matrix), depth, stage, product);

  const Triangle a = group.triangle(group.a, tile.matrix);
  const int64_t start = tile.matrix * group.n;
  const auto productAt = [&](int r, int c) { return product[r][c]; };
  const auto zero = [](int, int) { return 0.0; };
  addColumnSums(tile, a, productAt, stage, group.residualSums + start);
  addColumnSums(tile, a, zero, stage, group.inputSums + start);
}

// A matrix's first element says whether it claims to be a factor or a failure. Only elements that
// contradict the claim write, and any one of them may win.
__global__ void findFlaws(Group group, Form* forms) {
  const int n = group.n;
  for (int64_t at = firstItem(); at < group.count * n * n; at += itemStep()) {
    const auto [matrix, i, j] = positionOf(at, n, n);
    const float value = group.factor[at];
    const bool failed = isnan(group.factor[matrix * n * n]);
    if (failed ? !isnan(value) : !isfinite(value)) {
      forms[matrix] = Form::PartlyNonFinite;
    } else if (!failed && i == j && value <= 0) {
      forms[matrix] = Form::DiagonalNotPositive;
    } else if (!failed && (group.upper ? j < i : j > i) && value != 0) {
      forms[matrix] = Form::OtherTriangleNotZero;
    }
  }
}

// Unlike fmax, this keeps a NaN.
__device__ double largest(const double* values, int count) {
  double result = 0;
  for (int i = 0; i < count; ++i) {
    if (values[i] > result || isnan(values[i])) result = values[i];
  }
  return result;
}

__global__ void conclude(Group group, float* rho, Form* forms) {
  const int n = group.n;
  for (int64_t matrix = firstItem(); matrix < group.count; matrix += itemStep()) {
    const double residual = largest(group.residualSums + matrix * n, n);
    const double input = largest(group.inputSums + matrix * n, n);
    rho[matrix] = static_cast<float>(residual / (0x1p-23 * input));
    if (forms[matrix] == Form::Factor && isnan(group.factor[matrix * n * n])) {
      forms[matrix] = Form::AllNan;
    }
  }
}

}  // namespace

void inspect(const float* a, const float* factor, int64_t batch, int n, bool upper, float* rho,
             Form* forms) {
  const int64_t groupSize = std::clamp<int64_t>(kColumnsPerGroup / n, 1, batch);
  Scratch<double> sums(2 * groupSize * n);
  Scratch<float> groupRho(groupSize);
  Scratch<Form> groupForms(groupSize);

  for (int64_t first = 0; first < batch; first += groupSize) {
    const int64_t count = std::min(groupSize, batch - first);
    const int64_t start = first * n * n;
    const Group group{a + start,  factor + start,        count, n, upper,
                      sums.get(), sums.get() + count * n};
    sums.setBytes(0);
    groupForms.setBytes(static_cast<int>(Form::Factor));
    if (n <= kLargestUntiled) {
      launchItems(sumColumns, count * n, group);
    } else {
      launchBlocks(sumTiles, Tile::count(count, n), group);
    }
    launchItems(findFlaws, count * n * n, group, groupForms.get());
    launchItems(conclude, count, group, groupRho.get(), groupForms.get());
    groupRho.download(rho + first, count);
    groupForms.download(forms + first, count);
  }
}

}  // namespace testkit
