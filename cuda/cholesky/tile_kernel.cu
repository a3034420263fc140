// Cholesky by 128 x 128 tiles: left-looking, with flags between blocks in place of grid barriers.
//
// Reads one triangle of a[batch][n][n] once and writes the factor once. A tile stays in registers
// while the products of the tiles left of it are subtracted; it is then factored or solved, and
// passed on in split FP16. Blocks draw tiles from one counter, in an order (tile_order.h) in which
// none can wait for a block that has not started, so any number of them may be resident.
#include <type_traits>

#include "cuda/cholesky/tile_loader.cuh"
#include "cuda/cholesky/tile_worker.cuh"
#include "cuda/common/launch.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kLoaderWarp = kStrips;
constexpr int kAnnouncerWarp = kStrips + 1;
// Whole warpgroups, so that the last can hand its spare registers to the workers.
constexpr int kThreads = (kStrips + 2 + kZeroingWarps) * kWarpSize;

template <class Pipeline>
__global__ void __launch_bounds__(kThreads, 1) choleskyTiles(const __grid_constant__ TileJob job) {
  if constexpr (Pipeline::Engine::kCompiled) {
    extern __shared__ __align__(128) std::byte memory[];
    auto& pipeline = *reinterpret_cast<Pipeline*>(memory);
    if (threadIdx.x == 0) pipeline.init();
    __syncthreads();
    awaitEarlierKernels();

    const int warp = warpId();
    if (warp < kStrips) {
      growRegisters<208>();
      TileWorker<Pipeline>(job, pipeline, warp).run();
    } else {
      shrinkRegisters<88>();
      if (warp == kLoaderWarp) TileLoader<Pipeline>(job, pipeline).run();
      if (warp == kAnnouncerWarp) announceTiles(job, pipeline);
      if (warp > kAnnouncerWarp) zeroMirrors(job, pipeline, warp - kAnnouncerWarp - 1);
    }
  } else {
    __trap();  // Reached only if the driver is told to ignore the machine code for this card.
  }
}

}  // namespace

void runTiles(const Context& context, const TileJob& job, bool hopper) {
  withFlag(hopper, [&]<bool Hopper>() {
    withLayout(job.batch.layout(), [&]<Layout Of>() {
      withFlag(job.parts == kSplit, [&]<bool Split>() {
        using Engine = std::conditional_t<Hopper, HopperEngine, PortableEngine>;
        using Pipeline = TilePipeline<Engine, Split ? kSplit : kHalf, Of>;
        static_assert(sizeof(Pipeline) <= Engine::kSharedBytes);
        launch<choleskyTiles<Pipeline>>(
            context, {job.blocks(context.facts), kThreads, sizeof(Pipeline)}, job);
      });
    });
  });
}

}  // namespace batchlin::cuda
