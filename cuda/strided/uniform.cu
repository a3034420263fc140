// Fills a dense tensor with the stream that uniform() in map_functions.h defines.
//
// Every element takes a whole call of Philox, so this is bound by instructions. Only float64 uses
// FP64.
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/strided/elements.cuh"
#include "cuda/strided/indexing.cuh"
#include "cuda/strided/routes.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kPerThread = 8;

template <class Stored>
__global__ void __launch_bounds__(kThreads)
    uniformKernel(Stored* out, int64_t count, uint64_t counter, uint64_t seed, int bits,
                  Arithmetic<Stored> unit) {
  awaitEarlierKernels();
  const int64_t first = int64_t{blockIdx.x} * kThreads * kPerThread + threadIdx.x;
#pragma unroll 4
  for (int i = 0; i < kPerThread; ++i) {
    const int64_t at = first + i * kThreads;
    const auto whole = static_cast<Arithmetic<Stored>>(uniformBits(counter + at, seed, bits));
    if (at < count) out[at] = convert<Stored>(whole * unit);
  }
}

}  // namespace

void fillUniform(const Context& context, const MapParams& params) {
  requireStreamInOrder(params);
  const auto input = [&](int at) { return static_cast<uint64_t>(params.inputs[at].constant); };
  const int bits = static_cast<int>(input(2));
  withFloatType(params.out.type, [&]<class Stored>() {
    launch<uniformKernel<Stored>>(
        context, {partsOf(params.axes.count, kThreads * kPerThread), kThreads},
        static_cast<Stored*>(params.out.data), params.axes.count, input(0), input(1), bits,
        static_cast<Arithmetic<Stored>>(std::ldexp(1.0, -bits)));
  });
}

}  // namespace batchlin::cuda
