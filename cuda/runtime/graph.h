// Records work as a CUDA graph.
#pragma once

#include <functional>
#include <memory>

#include "cuda/runtime/context.h"
#include "native/core/device_graph.h"

namespace batchlin::cuda {

// See Backend::capture. While `work` runs, `context` has another stream. It must outlive the graph.
std::unique_ptr<DeviceGraph> capture(Context& context, const std::function<void()>& work);

}  // namespace batchlin::cuda
