// softmax of lines that fit in shared memory, which reads and writes each element once.
//
// Three passes over the staged tile find each line's largest term, sum the exponentials, and
// divide. float16 is computed in float32. Bound by memory traffic: one block's loads hide another's
// passes.
#include "cuda/common/launch.cuh"
#include "cuda/strided/line_tile.cuh"
#include "cuda/strided/routes.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kTileBytes = 24 * 1024;
// Few blocks fit beside a larger tile than this, so it gets more threads.
constexpr int kLargeTileBytes = 40 * 1024, kLargeThreads = 512;
// Of the part of a row that a tile of columns takes: what is best, and what is still worth it.
constexpr int kRunBytes = 128, kLeastRunBytes = 32;
constexpr int kStaticBytes = kLargeThreads * sizeof(double);  // Of Lanes::scan.

// exp(x) for x up to 0. The error of the product is no more than x has from its own subtraction.
__device__ __forceinline__ float weightOf(float x) { return exp2f(x * 1.44269504f); }
__device__ __forceinline__ double weightOf(double x) { return exp(x); }

template <class Stored, int Threads>
__global__ void __launch_bounds__(Threads)
    softmaxKernel(const Stored* from, Stored* to,
                  const __grid_constant__ LineTiling<Stored> tiling) {
  using T = Arithmetic<Stored>;
  // float16 would round the exponentials, so it works them out again.
  constexpr bool kKeeps = sizeof(Stored) > 2;
  extern __shared__ uint4 shared[];
  const LineTile<Stored, Threads> tile(tiling, blockIdx.x);
  const Lanes<Threads> lanes(tiling);
  awaitEarlierKernels();
  tile.rewrite(shared, from, to, [&](int, Stored* line, int terms) {
    Stored* const first = line + lanes.own * tile.pitch;
    const int count = (terms - lanes.own + lanes.count - 1) >> tiling.laneBits;
    const int step = lanes.count * tile.pitch;

    constexpr T kLowest = -static_cast<T>(HUGE_VAL);
    T largest = kLowest, sum = 0;
    forTerms<false>(first, count, step, [&](auto& batch) {
      for (const T term : batch) largest = fmax(largest, term);
    });
    largest = lanes.scan(largest, kLowest, [](T a, T b) { return fmax(a, b); }).all;

    forTerms<kKeeps>(first, count, step, [&](auto& batch) {
      T run = -T{0};
      for (T& term : batch) run += term = weightOf(term - largest);
      sum += run;
    });
    const T factor = 1 / lanes.scan(sum, T{0}, [](T a, T b) { return a + b; }).all;

    forTerms<true>(first, count, step, [&](auto& batch) {
      for (T& term : batch) term = (kKeeps ? term : weightOf(term - largest)) * factor;
    });
  });
}

template <class Stored, int Threads>
void launchSoftmax(const Context& context, const LineParams& p, const LineTiling<Stored>& tiling) {
  launch<softmaxKernel<Stored, Threads>>(context, {tiling.tiles(), Threads, tiling.sharedBytes()},
                                         static_cast<const Stored*>(p.x),
                                         static_cast<Stored*>(p.out), tiling);
}

template <class Stored>
bool trySoftmaxOf(const Context& context, const LineParams& p) {
  using Tiling = LineTiling<Stored>;
  constexpr int64_t kBytes = sizeof(Stored), kRoom = kTileBytes / kBytes;
  if (p.length * p.width <= kRoom) {
    launchSoftmax<Stored, kThreads>(context, p, Tiling::ofSlabs(p, kRoom, kThreads));
    return true;
  }
  const int64_t limit = context.facts.sharedMemoryPerBlock - kStaticBytes;
  if (p.length * kBytes > limit) return false;
  int64_t columns =
      std::max<int64_t>(std::bit_floor<uint64_t>(kRoom / p.length), kRunBytes / kBytes);
  // Narrower tiles are better than one block to a multiprocessor.
  while (columns * kBytes > kLeastRunBytes && p.length * columns * kBytes > limit / 3) columns /= 2;
  columns = evenPart(p.width, columns, kLeastRunBytes / kBytes);

  const Tiling tiling = Tiling::ofPart(p, p.length, columns, kThreads);
  const int64_t bytes = tiling.sharedBytes();
  if (bytes <= kLargeTileBytes) {
    launchSoftmax<Stored, kThreads>(context, p, tiling);
    return true;
  }
  // A few large tiles would leave most of the card idle.
  if (bytes > limit || 2 * tiling.tiles() < context.facts.multiprocessors) return false;
  launchSoftmax<Stored, kLargeThreads>(context, p,
                                       Tiling::ofPart(p, p.length, columns, kLargeThreads));
  return true;
}

}  // namespace

bool trySoftmaxOnChip(const Context& context, const LineParams& params) {
  bool queued = false;
  withFloatType(params.type,
                [&]<class Stored>() { queued = trySoftmaxOf<Stored>(context, params); });
  return queued;
}

}  // namespace batchlin::cuda
