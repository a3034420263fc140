// The tiles of the tiled route in float16. lib/plan/matmul-tiles.ts lists the same.
//
// The numbers of each are its rows and columns, those of a warp, the terms of a slab and of a run,
// its stages, and the blocks to a multiprocessor.
#include "cuda/matmul/tiled.cuh"

namespace batchlin::cuda {

void multiplyTiledFloat16(const Context& context, const MatmulParams& p, Members members,
                          OutStrides out) {
  multiplyByOneOf<ProductTile<__half, 128, 128, 32, 64, 32, 32, 4, 2>,
                  ProductTile<__half, 128, 64, 32, 64, 32, 32, 3, 4>,
                  ProductTile<__half, 64, 64, 32, 32, 64, 32, 3, 4>,
                  ProductTile<__half, 128, 32, 32, 32, 64, 32, 3, 3>,
                  ProductTile<__half, 32, 32, 16, 32, 64, 32, 2, 12>,
                  ProductTile<__half, 128, 16, 32, 16, 32, 32, 4, 5>,
                  ProductTile<__half, 64, 16, 16, 16, 64, 32, 3, 6>,
                  ProductTile<__half, 32, 16, 32, 16, 32, 32, 3, 20>,
                  ProductTile<__half, 16, 16, 16, 16, 64, 32, 2, 24>>(context, p, members, out);
}

}  // namespace batchlin::cuda
