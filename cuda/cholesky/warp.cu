// Cholesky for n <= 64: part of a warp per matrix, rows held in registers.
//
// Reads one triangle of a[batch][n][n]; writes the factor and info[batch]. FP32 throughout. Bound
// by memory traffic, so each warp moves its run of matrices through shared memory in 16-byte words,
// and skips the unread triangle where rows are aligned.
#include "cuda/cholesky/numerics.cuh"
#include "cuda/cholesky/routes.h"
#include "cuda/cholesky/warp_staging.cuh"
#include "cuda/common/launch.cuh"

namespace batchlin::cuda {
namespace {

// Sums lose their low bits near underflow, so the rare row with a tiny diagonal is scaled up, with
// its column, while the matrix is factored. That is exact, and changes nothing for other rows.
template <class Size>
class Lift {
 public:
  __device__ explicit Lift(const Staged& m) : m_(m) {
    bool tiny = false;
#pragma unroll
    for (int slot = 0; slot < Size::kRows; ++slot) {
      tiny |= scaleOf(min(Size::rowOf(slot), m.n - 1)) != 1;
    }
    needed_ = Size::kOrder > 1 && __any_sync(kAllLanes, tiny);
    if (!needed_) return;
    forRows([&](int slot, int row) {
      if (scaleOf(row) != 1) lifted_ |= 1 << slot;
#pragma unroll 1
      for (int j = 0; j < row; ++j) at(row, j) *= scaleOf(row) * scaleOf(j);
    });
    forRows([&](int, int row) { at(row, row) *= scaleOf(row) * scaleOf(row); });
  }

  __device__ void undo() const {
    if (!needed_) return;
    forRows([&](int slot, int row) {
#pragma unroll 1
      for (int j = 0; (lifted_ >> slot & 1) && j <= row; ++j) at(row, j) *= 1 / kScale;
    });
  }

 private:
  static constexpr float kTiny = 0x1p-100f;
  static constexpr float kScale = 0x1p32f;

  __device__ float& at(int i, int j) const { return m_.data[i * m_.rowStep + j * m_.columnStep]; }
  __device__ float scaleOf(int row) const {
    return at(row, row) > 0 && at(row, row) < kTiny ? kScale : 1;
  }

  template <class Visit>
  __device__ void forRows(Visit visit) const {
#pragma unroll 1
    for (int slot = 0; Size::rowOf(slot) < m_.n; ++slot) visit(slot, Size::rowOf(slot));
    __syncwarp();
  }

  const Staged& m_;
  bool needed_;
  int lifted_ = 0;  // A bit for each slot.
};

// A lane's rows of one matrix. Entries above the diagonal or past n hold anything: they only ever
// flow into each other.
template <class Size>
class Rows {
 public:
  __device__ explicit Rows(const Staged& m) {
#pragma unroll
    for (int slot = 0; slot < Size::kRows; ++slot) {
      const float* from = m.data + min(rowOf(slot), m.n - 1) * m.rowStep;
      float* const a = a_[slot];
      if (Size::kPads && m.byWords) {
#pragma unroll
        for (int j = 0; j < Size::columnsOf(slot); j += 4) {
          const float4 x = *reinterpret_cast<const float4*>(from + j);
          a[j] = x.x, a[j + 1] = x.y, a[j + 2] = x.z, a[j + 3] = x.w;
        }
      } else {
#pragma unroll
        for (int j = 0; j < Size::columnsOf(slot); ++j) a[j] = j < m.n ? from[j * m.columnStep] : 1;
      }
    }
  }

  // Right-looking. Returns LAPACK's info.
  __device__ int factor(int n) {
    int info = 0;
#pragma unroll
    for (int k = 0; k < Size::kOrder; ++k) {
      const float pivot = entry(k, k);
      if (info == 0 && !isPivot(pivot)) info = k + 1;
      const Root root = refineRoot(pivot, rsqrtf(pivot));
#pragma unroll
      for (int slot = k / Size::kLanes; slot < Size::kRows; ++slot) a_[slot][k] *= root.inverse;
      if (rowOf(k / Size::kLanes) == k) a_[k / Size::kLanes][k] = root.value;
#pragma unroll
      for (int j = k + 1; j < Size::kOrder; ++j) {
        const float l = entry(j, k);
#pragma unroll
        for (int slot = j / Size::kLanes; slot < Size::kRows; ++slot) {
          a_[slot][j] = fmaf(-a_[slot][k], l, a_[slot][j]);
        }
      }
    }
    return info <= n ? info : 0;
  }

