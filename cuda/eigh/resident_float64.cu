#include "cuda/eigh/resident.cuh"

namespace batchlin::cuda::eigen {

void reduceOnChip(const Context& context, const Reduction<double>& reduction, int side, int first,
                  int end) {
  reduceByEither<Holding<double, 8, 12, 2>, Holding<double, 16, 37, 1>>(context, reduction, side,
                                                                        first, end);
}

}  // namespace batchlin::cuda::eigen
