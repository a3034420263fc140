// The float64 kernels of a wave, which compile by themselves.
#include "cuda/qr/wave_factor.cuh"
#include "cuda/qr/wave_reflect.cuh"

namespace batchlin::cuda {

template void factorWave<double, true>(const Context&, const FactorStep<double>&,
                                       const WaveLaunch<double>&);
template void factorWave<double, false>(const Context&, const FactorStep<double>&,
                                        const WaveLaunch<double>&);
template void reflectWave<double, true>(const Context&, const ReflectStep<double>&,
                                        const WaveLaunch<double>&);
template void reflectWave<double, false>(const Context&, const ReflectStep<double>&,
                                         const WaveLaunch<double>&);

}  // namespace batchlin::cuda
