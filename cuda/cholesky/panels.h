// The blocked route through cuBLASLt: the tile kernel factors a block column at a time.
#pragma once

#include "cuda/cholesky/tile_job.h"

namespace batchlin::cuda {

// `whole` describes one matrix; its operands are not used. Its flags need a ticket for each block
// column of `width` tiles.
void factorByPanels(const Context& context, const TileJob& whole, int width, bool hopper);

}  // namespace batchlin::cuda
