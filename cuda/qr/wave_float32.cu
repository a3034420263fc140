// The float32 kernels of a wave, which compile by themselves.
#include "cuda/qr/wave_factor.cuh"
#include "cuda/qr/wave_reflect.cuh"

namespace batchlin::cuda {

template void factorWave<float, true>(const Context&, const FactorStep<float>&,
                                      const WaveLaunch<float>&);
template void factorWave<float, false>(const Context&, const FactorStep<float>&,
                                       const WaveLaunch<float>&);
template void reflectWave<float, true>(const Context&, const ReflectStep<float>&,
                                       const WaveLaunch<float>&);
template void reflectWave<float, false>(const Context&, const ReflectStep<float>&,
                                        const WaveLaunch<float>&);

}  // namespace batchlin::cuda
