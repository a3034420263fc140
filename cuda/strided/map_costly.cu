// The kernels of map_kernel.cuh for the costly operations.
#include "cuda/strided/map_kernel.cuh"

namespace batchlin::cuda {

void mapCostly(const Context& context, const MapParams& params, Element type) {
  withFloatType(type, [&]<class Stored>() { launchMap<Stored, true>(context, params); });
}

}  // namespace batchlin::cuda
