#include "cuda/eigh/tiny.cuh"

namespace batchlin::cuda::eigen {

void solveInThreads(const Context& context, const EighJob<float>& job) { solveTiny(context, job); }

}  // namespace batchlin::cuda::eigen
