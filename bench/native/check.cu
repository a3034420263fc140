// Measures ρ from the column sums of |S(LLᵀ − A)S| and |SAS|. S is split into powers of two, P,
// which bring any input into range without rounding, and the rest, which is applied last.
//
// Products of float32 numbers are exact in float64. For float64, PL = H + R, where H holds
// multiples of 2⁻²⁵. The rows of PL are shorter than √2, so every partial sum of HHᵀ is exact. What
// is left, (HHᵀ − PAP) + HRᵀ + R(PL)ᵀ, has terms of about 2⁻²⁶ of the diagonal, and so has its
// rounding of ε.
#include "bench/native/check.h"

#include <limits>

#include "bench/native/gram.cuh"

namespace testkit {
namespace {

constexpr int64_t kColumnsPerGroup = int64_t{1} << 24;

// One triangle of a matrix, seen as lower triangular and padded with zeros.
template <typename T>
struct Triangle {
  const T* data;
  int n;
  bool upper;

  __device__ T operator()(int i, int j) const {
    if (i >= n || j > i) return 0;
    return data[upper ? int64_t{j} * n + i : int64_t{i} * n + j];
  }
};

// A matrix and its factor, padded likewise.
template <typename T>
struct Member {
  Triangle<T> a;
  Triangle<T> l;
  const double* powers;

  __device__ double power(int i) const { return powers[min(i, a.n - 1)]; }
  // Entries of PAP, of PL and of S/P.
  __device__ double input(int i, int j) const { return a(i, j) * power(i) * power(j); }
  __device__ double factor(int i, int k) const { return l(i, k) * power(i); }
  __device__ double scale(int i) const { return i < a.n ? rsqrt(input(i, i)) : 0; }
};

// The nearest multiple of 2⁻²⁵, which is the last place of the shift.
__device__ double highPart(double x) {
  constexpr double kShift = 0x1.8p27;
  return (x + kShift) - kShift;
}

enum class Part { High, Rest, Whole };

// Turns an entry in row i of L into that of H, R or PL.
struct Split {
  Member<double> member;
  Part part;

  __device__ double operator()(int i, double entry) const {
    const double x = entry * member.power(i);
    const double high = highPart(x);
    return part == Part::High ? high : part == Part::Rest ? x - high : x;
  }
};

// Consecutive matrices of the batch.
template <typename T>
struct Group {
  const T* a;
  const T* factor;
  int64_t count;
  int n;
  bool upper;
  double* residualSums;  // [count][n]
  double* inputSums;     // [count][n]
  double* powers;        // [count][n]

