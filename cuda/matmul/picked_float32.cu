// The float32 tiles of picked.cuh, by rows, columns, stages and blocks to a multiprocessor.
// lib/plan/matmul-tiles.ts lists the same.
#include "cuda/matmul/picked.cuh"

namespace batchlin::cuda {

void multiplyPickedFloat32(const Context& context, const MatmulParams& p, Members members,
                           OutStrides out) {
  pickByOneOf<PickedTile<float, 128, 128, 4, 1>, PickedTile<float, 128, 64, 6, 1>,
              PickedTile<float, 128, 32, 8, 1>, PickedTile<float, 64, 64, 4, 2>>(context, p,
                                                                                 members, out);
}

}  // namespace batchlin::cuda
