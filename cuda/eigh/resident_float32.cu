#include "cuda/eigh/resident.cuh"

namespace batchlin::cuda::eigen {

void reduceOnChip(const Context& context, const Reduction<float>& reduction, int side, int first,
                  int end) {
  reduceByEither<Holding<float, 12, 14, 2>, Holding<float, 24, 43, 1>>(context, reduction, side,
                                                                       first, end);
}

}  // namespace batchlin::cuda::eigen
