// What lets the host learn of a fault that a kernel found, with no copy and no wait.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "cuda/runtime/context.h"
#include "native/core/device_graph.h"

namespace batchlin::cuda {

// See the methods of Backend with these names.
std::shared_ptr<int32_t[]> allocateFlags(size_t count);
std::function<bool()> fence(const Context& context);
// See DeviceGraph.
void moveFlags(const Context& context, std::span<const FlagMove> moves);

}  // namespace batchlin::cuda
