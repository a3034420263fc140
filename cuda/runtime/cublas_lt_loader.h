// Finds and loads cuBLASLt, once for the process. Any thread may call these.
#pragma once

namespace batchlin::cuda::lt {

struct Api;

// Whether there is a library that the driver can run. This only looks for the file: it holds
// hundreds of megabytes, and most programs never take a route that needs it.
bool isInstalled();

// Loads that file on first use, and throws ErrorCode::Device if it is absent or damaged.
const Api& api();

}  // namespace batchlin::cuda::lt
