// A float16 operand as Hopper's copy engine takes it: described by a tensor map, with every line on
// a 16-byte word. One that lies otherwise is first copied to workspace.
#pragma once

#include <cuda.h>
#include <cuda_fp16.h>

#include "cuda/matmul/portions.h"
#include "cuda/runtime/memory_pool.h"

namespace batchlin::cuda {

// The engine moves squares of this many lines and elements, swizzled by 128 bytes.
constexpr int kBox = 64;

struct HalfLines {
  const __half* first;
  int64_t length, count, members;
  int64_t pitch, memberPitch;
};

// For boxes of `boxLines` lines of kBox elements. What lies past the edges reads as zeros.
CUtensorMap mapOf(const HalfLines& lines, unsigned boxLines);

struct BulkOperand {
  // [member of the group][line][element]. An operand that all members share has one.
  CUtensorMap map;
  bool shared;
};

// `copy` receives the workspace, if one is needed, and must outlive the product's launch.
BulkOperand describeForBulk(const Context& context, const MatmulParams& p, Members members,
                            const LinedOperand& operand, Workspace& copy);

}  // namespace batchlin::cuda
