// The copies at the two ends of QR. steps.h says what each does.
//
// A block moves one square of an item through shared memory, so that it both reads and writes along
// lines of memory. All are bound by memory traffic.
#include "cuda/common/launch.cuh"
#include "cuda/qr/numerics.cuh"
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
__device__ __forceinline__ void readSource(const Square<T>& square, const QrSource<T>& source) {
  const T *const a = source.runs.find(source.a, square.item), *const b = source.runs.find(
                                                                  source.b, square.item);
  const int64_t rows = source.runs.rowsOf(square.item);
  square.read(source.a.column == 1, [&](int64_t i, int64_t j) {
    const T* const at = j < source.n ? a + i * source.a.row + j * source.a.column
                                     : b + i * source.b.row + (j - source.n) * source.b.column;
    return i < rows ? *at : T{0};
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    measureKernel(FactorStep<T> step, Squares squares, unsigned* magnitudes) {
  const Square<T> square(squares);
  readSource(square, step.source);
  unsigned size = 0;
  square.write(true, [&](int64_t, int64_t, T x) { size = max(size, magnitudeOf(x)); });
  if (size == 0) return;
  atomicMax(magnitudes + step.entryOf(square.item, square.left + threadIdx.x % kSide), size);
}

template <class T>
__global__ void __launch_bounds__(kThreads) gatherKernel(FactorStep<T> step, Squares squares) {
  __shared__ T factors[kSide];
  const Square<T> square(squares);
  if (const int64_t j = square.left + threadIdx.x; threadIdx.x < kSide && j < squares.columns) {
    const ColumnScale<T> scale(step.magnitudes[step.entryOf(square.item, j)]);
    factors[threadIdx.x] = scale.forward();
    if (step.exponents && square.top == 0)
      step.exponents[step.entryOf(square.item, j)] = -scale.exponent();
    if (!scale.isFinite() && j < step.source.n) atomicOr(step.flags.spoilt + square.item, 1);
  }
  readSource(square, step.source);
  T* const to = step.reflectors.v + square.item * step.reflectors.member;
  square.write(false, [&](int64_t i, int64_t j, T x) {
    to[j * step.reflectors.pitch + i] = x * factors[j - square.left];
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    finishKernel(FactorStep<T> step, Squares squares, PanelWidths widths) {
  const Square<T> square(squares);
  const Reflectors<T>& reflectors = step.reflectors;
  const T* const columns = reflectors.v + square.item * reflectors.member;
  T* const tau = reflectors.tau + square.item * reflectors.tauMember;
  const bool isSpoilt = step.flags.spoilt[square.item] != 0;
  // Each thread reads in one row, and writes in one column.
  const int64_t row = square.top + threadIdx.x % kSide, column = square.left + threadIdx.x % kSide;
  const bool isRead = !isSpoilt && row < step.count, isNegated = isRead && hasSignBit(tau[row]);
  square.read(false, [&](int64_t i, int64_t j) {
    const T x = isRead && i < j ? columns[j * reflectors.pitch + i] : T{0};
    return isNegated ? 0 - x : x;
  });
  if (column >= squares.columns) return;

  const ColumnScale<T> scale(step.magnitudes[step.entryOf(square.item, column)]);
  const T back = isSpoilt ? notANumber<T>() : scale.back(step.exponents != nullptr);
  const int width = column < widths.longEnd ? kPanelStep : widths.width;
  const int panelTop = column < step.count ? static_cast<int>(column) / width * width : step.count;
  T* const r = step.r.at + square.item * step.r.member + column;
  T ofPanel[kEach];
  const auto isOfPanel = [&](int64_t i) { return i >= panelTop && i <= column; };
  square.forOwn(true, [&](int turn, int i, int) {
    ofPanel[turn] = isOfPanel(square.top + i) ? r[(square.top + i) * step.r.row] : T{0};
  });
  square.write(true, [&](int64_t i, int64_t, T x) {
    if (!isOfPanel(i)) r[i * step.r.row] = x * back;
  });
  square.forOwn(true, [&](int turn, int i, int) {
    if (isOfPanel(square.top + i)) r[(square.top + i) * step.r.row] = ofPanel[turn] * back;
  });
  if (isSpoilt && square.top + column == 0 && threadIdx.x == 0) *tau = back;
}

template <class T>
__global__ void __launch_bounds__(kThreads) spoilKernel(FactorStep<T> step) {
  awaitEarlierKernels();
  if (step.flags.spoilt[blockIdx.x] == 0) return;
  T* const r = step.r.at + blockIdx.x * step.r.member;
  for (int64_t i = threadIdx.x; i < step.r.member; i += kThreads) r[i] = notANumber<T>();
  if (threadIdx.x == 0)
    step.reflectors.tau[blockIdx.x * step.reflectors.tauMember] = notANumber<T>();
}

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
__global__ void __launch_bounds__(kThreads) seedKernel(ReflectStep<T> step, Squares squares) {
  const Square<T> square(squares);
  const T* const tau = step.reflectors.tau + square.item * step.reflectors.tauMember;
  square.read(true, [&](int64_t i, int64_t j) {
    if (i >= step.count) return T(i == j);
    const T x =
        step.seed ? step.seed[(int64_t{square.item} * step.count + i) * step.columns + j] : i == j;
    return hasSignBit(tau[i]) ? 0 - x : x;
  });
  T* const to = step.runs.find(step.target, square.item);
  square.write(step.target.column == 1, [&](int64_t i, int64_t j, T x) {
    to[i * step.target.row + j * step.target.column] = x;
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    joinKernel(ReflectStep<T> step, Squares squares, const T* from) {
  const Square<T> square(squares);
  const T* const own = from + square.item * squares.rows * squares.columns;
  square.read(true, [&](int64_t i, int64_t j) { return own[i * squares.columns + j]; });
  T* const to = step.runs.find(step.target, square.item);
  const int64_t rows = step.runs.rowsOf(square.item);
  square.write(true, [&](int64_t i, int64_t j, T x) {
    if (i < rows) to[i * step.target.row + j * step.target.column] = x;
  });
}

}  // namespace

template <class T>
void measureColumns(const Context& context, const FactorStep<T>& step, unsigned* magnitudes) {
  const Squares squares(step.source.runs.rows, step.source.columns);
  launch<measureKernel<T>>(context, squares.shape(step.items), step, squares, magnitudes);
}

template <class T>
void gatherScaled(const Context& context, const FactorStep<T>& step) {
  const Squares squares(step.reflectors.pitch, step.source.columns);
  launch<gatherKernel<T>>(context, squares.shape(step.items), step, squares);
}

template <class T>
void finishR(const Context& context, const FactorStep<T>& step, PanelWidths widths) {
  const Squares squares(step.rRows, step.source.columns);
  launch<finishKernel<T>>(context, squares.shape(step.items), step, squares, widths);
}

template <class T>
void spoilR(const Context& context, const FactorStep<T>& step) {
  launch<spoilKernel<T>>(context, {step.items, kThreads}, step);
}

template <class T>
void packReflectors(const Context& context, const ReflectorJob<T>& job, const Reflectors<T>& to) {
  const Squares squares(to.pitch, job.count);
  launch<packKernel<T>>(context, squares.shape(job.batch), job, to, squares);
}

template <class T>
void seedTarget(const Context& context, const ReflectStep<T>& step) {
  const Squares squares(step.runs.rows, step.columns);
  launch<seedKernel<T>>(context, squares.shape(step.items), step, squares);
}

template <class T>
void joinRuns(const Context& context, const ReflectStep<T>& step, const T* from) {
  const Squares squares(step.runs.rows, step.columns);
  launch<joinKernel<T>>(context, squares.shape(step.items), step, squares, from);
}

#define BATCHLIN_QR_ENDS(T)                                                                   \
  template void measureColumns(const Context&, const FactorStep<T>&, unsigned*);              \
  template void gatherScaled(const Context&, const FactorStep<T>&);                           \
  template void finishR(const Context&, const FactorStep<T>&, PanelWidths);                   \
  template void spoilR(const Context&, const FactorStep<T>&);                                 \
  template void packReflectors(const Context&, const ReflectorJob<T>&, const Reflectors<T>&); \
  template void seedTarget(const Context&, const ReflectStep<T>&);                            \
  template void joinRuns(const Context&, const ReflectStep<T>&, const T*);

BATCHLIN_QR_ENDS(float)
BATCHLIN_QR_ENDS(double)

}  // namespace batchlin::cuda
