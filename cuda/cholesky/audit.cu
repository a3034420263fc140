// Measures 16 columns of the residual S (L transpose(L) - A) S, in one pass over the factor.
//
// E4M3 is off by up to 6%, and the bound is 3%. It holds where the errors of many terms cancel, but
// a matrix with a few dominant columns can miss it without breaking down. So the rows are cut into
// 16 runs, and the row most at risk in each names a column to measure.
#include "cuda/cholesky/audit.h"

#include <algorithm>

#include "cuda/cholesky/numerics.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/common/strip_view.cuh"
#include "cuda/runtime/memory_pool.h"

namespace batchlin::cuda {
namespace {

constexpr int kSamples = kBlock;
constexpr int kThreads = kSamples * kBlock;
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kBlocksInFlight = 4;  // For each warp.
constexpr int kGatherThreads = 1024;
constexpr float kFactorUnit = 1 << kFactorExponent;
constexpr float kFixedPoint = 0x1p22f;
// 2^18 epsilon, less room for the columns that are not measured.
constexpr double kLargestResidual = 0.85 * 0x1p-5;

// In fixed point, because integers add up to the same bits in any order.
struct Norms {
  unsigned long long residual[kSamples], input[kSamples];
};

struct Samples {
  Norms* norms;
  int* rows;
  __half* factorRows;  // [kSamples][pitch], scaled, with zeros past the diagonal.
  int pitch;
};

__device__ __forceinline__ int64_t indexOf(const Batch& one, int i, int j) {
  return one.upper ? int64_t{j} * one.n + i : int64_t{i} * one.n + j;
}

// Takes a row of the factor to length kFactorUnit.
__device__ __forceinline__ float unitScale(const TileJob& job, int row) {
  const float scale = job.scales[row];
  return scale * (kFactorUnit * rsqrtf(job.batch.a[indexOf(job.batch, row, row)] * scale * scale));
}

// A thread block to each sample.
__global__ void __launch_bounds__(kGatherThreads)
    gather(const __grid_constant__ TileJob job, const unsigned long long* risks, Samples samples) {
  __shared__ unsigned long long worst;  // The risk as a float, then the row.
  const int n = job.batch.n;
  const int sample = blockIdx.x;
  if (threadIdx.x == 0) worst = 0;
  __syncthreads();
  awaitEarlierKernels();
  unsigned long long own = 0;
  for (int row = sample * n / kSamples + threadIdx.x; row < (sample + 1) * n / kSamples;
       row += kGatherThreads) {
    // Risks were summed on the scale of powers of two; the bound is for a unit diagonal.
    const float toUnit = unitScale(job, row) / job.scales[row];
    const float risk = risks[row] * toUnit * toUnit;
    own = max(own, static_cast<unsigned long long>(__float_as_uint(risk)) << 32 | row);
  }
  if (own > 0) atomicMax(&worst, own);
  __syncthreads();

  const int row = static_cast<int>(worst);
  const float scale = unitScale(job, row);
#pragma unroll 4
  for (int k = threadIdx.x; k < samples.pitch; k += kGatherThreads) {
    samples.factorRows[sample * samples.pitch + k] =
        __float2half_rn(k <= row ? job.batch.factor[indexOf(job.batch, row, k)] * scale : 0);
  }
  if (threadIdx.x == 0) {
    samples.rows[sample] = row;
    samples.norms->residual[sample] = samples.norms->input[sample] = 0;
  }
}

__device__ __forceinline__ Part sampleBlock(const Samples& samples, int block) {
  const auto load = [&](int r) {
    return *reinterpret_cast<const uint2*>(samples.factorRows + fragmentRow(r) * samples.pitch +
                                           block * kBlock + fragmentColumn());
  };
  const uint2 first = load(0), second = load(1);
  return {first.x, first.y, second.x, second.y};
}

// This warp's share of a strip of the factor times the sampled rows.
template <Layout Of>
__device__ __forceinline__ Fragment multiplyStrip(const TileJob& job, const Samples& samples,
                                                  int strip, Patch (&patches)[kBlocksInFlight]) {
  const Batch& one = job.batch;
  const int row = strip * kBlock;
  const StripReader<Of> view(one.factor, one.n, row, 0);
  const float2 scales{unitScale(job, min(row + fragmentRow(0), one.n - 1)),
                      unitScale(job, min(row + fragmentRow(1), one.n - 1))};
  Fragment sum{};
  for (int first = warpId() * kBlocksInFlight; first <= strip; first += kWarps * kBlocksInFlight) {
    Part sampled[kBlocksInFlight];
#pragma unroll
    for (int i = 0; i < kBlocksInFlight; ++i) {
      if (first + i > strip) break;
      view.copyTo(patches[i], first + i);
      sampled[i] = sampleBlock(samples, first + i);
    }
    awaitCopies();
#pragma unroll
    for (int i = 0; i < kBlocksInFlight; ++i) {
      if (first + i > strip) break;
      Fragment f = patches[i].load();
      f.scaleRows(scales);
#pragma unroll
      for (int c = 0; c < 4; ++c) {
        if ((first + i) * kBlock + fragmentColumn() + c >= one.n) f.at(0, c) = f.at(1, c) = 0;
      }
      mma(sum, split(f).hi, sampled[i]);
    }
    __syncwarp();
  }
  return sum;
}

// A thread block to each strip, the longest first.
template <Layout Of>
__global__ void __launch_bounds__(kThreads)
    measure(const __grid_constant__ TileJob job, Samples samples) {
  __shared__ Patch patches[kWarps][kBlocksInFlight];
  __shared__ unsigned residual[kSamples], input[kSamples];
  const int strip = gridDim.x - 1 - blockIdx.x;
  const int sample = threadIdx.x % kSamples;
  if (threadIdx.x < kSamples) residual[sample] = input[sample] = 0;
  awaitEarlierKernels();
  auto& own = patches[warpId()];
  own[0].store(multiplyStrip<Of>(job, samples, strip, own));
  __syncthreads();

  const int i = strip * kBlock + threadIdx.x / kSamples;
  const int j = samples.rows[sample];
  if (i < job.batch.n) {
    float product = 0;
    for (auto& ofWarp : patches) product += ofWarp[0].at(i % kBlock, sample);
    const float a = job.batch.a[indexOf(job.batch, max(i, j), min(i, j))] * unitScale(job, i) *
                    unitScale(job, j);
    const auto fixed = [](float x) {
      return __float2uint_rn(fminf(fabsf(x) / (kFactorUnit * kFactorUnit), 4) * kFixedPoint);
    };
    atomicAdd(residual + sample, fixed(product - a));
    atomicAdd(input + sample, fixed(a));
  }
  __syncthreads();
  if (threadIdx.x >= kSamples) return;
  atomicAdd(samples.norms->residual + sample, residual[sample]);
  atomicAdd(samples.norms->input + sample, input[sample]);
}

}  // namespace

bool passesAudit(const Context& context, const TileJob& job, const unsigned long long* risks) {
  const int strips = ceilDiv(job.batch.n, kBlock);
  const int pitch = strips * kBlock;
  const Workspace memory(context.pool,
                         sizeof(Norms) + kSamples * (sizeof(int) + pitch * sizeof(__half)));
  auto* const rows = reinterpret_cast<int*>(memory.data() + sizeof(Norms));
  const Samples samples{reinterpret_cast<Norms*>(memory.data()), rows,
                        reinterpret_cast<__half*>(rows + kSamples), pitch};
  launch<gather>(context, {kSamples, kGatherThreads}, job, risks, samples);
  withLayout(job.batch.layout(), [&]<Layout Of>() {
    launch<measure<Of>>(context, {strips, kThreads}, job, samples);
  });

  Norms norms;
  int rowsLost;
  readBack(context, &norms, samples.norms, sizeof norms);
  readBack(context, &rowsLost, job.flags.failure, sizeof rowsLost);
  return rowsLost == 0 &&
         std::ranges::max(norms.residual) <= kLargestResidual * std::ranges::max(norms.input);
}

}  // namespace batchlin::cuda
