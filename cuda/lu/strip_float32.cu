// The strips of float32 panels.
#include "cuda/lu/strip.cuh"

namespace batchlin::cuda {

template void factorStrips(const Context&, const LuBatch<float>&, const LuSource<float>&, Span,
                           const StripMail&, int);

}  // namespace batchlin::cuda
