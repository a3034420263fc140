// The size classes of the warp route in float64.
#include "cuda/cholesky/warp.cuh"

namespace batchlin::cuda {
namespace {

template <int N, int Lanes, int Rounds = 1>
using Class = SizeClass<double, N, Lanes, Rounds>;
template <int N, int Lanes>
using Folded = SizeClass<double, N, Lanes, 1, true>;

}  // namespace

void factorInWarps(const Context& context, const BatchOf<double>& batch) {
  factorInSmallestFit<Class<2, 1, 2>, Class<4, 1>, Class<6, 1>, Class<8, 2>, Class<12, 4>,
                      Class<16, 8>, Class<24, 8>, Folded<32, 16>, Class<40, 16>, Class<64, 32>>(
      context, batch);
}

}  // namespace batchlin::cuda
