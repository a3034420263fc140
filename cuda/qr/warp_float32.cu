// The float32 kernels of warp.cuh, which compile by themselves.
#include "cuda/qr/warp.cuh"

namespace batchlin::cuda {

template void factorInWarps<float>(const Context&, const FactorStep<float>&, float*);

}  // namespace batchlin::cuda
