// The float32 tiles of picked.cuh, by rows, columns and stages. lib/plan/matmul-tiles.ts lists the
// same.
#include "cuda/matmul/picked.cuh"

namespace batchlin::cuda {

void multiplyPickedFloat32(const Context& context, const MatmulParams& p, Members members,
                           OutStrides out) {
  pickByOneOf<PickedTile<float, 128, 128, 4>, PickedTile<float, 128, 64, 6>,
              PickedTile<float, 128, 32, 8>, PickedTile<float, 64, 64, 4>,
              PickedTile<float, 64, 32, 6>>(context, p, members, out);
}

}  // namespace batchlin::cuda
