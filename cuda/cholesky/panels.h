// The blocked route with cuBLASLt, for one matrix: the tile kernel on each block column, and GEMMs
// between them. Each block column takes its own ticket from whole.flags.ticket.
#pragma once

#include "cuda/cholesky/tile_job.h"

namespace batchlin::cuda {

struct PanelPlan {
  int width;  // In tiles.
  bool hopper;
  Watch watch;
};

void factorBySplitPanels(const Context& context, const TileJob& whole, PanelPlan plan);
void factorByFloat16Panels(const Context& context, const TileJob& whole, PanelPlan plan);

// Waits for the result, and says whether it is good.
bool factorByFloat8Panels(const Context& context, const TileJob& whole, PanelPlan plan);

}  // namespace batchlin::cuda
