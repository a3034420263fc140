// Generates test matrices. Every random number is a hash of the seed and of its place, so no
// result depends on how the work is divided.
#include "bench/native/generate.h"

#include "bench/native/gram.cuh"

namespace testkit {
namespace {

constexpr int64_t kScratchElements = int64_t{1} << 28;

// Independent sequences of random numbers for one matrix.
enum Sequence { kEntries, kGrades, kBand, kShuffles };

// Consecutive matrices of the batch.
template <typename T>
struct Group {
  T* a;
  int64_t first;
  int64_t count;
  int n;
  int rank;  // Columns of X where the pattern is XXᵀ, else 0.
  Recipe recipe;
  uint64_t seed;

  __device__ uint64_t bits(int64_t matrix, Sequence sequence, int64_t index) const {
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
    const uint64_t key = scramble(scramble(seed + kOdd) + kOdd * (4 * (first + matrix) + sequence));
    return scramble(key + kOdd * (index + 1));
  }
  __device__ double uniform(int64_t matrix, Sequence sequence, int64_t index) const {
    constexpr int kBits = kIsDouble<T> ? 63 : 32;
    constexpr double kStep = 1.0 / (uint64_t{1} << kBits);
    return (static_cast<double>(bits(matrix, sequence, index) >> (64 - kBits)) + 0.5) * kStep;
  }
  __device__ T normal(int64_t matrix, int64_t index) const {
    if constexpr (kIsDouble<T>) {
      return sqrt(-2 * log(uniform(matrix, kEntries, 2 * index))) *
             cospi(2 * uniform(matrix, kEntries, 2 * index + 1));
    } else {
      const uint64_t word = bits(matrix, kEntries, index);
      const float radius = static_cast<float>((word >> 40) + 1) * 0x1p-24f;
      const float angle = static_cast<float>(word & 0xffffff) * 0x1p-23f;
      return sqrtf(-2 * logf(radius)) * cospif(angle);
    }
  }
  // A permutation of [0, n): an affine map whose slope is a prime greater than any n.
  __device__ int64_t shuffled(int64_t matrix, int which, int64_t index) const {
    const int64_t slope = which == 0 ? 1000003 : 15485863;
    return (slope * index + static_cast<int64_t>(bits(matrix, kShuffles, which) >> 32)) % n;
  }
};

// Entry (i, k) of Q Λ^½, where Q is the DCT-IV, orthogonal at every n, with its rows shuffled.
template <typename T>
__device__ double spectrumFactor(const Group<T>& group, int64_t matrix, int i, int k) {
  const double n = group.n;
  const double rank = static_cast<double>(group.shuffled(matrix, 0, k)) / fmax(n - 1, 1.0);
  const double phase = static_cast<double>((2 * group.shuffled(matrix, 1, i) + 1) * (2 * k + 1));
  return sqrt(2 / n * pow(group.recipe.parameter, -rank)) * cospi(phase / (4 * n));
}

template <typename T>
__global__ void drawFactors(Group<T> group, T* x) {
  for (int64_t at = firstItem(); at < group.count * group.n * group.rank; at += itemStep()) {
    const auto [matrix, i, k] = positionOf(at, group.n, group.rank);
    x[at] =
        group.recipe.pattern == Pattern::Spectrum
            ? static_cast<T>(spectrumFactor(group, matrix, i, k))
            : group.normal(matrix, int64_t{i} * group.rank + k) / sqrt(static_cast<T>(group.rank));
  }
}

template <typename T>
__device__ double squaredDistance(const Group<T>& group, int64_t matrix, int i, int j) {
  const auto gap = [&](int axis) {
    return group.uniform(matrix, kEntries, 3 * i + axis) -
           group.uniform(matrix, kEntries, 3 * j + axis);
  };
  if (group.recipe.pattern == Pattern::SortedKernel) {
    // Point i lies in the i-th of n equal intervals, so the points rise without a sort.
    const double distance = (i - j + gap(0)) / group.n;
    return distance * distance;
  }
  const double x = gap(0), y = gap(1), z = gap(2);
  return x * x + y * y + z * z;
}

// Entry (i, j) of the pattern, for j <= i.
template <typename T>
__device__ double patternAt(const Group<T>& group, const T* x, int64_t matrix, int i, int j) {
  const double parameter = group.recipe.parameter;
  switch (group.recipe.pattern) {
    case Pattern::Kernel:
    case Pattern::SortedKernel:
      return exp(-squaredDistance(group, matrix, i, j) / (2 * parameter * parameter));
    case Pattern::Diagonal:
      return i == j ? 0.5 + group.uniform(matrix, kEntries, i) : 0;
    case Pattern::Tridiagonal:
      if (i == j) return 2 + group.uniform(matrix, kEntries, i);
      return i == j + 1 ? -group.uniform(matrix, kBand, i) : 0;
    case Pattern::Equicorrelated:
      return i == j ? 1 : parameter;
    case Pattern::Arrow:
      return i == j ? 1 : i == group.n - 1 ? parameter : 0;
    default: {
      const T* rows = x + matrix * group.n * group.rank;
      double sum = 0;
      for (int k = 0; k < group.rank; ++k) {
        sum += static_cast<double>(rows[i * group.rank + k]) * rows[j * group.rank + k];
      }
      return sum;
    }
  }
}

// Finishes entry (i, j) of the pattern, j <= i, and stores it in both triangles. Inlined 64 times
// over, it would be most of the tile kernel.
template <typename T>
__device__ __noinline__ void store(const Group<T>& group, int64_t matrix, int i, int j,
                                   double value) {
  const Recipe& recipe = group.recipe;
  if (i == j) value += recipe.noise;
  if (recipe.decades != 0) {
    const double grade = group.uniform(matrix, kGrades, i) + group.uniform(matrix, kGrades, j) - 1;
    value *= exp10(recipe.decades * grade);
  }
  const int64_t n = group.n;
  T* a = group.a + matrix * n * n;
  a[i * n + j] = a[j * n + i] = static_cast<T>(value * recipe.scale);
}

template <typename T>
__global__ void generateElements(Group<T> group, const T* x) {
  for (int64_t at = firstItem(); at < group.count * group.n * group.n; at += itemStep()) {
    const auto [matrix, i, j] = positionOf(at, group.n, group.n);
    if (j <= i) store(group, matrix, i, j, patternAt(group, x, matrix, i, j));
  }
}

template <typename T, typename Sum>
__global__ void __launch_bounds__(kThreads, sizeof(double) / sizeof(Sum))
    generateTiles(Group<T> group, const T* x) {
  __shared__ Stage<Sum> stage;
  const int n = group.n;
  const int rank = group.rank;
  const Tile tile(n);
  if (tile.aboveDiagonal()) return;

  const T* rows = x + tile.matrix * n * rank;
  const auto operand = [=](int i, int k) {
    return i < n && k < rank ? rows[int64_t{i} * rank + k] : T{0};
  };
  Sum sums[kShare][kShare] = {};
  addGram(tile, operand, rank, stage, sums);
#pragma unroll
  for (int r = 0; r < kShare; ++r) {
#pragma unroll
    for (int c = 0; c < kShare; ++c) {
      const int i = tile.row(r);
      const int j = tile.column(c);
      if (i < n && j <= i) store(group, tile.matrix, i, j, sums[r][c]);
    }
  }
}

int rankOf(Pattern pattern, int n) {
  if (pattern == Pattern::LowRank) return std::clamp(n / 8, 1, 64);
  return pattern == Pattern::Covariance || pattern == Pattern::Spectrum ? n : 0;
}

}  // namespace

template <typename T>
void generate(T* a, int64_t batch, int n, const Recipe& recipe, uint64_t seed) {
  const int rank = rankOf(recipe.pattern, n);
  const int64_t factorSize = int64_t{n} * rank;
  const int64_t groupSize =
      rank == 0 ? batch : std::clamp<int64_t>(kScratchElements / factorSize, 1, batch);
  const Scratch<T> x(groupSize * factorSize);

  for (int64_t first = 0; first < batch; first += groupSize) {
    const int64_t count = std::min(groupSize, batch - first);
    const Group<T> group{a + first * n * n, first, count, n, rank, recipe, seed};
    if (rank > 0) launchItems(drawFactors<T>, count * factorSize, group, x.get());
    if (rank == 0 || n <= kLargestUntiled) {
      launchItems(generateElements<T>, count * n * n, group, x.get());
    } else if (recipe.pattern == Pattern::Covariance) {
      // Its noise is far above what sums in T lose, and it is made at the largest sizes.
      launchBlocks(generateTiles<T, T>, Tile::count(count, n), group, x.get());
    } else {
      launchBlocks(generateTiles<T, double>, Tile::count(count, n), group, x.get());
    }
  }
  finish("generating matrices");
}

template void generate(float*, int64_t, int, const Recipe&, uint64_t);
template void generate(double*, int64_t, int, const Recipe&, uint64_t);

}  // namespace testkit
