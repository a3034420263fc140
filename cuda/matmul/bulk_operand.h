// A float16 operand as Hopper's copy engine takes it: described by a tensor map, with every line on
// a 16-byte word. One that lies otherwise is first copied to workspace.
#pragma once

#include "cuda/matmul/tensor_map.h"
#include "cuda/runtime/memory_pool.h"

namespace batchlin::cuda {

struct BulkOperand {
  CUtensorMap map;  // For squares of kBox lines.
  bool shared;
};

// `copy` receives the workspace, if one is needed, and must outlive the product's launch.
BulkOperand describeForBulk(const Context& context, const MatmulParams& p, Members members,
                            const LinedOperand& operand, Workspace& copy);

}  // namespace batchlin::cuda
