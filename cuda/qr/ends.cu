// The copies that come before reflectors are applied.
//
// A block moves one square of an item through shared memory, so that it both reads and writes along
// lines of memory. All are bound by memory traffic.
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/qr/steps.h"

namespace batchlin::cuda {
namespace {

constexpr int kSide = 64, kThreads = 256, kLinesAtOnce = kThreads / kSide;
constexpr int kEach = kSide / kLinesAtOnce;

// The squares that cover each item's rows x columns.
struct Squares {
  int64_t rows, columns;
  Divisor down, across;

  Squares(int64_t rows, int64_t columns)
      : rows(rows), columns(columns), down(ceilDiv(rows, kSide)), across(ceilDiv(columns, kSide)) {}
  LaunchShape shape(int64_t items) const {
    return {items * down.value() * across.value(), kThreads};
  }
};

template <class T>
class Square {
 public:
  int item;
  int64_t top, left;

  __device__ explicit Square(const Squares& all) : all_(all) {
    awaitEarlierKernels();
    const auto [rest, column] = all.across.divide(blockIdx.x);
    const auto [index, row] = all.down.divide(rest);
    item = index, top = int64_t{row} * kSide, left = int64_t{column} * kSide;
  }

  // Takes element(row, column). With `byRows`, adjacent threads have adjacent columns.
  template <class Element>
  __device__ __forceinline__ void read(bool byRows, Element element) const {
    T x[kEach] = {};
    forOwn(byRows, [&](int turn, int i, int j) { x[turn] = element(top + i, left + j); });
    forOwn(byRows, [&](int turn, int i, int j) { cell(i, j) = x[turn]; });
    __syncthreads();
  }

  // Calls put(row, column, what was read).
  template <class Put>
  __device__ __forceinline__ void write(bool byRows, Put put) const {
    forOwn(byRows, [&](int, int i, int j) { put(top + i, left + j, cell(i, j)); });
  }

  // Calls visit(turn, row in the square, column in the square).
  template <class Visit>
  __device__ __forceinline__ void forOwn(bool byRows, Visit visit) const {
    const int rows = min(all_.rows - top, int64_t{kSide});
    const int columns = min(all_.columns - left, int64_t{kSide});
#pragma unroll
    for (int turn = 0; turn < kEach; ++turn) {
      const int along = threadIdx.x % kSide, line = threadIdx.x / kSide + turn * kLinesAtOnce;
      const int i = byRows ? line : along, j = byRows ? along : line;
      if (i < rows && j < columns) visit(turn, i, j);
    }
  }

 private:
  __device__ static T& cell(int i, int j) {
    __shared__ T cells[kSide][kSide + 1];
    return cells[i][j];
  }

  const Squares& all_;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    packKernel(ReflectorJob<T> job, Reflectors<T> to, Squares squares) {
  const Square<T> square(squares);
  const T* const v = job.v.at + square.item * job.v.member;
  square.read(job.v.column == 1, [&](int64_t i, int64_t j) {
    return i > j && i < job.m ? v[i * job.v.row + j * job.v.column] : T(i == j);
  });
  square.write(false, [&](int64_t i, int64_t j, T x) {
    to.v[square.item * to.member + j * to.pitch + i] = x;
    if (i == j)
      to.tau[square.item * to.tauMember + j] = fabs(job.tau[square.item * job.tauStride + j]);
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads) identityKernel(MatrixBatch<T> to, Squares squares) {
  const Square<T> square(squares);
  square.forOwn(to.column == 1, [&](int, int row, int column) {
    const int64_t i = square.top + row, j = square.left + column;
    to.at[square.item * to.member + i * to.row + j * to.column] = i == j;
  });
}

}  // namespace

template <class T>
void packReflectors(const Context& context, const ReflectorJob<T>& job, const Reflectors<T>& to) {
  const Squares squares(to.pitch, job.count);
  launch<packKernel<T>>(context, squares.shape(job.batch), job, to, squares);
}

template <class T>
void writeIdentity(const Context& context, const ReflectorJob<T>& job) {
  const Squares squares(job.m, job.columns);
  launch<identityKernel<T>>(context, squares.shape(job.batch), job.c, squares);
}

template void packReflectors(const Context&, const ReflectorJob<float>&, const Reflectors<float>&);
template void packReflectors(const Context&, const ReflectorJob<double>&,
                             const Reflectors<double>&);
template void writeIdentity(const Context&, const ReflectorJob<float>&);
template void writeIdentity(const Context&, const ReflectorJob<double>&);

}  // namespace batchlin::cuda
