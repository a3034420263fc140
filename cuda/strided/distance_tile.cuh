// Squared distances between two sets of points, tiled as a product is.
//
// Reads x[batch][n][length] and y[batch][m][length], of any float types, and writes the sums of
// (x - y)^2 in T. A thread sums runs of kRun terms in registers, and adds each to the tile's totals
// in shared memory, so the bits do not depend on the tile. Bound by writing the result for short
// points, and by issuing a subtraction and a multiply-add for each term otherwise.
#pragma once

#include "cuda/common/ptx.cuh"
#include "cuda/strided/elements.cuh"
#include "cuda/strided/indexing.cuh"

namespace batchlin::cuda::distances {

constexpr int kRun = 128;

struct Points {
  Strided data;  // Along the batch.
  int64_t count;
  int64_t pitch;
};

// Which of the tile and its transpose are written. With both, x is y and tiles cover a triangle.
enum class Writes { Straight, Mirrored, Both };

struct Job {
  Axes batch;
  Points x, y;
  int64_t length, termsPerSplit;
  Strided out;  // Dense: [splits][batch][rows][outPitch].
  int64_t outPitch;
  Writes writes;
  Divisor tiles, tilesAcross, members;
  unsigned firstBlock;
};

// Down x Across threads, each with Rows x Columns sums. A multiprocessor should hold Resident.
template <class Value, int Down, int Across, int Rows, int Columns, int Resident>
struct Tile {
  using T = Value;
  static constexpr int kDown = Down, kAcross = Across, kRows = Rows, kColumns = Columns;
  static constexpr int kResident = Resident, kThreads = Down * Across;
  static constexpr int kHeight = Down * Rows, kWidth = Across * Columns;
  static constexpr int kDepth = 64 / sizeof(T);  // Terms in a stage.
  static constexpr int kPadding = kPerChunk<T>;

  struct Stage {
    T x[kDepth][kHeight + kPadding], y[kDepth][kWidth + kPadding];
  };
  struct Shared {
    Stage stages[2];
    T totals[kHeight][kWidth + kPadding];
  };
  static_assert(sizeof(Shared) <= kPortableSharedBytes && kRun % kDepth == 0);
};

// A thread's Count places along a side that Threads share, in groups that move as one.
template <class T, int Count, int Threads>
struct Side {
  static constexpr int kGroup = Count < kPerChunk<T> ? Count : kPerChunk<T>;
  struct alignas(kGroup * sizeof(T)) Group {
    T at[kGroup];
  };
  int thread;

  __device__ int place(int i) const {
    return (i / kGroup * Threads + thread) * kGroup + i % kGroup;
  }

  __device__ void read(const T* line, T (&values)[Count]) const {
#pragma unroll
    for (int i = 0; i < Count; i += kGroup) {
      const Group group = *reinterpret_cast<const Group*>(line + place(i));
      memcpy(values + i, &group, sizeof group);
    }
  }

  __device__ void write(T* line, const T (&values)[Count]) const {
#pragma unroll
    for (int i = 0; i < Count; i += kGroup) {
      Group group;
      memcpy(&group, values + i, sizeof group);
      *reinterpret_cast<Group*>(line + place(i)) = group;
    }
  }
};

// Moves one side's points to the stages, an element at a time, which turns them and takes any
// alignment. Places with no point or no term are left as they are.
template <class Shape, int Size>
class Loader {
  using T = typename Shape::T;
  static constexpr int kAtOnce = Shape::kThreads / Shape::kDepth, kCopies = ceilDiv(Size, kAtOnce);

 public:
  // `start` is the offset of the first term of the tile's first point.
  __device__ Loader(const Points& points, int64_t start, int count)
      : points_(points), next_(start + point() * points.pitch + term()), left_(count - point()) {}

  __device__ void load(T (&to)[Shape::kDepth][Size + Shape::kPadding], int terms) {
    const int left = term() < terms ? left_ : 0;
    const int64_t step = kAtOnce * points_.pitch;
    T* const mine = &to[term()][point()];
    if (points_.data.type == kElementOf<T>) {
      const T* from = static_cast<const T*>(points_.data.data) + next_;
#pragma unroll
      for (int i = 0; i < kCopies; ++i, from += step) {
        if (i * kAtOnce < left) copyAsyncOne(mine + i * kAtOnce, from);
      }
    } else if (sizeof(T) == 4 || points_.data.type == Element::Float16) {
      widen(mine, static_cast<const __half*>(points_.data.data) + next_, step, left);
    } else {
      widen(mine, static_cast<const float*>(points_.data.data) + next_, step, left);
    }
    next_ += Shape::kDepth;
  }

 private:
  __device__ static int term() { return threadIdx.x % Shape::kDepth; }
  __device__ static int point() { return threadIdx.x / Shape::kDepth; }

  template <class Stored>
  __device__ static void widen(T* to, const Stored* from, int64_t step, int left) {
    Stored values[kCopies] = {};
#pragma unroll
    for (int i = 0; i < kCopies; ++i, from += step) {
      if (i * kAtOnce < left) values[i] = *from;
    }
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      if (i * kAtOnce < left) to[i * kAtOnce] = convert<T>(values[i]);
    }
  }

  const Points& points_;
  int64_t next_;
  const int left_;
};

// A thread's sums.
template <class Shape>
class Patch {
  using T = typename Shape::T;

