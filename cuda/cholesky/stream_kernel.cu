// Cholesky in float64 on Hopper, by tiles of 128 that hand their columns on as they are made.
//
// Tiles are drawn in the order of tile_order.h, and read their operands from the factor itself. A
// tile's columns are published 16 at a time, so the factorisation of a diagonal tile, the solves
// below it and the update of the next one all run at once, a few columns apart.
#include "cuda/cholesky/stream_worker.cuh"
#include "cuda/common/launch.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = (kStrips + 4) * kWarpSize;

template <bool Upper>
__global__ void __launch_bounds__(kThreads, 1)
    choleskyStream(const __grid_constant__ WideJob<double> job) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  extern __shared__ __align__(128) std::byte memory[];
  auto& pipeline = *reinterpret_cast<StreamPipeline<Upper>*>(memory);
  pipeline.init();
  __syncthreads();
  awaitEarlierKernels();
  const int warp = warpId();
  if (warp >= kStrips) {
    shrinkRegisters<72>();
    if (warp < kStrips + 2) pipeline.fetch(job, threadIdx.x % kStreamFetchers);
    if (warp == kStrips + 2) pipeline.publish(job);
    if (warp == kStrips + 3) pipeline.prepare(job);
  } else {
    growRegisters<216>();
    StreamWorker<Upper>(job, pipeline, warp).run();
  }
#else
  __trap();  // Reached only if the driver is told to ignore the machine code for this card.
#endif
}

}  // namespace

void launchStream(const Context& context, const WideJob<double>& job) {
  const int64_t blocks = std::min<int64_t>(job.tasks(), context.facts.multiprocessors);
  withFlag(job.batch.upper, [&]<bool Upper>() {
    launch<choleskyStream<Upper>>(context, {blocks, kThreads, sizeof(StreamPipeline<Upper>)}, job);
  });
}

}  // namespace batchlin::cuda
