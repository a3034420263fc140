// The two ends of eigh for large matrices: scaling a triangle in, and signing the vectors out.
#include "cuda/common/launch.cuh"
#include "cuda/eigh/numbers.cuh"
#include "cuda/eigh/reduction.h"

namespace batchlin::cuda::eigen {
namespace {

constexpr int kSide = kWarpSize;
constexpr int kTileWarps = 4, kColumnWarps = 16;

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <class T>
__device__ Scale<T> scaleOf(const Reduction<T>& reduction, int64_t member) {
  const T largest = bitCast<T>(static_cast<BitsOf<T>>(reduction.largest[member]));
  return Scale<T>(largest, 32 - __clz(reduction.n));
}

// A block's square of the upper triangle.
struct Square {
  int64_t member;
  int top, start;

  __device__ explicit Square(int n) {
    const unsigned count = triangular<int64_t>(ceilDiv(n, kSide));
    const TrianglePlace place(blockIdx.x % count);
    member = blockIdx.x / count, top = place.along * kSide, start = place.line * kSide;
  }

  // Calls use(row, column, entry) within the square, with zeros for what is outside the triangle.
  template <class T, class Use>
  __device__ void read(const EighJob<T>& job, Use use) const {
    const T* const a = job.a + member * job.n * job.n;
    T entries[kSide / kTileWarps];
#pragma unroll
    for (int i = 0; i < kSide / kTileWarps; ++i) {
      const int line = (job.upper ? top : start) + i * kTileWarps + threadIdx.x / kSide;
      const int along = (job.upper ? start : top) + laneId();
      const bool inside = max(line, along) < job.n && (job.upper ? line <= along : along <= line);
      entries[i] = inside ? a[int64_t{line} * job.n + along] : 0;
    }
#pragma unroll
    for (int i = 0; i < kSide / kTileWarps; ++i) {
      const int line = i * kTileWarps + threadIdx.x / kSide;
      use(job.upper ? line : laneId(), job.upper ? laneId() : line, entries[i]);
    }
  }
};

template <class T>
__global__ void measureKernel(const EighJob<T> job, uint64_t* largest) {
  __shared__ T room[kTileWarps];
  const Square square(job.n);
  awaitEarlierKernels();
  T most = 0;
  square.read(job, [&](int, int, T x) { most = fmax(most, sizeOf(x)); });
  most = foldBlock<kTileWarps>(most, room, Larger{});
  if (threadIdx.x == 0) {
    atomicMax(reinterpret_cast<unsigned long long*>(largest + square.member),
              static_cast<unsigned long long>(bitCast<BitsOf<T>>(most)));
  }
}

template <class T>
__global__ void scaleKernel(const EighJob<T> job, const Reduction<T> reduction) {
  __shared__ T tile[kSide][kSide + 1];
  const Square square(job.n);
  awaitEarlierKernels();
  const Scale<T> scale = scaleOf(reduction, square.member);
  square.read(job, [&](int row, int column, T x) { tile[row][column] = scale.apply(x); });
  __syncthreads();
  T* const to = reduction.a + square.member * reduction.stride() + square.start + laneId();
  for (int row = threadIdx.x / kSide; row < min(kSide, job.n - square.top); row += kTileWarps) {
    to[int64_t{square.top + row} * reduction.pitch] = tile[row][laneId()];
  }
  if (square.top == 0 && threadIdx.x < kSide) to[-reduction.pitch] = 0;
  if (square.start == 0 && threadIdx.x == 0) reduction.tau[square.member * job.n] = 0;
}

// A block takes 32 columns, and each warp some of their rows.
template <class T>
__global__ void finishKernel(const EighJob<T> job, const Reduction<T> reduction, const T* vectors,
                             int order) {
  __shared__ T peaks[kColumnWarps][kSide];
  __shared__ int places[kColumnWarps][kSide];
  const int n = job.n, strips = ceilDiv(n, kSide), warp = threadIdx.x / kSide;
  const int64_t member = blockIdx.x / strips;
  const int column = blockIdx.x % strips * kSide + laneId(), rows = column < n ? n : 0;
  awaitEarlierKernels();
  const Scale<T> scale = scaleOf(reduction, member);
  if (warp == 0 && column < n) {
    job.values[member * n + column] = scale.undo(job.values[member * n + column]);
  }
  if (!vectors) return;

  const T* const from = vectors + member * order * order + column;
  T peak = 0;
  int place = 0;
#pragma unroll 8
  for (int row = warp; row < rows; row += kColumnWarps) {
    const T x = from[int64_t{row} * order];
    if (fabs(x) > fabs(peak)) peak = x, place = row;
  }
  peaks[warp][laneId()] = peak, places[warp][laneId()] = place;
  __syncthreads();
  for (int other = 0; other < kColumnWarps; ++other) {
    const T x = peaks[other][laneId()];
    const int row = places[other][laneId()];
    if (fabs(x) > fabs(peak) || (fabs(x) == fabs(peak) && row < place)) peak = x, place = row;
  }
  const T sign = scale.finite() ? copysign(T{1}, peak) : T{quietNaN()};
  T* const to = job.vectors + member * n * n + column;
  // Rows are read in runs, since a store would hold up the loads behind it.
  constexpr int kRun = 8;
  for (int top = warp; top < rows; top += kRun * kColumnWarps) {
    T run[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i)
      run[i] = from[int64_t{min(top + i * kColumnWarps, n - 1)} * order];
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const int row = top + i * kColumnWarps;
      if (row < n) to[int64_t{row} * n] = fma(run[i], sign, T{0});
    }
  }
}

}  // namespace

template <class T>
void beginReduction(const Context& context, const EighJob<T>& job, const Reduction<T>& reduction) {
  static_assert(Reduction<T>::kPitchStep == kSide);
  check(cudaMemsetAsync(reduction.largest, 0, job.batch * sizeof(uint64_t), context.stream),
        "clearing memory");
  const LaunchShape shape{job.batch * triangular<int64_t>(ceilDiv(job.n, kSide)),
                          kTileWarps * kWarpSize};
  launch<measureKernel<T>>(context, shape, job, reduction.largest);
  launch<scaleKernel<T>>(context, shape, job, reduction);
}

template <class T>
void finishVectors(const Context& context, const EighJob<T>& job, const Reduction<T>& reduction,
                   const T* vectors, int order) {
  const int warps = vectors ? kColumnWarps : 1;
  launch<finishKernel<T>>(context, {job.batch * ceilDiv(job.n, kSide), warps * kWarpSize}, job,
                          reduction, vectors, order);
}

template void beginReduction(const Context&, const EighJob<float>&, const Reduction<float>&);
template void beginReduction(const Context&, const EighJob<double>&, const Reduction<double>&);
template void finishVectors(const Context&, const EighJob<float>&, const Reduction<float>&,
                            const float*, int);
template void finishVectors(const Context&, const EighJob<double>&, const Reduction<double>&,
                            const double*, int);

}  // namespace batchlin::cuda::eigen
