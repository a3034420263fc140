// The size classes of the warp route in float32.
#include "cuda/cholesky/warp.cuh"

namespace batchlin::cuda {
namespace {

template <int N, int Lanes, int Rounds = 1>
using Class = SizeClass<float, N, Lanes, Rounds>;

}  // namespace

void factorInWarps(const Context& context, const BatchOf<float>& batch) {
  factorInSmallestFit<Class<1, 1, 32>, Class<2, 1, 4>, Class<4, 1, 2>, Class<6, 1>, Class<8, 1>,
                      Class<12, 4>, Class<16, 4>, Class<20, 8>, Class<24, 8>, Class<32, 8>,
                      Class<36, 8>, Class<40, 16>, Class<48, 16>, Class<64, 32>>(context, batch);
}

}  // namespace batchlin::cuda
