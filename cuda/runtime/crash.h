// A fault for tests to inject.
#pragma once

#include "cuda/runtime/context.h"

namespace batchlin::cuda {

// Queues a kernel that traps, which ends the card's context for the whole process.
void queueCrash(const Context& context);

}  // namespace batchlin::cuda
