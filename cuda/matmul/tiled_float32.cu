// The tiles of the tiled route in float32. lib/plan/matmul-tiles.ts lists the same.
//
// The numbers of each are its rows and columns, those of a warp, the terms of a slab and of a run,
// its stages, and the blocks to a multiprocessor.
#include "cuda/matmul/tiled.cuh"

namespace batchlin::cuda {

void multiplyTiledFloat32(const Context& context, const MatmulParams& p, Members members,
                          OutStrides out) {
  multiplyByOneOf<ProductTile<float, 128, 128, 32, 64, 32, 16, 3, 1>,
                  ProductTile<float, 128, 64, 32, 64, 32, 16, 3, 3>,
                  ProductTile<float, 64, 64, 32, 32, 32, 16, 3, 4>,
                  ProductTile<float, 64, 32, 32, 32, 16, 16, 3, 8>,
                  ProductTile<float, 32, 32, 32, 32, 16, 16, 3, 16>,
                  ProductTile<float, 128, 16, 32, 16, 32, 16, 3, 4>,
                  ProductTile<float, 64, 8, 16, 8, 32, 16, 3, 6>,
                  ProductTile<float, 32, 16, 32, 16, 16, 16, 3, 20>,
                  ProductTile<float, 16, 16, 16, 16, 32, 16, 2, 24>>(context, p, members, out);
}

}  // namespace batchlin::cuda