 public:
  __device__ void addTerm(const typename Shape::Stage& stage, int k) {
    T x[Shape::kRows], y[Shape::kColumns];
    rows_.read(stage.x[k], x);
    columns_.read(stage.y[k], y);
#pragma unroll
    for (int i = 0; i < Shape::kRows; ++i) {
#pragma unroll
      for (int j = 0; j < Shape::kColumns; ++j) {
        const T difference = x[i] - y[j];
        sums_[i][j] = fma(difference, difference, sums_[i][j]);
      }
    }
  }

  __device__ void addStage(const typename Shape::Stage& stage, int terms) {
    if (terms == Shape::kDepth) {
#pragma unroll 8
      for (int k = 0; k < Shape::kDepth; ++k) addTerm(stage, k);
    } else {
#pragma unroll 1
      for (int k = 0; k < terms; ++k) addTerm(stage, k);
    }
  }

  // Each thread has totals of its own, so this needs no barrier.
  __device__ void endRun(typename Shape::Shared& shared, bool isFirst) {
#pragma unroll
    for (int i = 0; i < Shape::kRows; ++i) {
      T* const line = shared.totals[rows_.place(i)];
      if (!isFirst) {
        T before[Shape::kColumns];
        columns_.read(line, before);
#pragma unroll
        for (int j = 0; j < Shape::kColumns; ++j) sums_[i][j] += before[j];
      }
      columns_.write(line, sums_[i]);
#pragma unroll
      for (T& sum : sums_[i]) sum = 0;
    }
  }

 private:
  const Side<T, Shape::kRows, Shape::kDown> rows_{static_cast<int>(threadIdx.x / Shape::kAcross)};
  const Side<T, Shape::kColumns, Shape::kAcross> columns_{
      static_cast<int>(threadIdx.x % Shape::kAcross)};
  T sums_[Shape::kRows][Shape::kColumns] = {};
};

// The block writes `lines` of `count` elements, of at most Width. They are valueAt(line, place).
template <int Threads, int Width, class Stored, class ValueAt>
__device__ __forceinline__ void writeLines(Stored* to, int64_t pitch, int lines, int count,
                                           ValueAt valueAt) {
  static_assert(Threads % Width == 0);
  const int first = threadIdx.x / Width, place = threadIdx.x % Width;
  if (place >= count) return;
  to += first * pitch + place;
#pragma unroll 8
  for (int line = first; line < lines; line += Threads / Width, to += Threads / Width * pitch) {
    *to = convert<Stored>(valueAt(line, place));
  }
}

// The row and column of a tile, in the lower triangle if that is all there is.
__device__ __forceinline__ Divisor::Parts placeOf(const Job& job, int tile) {
  if (job.writes != Writes::Both) return job.tilesAcross.divide(tile);
  int64_t row = static_cast<int>(sqrtf(2.f * tile)) + 1;
  while (triangular(row) > tile) --row;
  return {static_cast<int>(row), static_cast<int>(tile - triangular(row))};
}

template <class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kResident)
    tileKernel(const __grid_constant__ Job job) {
  extern __shared__ uint4 memory[];
  auto& shared = *reinterpret_cast<typename Shape::Shared*>(memory);
  awaitEarlierKernels();
  const auto [matrix, tile] = job.tiles.divide(job.firstBlock + blockIdx.x);
  const auto [split, member] = job.members.divide(matrix);
  const auto [tileRow, tileColumn] = placeOf(job, tile);
  const int64_t top = int64_t{tileRow} * Shape::kHeight, left = int64_t{tileColumn} * Shape::kWidth;
  const int rows = partAt(top, job.x.count, Shape::kHeight);
  const int columns = partAt(left, job.y.count, Shape::kWidth);
  const int64_t begin = split * job.termsPerSplit;
  const int length = partAt(begin, job.length, static_cast<int>(job.termsPerSplit));

  Loader<Shape, Shape::kHeight> x(
      job.x, offsetOf(job.batch, job.x.data, member) + top * job.x.pitch + begin, rows);
  Loader<Shape, Shape::kWidth> y(
      job.y, offsetOf(job.batch, job.y.data, member) + left * job.y.pitch + begin, columns);
  Patch<Shape> patch;
  // Each round asks for one stage and sums the one before it.
  for (int k = -Shape::kDepth, turn = 0; k < length; k += Shape::kDepth, turn ^= 1) {
    const int next = k + Shape::kDepth;
    if (next < length) {
      x.load(shared.stages[turn].x, length - next);
      y.load(shared.stages[turn].y, length - next);
    }
    if (k >= 0) {
      patch.addStage(shared.stages[turn ^ 1], min(length - k, Shape::kDepth));
      if (next % kRun == 0 || next >= length) patch.endRun(shared, k < kRun);
    }
    awaitCopies();
    __syncthreads();
  }

  const auto write = [&](auto* out) {
    out += matrix * job.x.count * job.y.count;
    if (job.writes != Writes::Mirrored) {
      writeLines<Shape::kThreads, Shape::kWidth>(
          out + top * job.outPitch + left, job.outPitch, rows, columns,
          [&](int row, int column) { return shared.totals[row][column]; });
    }
    if (job.writes == Writes::Mirrored || (job.writes == Writes::Both && top != left)) {
      writeLines<Shape::kThreads, Shape::kHeight>(
          out + left * job.outPitch + top, job.outPitch, columns, rows,
          [&](int column, int row) { return shared.totals[row][column]; });
    }
  };
  if constexpr (sizeof(typename Shape::T) == 8) {
    write(static_cast<double*>(job.out.data));
  } else {
    withResult<float>(job.out, write);
  }
}

}  // namespace batchlin::cuda::distances
