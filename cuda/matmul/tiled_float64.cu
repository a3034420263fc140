// The tiles of the tiled route in float64. lib/plan/matmul-tiles.ts lists the same.
//
// The numbers of each are its rows and columns, those of a warp, the terms of a slab and of a run,
// its stages, and the blocks to a multiprocessor.
#include "cuda/matmul/tiled.cuh"

namespace batchlin::cuda {

void multiplyTiledFloat64(const Context& context, const MatmulParams& p, Members members,
                          OutStrides out) {
  multiplyByOneOf<ProductTile<double, 128, 128, 32, 64, 32, 8, 3, 1>,
                  ProductTile<double, 128, 64, 32, 32, 32, 16, 3, 1>,
                  ProductTile<double, 64, 64, 32, 32, 32, 16, 3, 2>,
                  ProductTile<double, 64, 32, 16, 32, 16, 16, 3, 4>,
                  ProductTile<double, 32, 32, 16, 32, 16, 16, 3, 8>,
                  ProductTile<double, 64, 16, 16, 16, 16, 16, 4, 5>,
                  ProductTile<double, 64, 8, 16, 8, 32, 16, 3, 4>,
                  ProductTile<double, 16, 16, 16, 16, 16, 16, 3, 20>>(context, p, members, out);
}

}  // namespace batchlin::cuda
