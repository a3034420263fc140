// The strips of float64 panels.
#include "cuda/lu/strip.cuh"

namespace batchlin::cuda {

template void factorStrips(const Context&, const LuBatch<double>&, const LuSource<double>&, Span,
                           const StripMail&, int);

}  // namespace batchlin::cuda