  __device__ Member<T> member(int64_t matrix) const {
    const int64_t start = matrix * n * n;
    return {{a + start, n, upper}, {factor + start, n, upper}, powers + matrix * n};
  }
};

// Brings the diagonal of PAP into [½, 2).
template <typename T>
__global__ void choosePowers(Group<T> group) {
  for (int64_t at = firstItem(); at < group.count * group.n; at += itemStep()) {
    int exponent = 0;
    frexp(double{group.a[at * group.n + at % group.n]}, &exponent);
    group.powers[at] = ldexp(1.0, -(exponent >> 1));
  }
}

// Entry (i, j) of P(LLᵀ − A)P, for j <= i.
template <typename T>
__device__ double residualAt(const Member<T>& member, int i, int j) {
  double exact = 0;
  double rest = 0;
  for (int k = 0; k <= j; ++k) {
    const double x = member.factor(i, k);
    const double y = member.factor(j, k);
    exact += highPart(x) * highPart(y);
    rest += highPart(x) * (y - highPart(y)) + (x - highPart(x)) * y;
  }
  return (exact - member.input(i, j)) + rest;
}

template <typename T>
__global__ void sumColumns(Group<T> group) {
  for (int64_t at = firstItem(); at < group.count * group.n; at += itemStep()) {
    const auto [matrix, unused, column] = positionOf(at, 1, group.n);
    const Member<T> member = group.member(matrix);
    double residualSum = 0;
    double inputSum = 0;
    for (int row = 0; row < group.n; ++row) {
      const int i = max(row, column);
      const int j = min(row, column);
      const double scale = member.scale(row);
      residualSum += fabs(residualAt(member, i, j)) * scale;
      inputSum += fabs(member.input(i, j)) * scale;
    }
    group.residualSums[at] = residualSum * member.scale(column);
    group.inputSums[at] = inputSum * member.scale(column);
  }
}

// Adds this tile's share of the column sums of |SMS|, where M is symmetric and entry(r, c)
// gives this thread's part of the lower triangle of PMP. An entry below the diagonal counts for its
// own column and for that of its mirror image.
template <typename T, typename Entry>
__device__ __forceinline__ void addColumnSums(const Tile& tile, const Member<T>& member,
                                              const Entry& entry, Stage<double>& stage,
                                              double* totals) {
  double columnScales[kShare];
  double columnSums[kShare] = {};
#pragma unroll
  for (int c = 0; c < kShare; ++c) columnScales[c] = member.scale(tile.column(c));
#pragma unroll
  for (int r = 0; r < kShare; ++r) {
    const int i = tile.row(r);
    const double rowScale = member.scale(i);
    double rowSum = 0;
#pragma unroll
    for (int c = 0; c < kShare; ++c) {
      const int j = tile.column(c);
      if (i >= member.a.n || j > i) continue;
      const double size = fabs(entry(r, c)) * rowScale * columnScales[c];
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
  if (target < member.a.n) atomicAdd(totals + target, sum);
  __syncthreads();
}

// Makes `sums`, which start at 0, this thread's part of P(LLᵀ − A)P.
template <typename T>
__device__ __forceinline__ void formResidual(const Tile& tile, const Member<T>& member,
                                             Stage<double>& stage, double (&sums)[kShare][kShare]) {
  const int depth = min(tile.left + kTile, member.a.n);
  if constexpr (kIsDouble<T>) {
    const Split high{member, Part::High};
    addGram(tile, member.l, depth, stage, sums, high, high);
  } else {
    addGram(tile, member.l, depth, stage, sums);
  }
#pragma unroll
  for (int r = 0; r < kShare; ++r) {
#pragma unroll
    for (int c = 0; c < kShare; ++c) {
      const int i = tile.row(r);
      const int j = tile.column(c);
      if constexpr (!kIsDouble<T>) sums[r][c] *= member.power(i) * member.power(j);
      sums[r][c] -= member.input(i, j);
    }
  }
  if constexpr (kIsDouble<T>) {
    const Split rest{member, Part::Rest};
    addGram(tile, member.l, depth, stage, sums, Split{member, Part::High}, rest);
    addGram(tile, member.l, depth, stage, sums, rest, Split{member, Part::Whole});
  }
}

template <typename T>
__global__ void __launch_bounds__(kThreads) sumTiles(Group<T> group) {
  __shared__ Stage<double> stage;
  const Tile tile(group.n);
  if (tile.aboveDiagonal()) return;

  const Member<T> member = group.member(tile.matrix);
  double sums[kShare][kShare] = {};
  formResidual(tile, member, stage, sums);

  const int64_t start = tile.matrix * group.n;
  const auto residual = [&](int r, int c) { return sums[r][c]; };
  const auto input = [&](int r, int c) { return member.input(tile.row(r), tile.column(c)); };
  addColumnSums(tile, member, residual, stage, group.residualSums + start);
  addColumnSums(tile, member, input, stage, group.inputSums + start);
}

// A matrix's first element says whether it claims to be a factor or a failure. Only elements that
// contradict the claim write, and any one of them may win.
template <typename T>
__global__ void findFlaws(Group<T> group, Form* forms) {
  const int n = group.n;
  for (int64_t at = firstItem(); at < group.count * n * n; at += itemStep()) {
    const auto [matrix, i, j] = positionOf(at, n, n);
    const T value = group.factor[at];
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

template <typename T>
__global__ void conclude(Group<T> group, float* rho, Form* forms) {
  const int n = group.n;
  for (int64_t matrix = firstItem(); matrix < group.count; matrix += itemStep()) {
    const double residual = largest(group.residualSums + matrix * n, n);
    const double input = largest(group.inputSums + matrix * n, n);
    rho[matrix] = static_cast<float>(residual / (std::numeric_limits<T>::epsilon() * input));
    if (forms[matrix] == Form::Factor && isnan(group.factor[matrix * n * n])) {
      forms[matrix] = Form::AllNan;
    }
  }
}

}  // namespace

template <typename T>
void inspect(const T* a, const T* factor, int64_t batch, int n, bool upper, float* rho,
             Form* forms) {
  const int64_t groupSize = std::clamp<int64_t>(kColumnsPerGroup / n, 1, batch);
  Scratch<double> sums(2 * groupSize * n);
  Scratch<double> powers(groupSize * n);
  Scratch<float> groupRho(groupSize);
  Scratch<Form> groupForms(groupSize);

  for (int64_t first = 0; first < batch; first += groupSize) {
    const int64_t count = std::min(groupSize, batch - first);
    const int64_t start = first * n * n;
    const Group<T> group{a + start,  factor + start,         count,       n, upper,
                         sums.get(), sums.get() + count * n, powers.get()};
    sums.setBytes(0);
    groupForms.setBytes(static_cast<int>(Form::Factor));
    launchItems(choosePowers<T>, count * n, group);
    if (n <= kLargestUntiled) {
      launchItems(sumColumns<T>, count * n, group);
    } else {
      launchBlocks(sumTiles<T>, Tile::count(count, n), group);
    }
    launchItems(findFlaws<T>, count * n * n, group, groupForms.get());
    launchItems(conclude<T>, count, group, groupRho.get(), groupForms.get());
    groupRho.download(rho + first, count);
    groupForms.download(forms + first, count);
  }
}

template void inspect(const float*, const float*, int64_t, int, bool, float*, Form*);
template void inspect(const double*, const double*, int64_t, int, bool, float*, Form*);

}  // namespace testkit