  __device__ void store(const Staged& m, bool failed) const {
    const float fill = failed ? quietNaN() : 0;
#pragma unroll
    for (int slot = 0; slot < Size::kRows; ++slot) {
      if (rowOf(slot) >= m.n) continue;
      const int last = failed ? -1 : rowOf(slot);
      const auto value = [&](int j) {
        return j < Size::columnsOf(slot) && j <= last ? a_[slot][j] : fill;
      };
      float* to = m.data + rowOf(slot) * m.rowStep;
      if (Size::kPads && m.byWords) {
#pragma unroll
        for (int j = 0; j < Size::kOrder; j += 4) {
          *reinterpret_cast<float4*>(to + j) = {value(j), value(j + 1), value(j + 2), value(j + 3)};
        }
      } else {
#pragma unroll
        for (int j = 0; j < Size::kOrder; ++j) {
          if (j < m.n) to[j * m.columnStep] = value(j);
        }
      }
    }
  }

 private:
  __device__ static int rowOf(int slot) { return Size::rowOf(slot); }

  __device__ float entry(int row, int column) const {
    const float own = a_[row / Size::kLanes][column];
    return Size::kLanes == 1 ? own : __shfl_sync(kAllLanes, own, row % Size::kLanes, Size::kLanes);
  }

  float a_[Size::kRows][ceilDiv(Size::kOrder, 4) * 4];
};

template <class Size>
__global__ void __launch_bounds__(Size::kWarps* kWarpSize) choleskyWarp(Batch batch) {
  extern __shared__ float4 words[];
  const int warp = warpId();
  float* const shared = reinterpret_cast<float*>(words) + warp * Size::kFloats;
  const int64_t first = (int64_t{blockIdx.x} * Size::kWarps + warp) * Size::kMatrices;
  if (first >= batch.count) return;
  const Batch run = batch.slice(first, min(int64_t{Size::kMatrices}, batch.count - first));
  const bool padded = Size::kPads && batch.aligned();
  const int pitch = padded ? Size::kPitch : run.n;

  awaitEarlierKernels();
  copyIn<Size>(shared, run, padded);
#pragma unroll
  for (int round = 0; round < Size::kRounds; ++round) {
    const int matrix = round * Size::kAtOnce + laneId() / Size::kLanes;
    const Staged staged{shared + matrix * (padded ? Size::kMatrixPitch : run.n * run.n), run.n,
                        run.upper ? 1 : pitch, run.upper ? pitch : 1, padded && !run.upper};
    const Lift<Size> lift(staged);
    Rows<Size> rows(staged);
    const int info = rows.factor(run.n);
    __syncwarp();
    rows.store(staged, info != 0);
    lift.undo();
    if (laneId() % Size::kLanes == 0 && matrix < run.count) __stcs(run.info + matrix, info);
  }
  copyOut<Size>(shared, run, padded);
}

template <class Size>
bool launchIfFits(const Context& context, const Batch& batch) {
  if (batch.n > Size::kOrder) return false;
  launch<choleskyWarp<Size>>(
      context,
      {ceilDiv(batch.count, Size::kWarps * Size::kMatrices), Size::kWarps * kWarpSize,
       Size::kWarps * Size::kFloats * sizeof(float)},
      batch);
  return true;
}

template <class... Sizes>
bool launchSmallestFit(const Context& context, const Batch& batch) {
  return (launchIfFits<Sizes>(context, batch) || ...);
}

}  // namespace

void factorInWarps(const Context& context, const Batch& batch) {
  if (!launchSmallestFit<SizeClass<1, 1, 32>, SizeClass<2, 1, 4>, SizeClass<4, 1, 2>,
                         SizeClass<6, 1>, SizeClass<8, 1>, SizeClass<12, 4>, SizeClass<16, 4>,
                         SizeClass<20, 8>, SizeClass<24, 8>, SizeClass<32, 8>, SizeClass<40, 16>,
                         SizeClass<48, 16>, SizeClass<64, 32>>(context, batch)) {
    throw Error(ErrorCode::Option,
                "the warp route takes n up to 64, but n is " + std::to_string(batch.n));
  }
}

}  // namespace batchlin::cuda
