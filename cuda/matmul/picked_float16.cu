// The float16 tiles of picked.cuh, by rows, columns, stages and blocks to a multiprocessor.
// lib/plan/matmul-tiles.ts lists the same.
#include "cuda/matmul/picked.cuh"

namespace batchlin::cuda {

void multiplyPickedFloat16(const Context& context, const MatmulParams& p, Members members,
                           OutStrides out) {
  pickByOneOf<PickedTile<__half, 128, 128, 4, 1>, PickedTile<__half, 128, 64, 6, 1>,
              PickedTile<__half, 128, 32, 3, 2>, PickedTile<__half, 64, 64, 5, 2>>(context, p,
                                                                                   members, out);
}

}  // namespace batchlin::cuda
