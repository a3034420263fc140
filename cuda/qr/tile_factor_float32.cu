// The float32 kernels of tile_factor.cuh, which compile by themselves.
#include "cuda/qr/tile_factor.cuh"

namespace batchlin::cuda {

template void factorTiles<float>(const Context&, const FactorStep<float>&,
                                 const Reflectors<float>&);

}  // namespace batchlin::cuda
