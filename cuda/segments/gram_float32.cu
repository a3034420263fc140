// gram.cuh for float32.
#include "cuda/segments/gram.cuh"

namespace batchlin::cuda {

template void sumProducts<float>(const Context& context, const SegmentJob& job);

}  // namespace batchlin::cuda
