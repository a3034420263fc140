// The float64 kernels of tile_factor.cuh, which compile by themselves.
#include "cuda/qr/tile_factor.cuh"

namespace batchlin::cuda {

template void factorTiles<double>(const Context&, const FactorStep<double>&, int);

}  // namespace batchlin::cuda
