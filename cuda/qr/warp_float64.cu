// The float64 kernels of warp.cuh, which compile by themselves.
#include "cuda/qr/warp.cuh"

namespace batchlin::cuda {

template void factorInWarps<double>(const Context&, const FactorStep<double>&, double*);

}  // namespace batchlin::cuda
