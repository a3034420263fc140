// The float64 kernels of tile_factor.cuh, which compile by themselves.
#include "cuda/qr/tile_factor.cuh"

namespace batchlin::cuda {

template void factorTiles<double>(const Context&, const FactorStep<double>&,
                                  const Reflectors<double>&);

}  // namespace batchlin::cuda
