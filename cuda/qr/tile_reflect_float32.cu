// The float32 kernels of tile_reflect.cuh, which compile by themselves.
#include "cuda/qr/tile_reflect.cuh"

namespace batchlin::cuda {

template void reflectTiles<float>(const Context&, const ReflectStep<float>&,
                                  const Reflectors<float>&);

}  // namespace batchlin::cuda
