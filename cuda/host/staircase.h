// Moves the staircase of a piece across the link with a kernel. The copy engines lose so much on
// short rows that they gain little from leaving half a matrix out.
#pragma once

#include "cuda/host/pieces.h"
#include "cuda/runtime/context.h"

namespace batchlin::cuda {

// Pointers address the piece's first byte, as the card sees it.
void queueStaircase(const Context& context, const Piece& piece, std::byte* to,
                    const std::byte* from);

}  // namespace batchlin::cuda
