#include "cuda/eigh/tiny.cuh"

namespace batchlin::cuda::eigen {

void solveInThreads(const Context& context, const EighJob<double>& job) { solveTiny(context, job); }

}  // namespace batchlin::cuda::eigen
