// gram.cuh for float64.
#include "cuda/segments/gram.cuh"

namespace batchlin::cuda {

template void sumProducts<double>(const Context& context, const SegmentJob& job);

}  // namespace batchlin::cuda
