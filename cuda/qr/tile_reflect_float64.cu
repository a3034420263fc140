// The float64 kernels of tile_reflect.cuh, which compile by themselves.
#include "cuda/qr/tile_reflect.cuh"

namespace batchlin::cuda {

template void reflectTiles<double>(const Context&, const ReflectStep<double>&,
                                   const Reflectors<double>&);

}  // namespace batchlin::cuda
