// Puts a CUDA failure into words, with its remedy. Pure: nothing here asks the driver anything.
#pragma once

#include <cuda_runtime.h>

#include <string>

namespace batchlin::cuda {

// Whether this ends the card's context, for every thread of the process.
bool isFatal(cudaError_t status);

// Why the runtime found no card, given what cudaGetDeviceCount returned. Versions are CUDA's
// 1000 * major + 10 * minor; a `driverVersion` of 0 means that there is no driver.
std::string whyNoCards(cudaError_t status, int driverVersion, int runtimeVersion);

// Empty if a card of this capability (major * 10 + minor) can run our kernels.
std::string whyUnsupported(const std::string& name, int computeCapability);

// Empty if this version, such as 120103 for 12.1.3, can run on such a card.
std::string whyTooOld(int cublasLtVersion, int computeCapability);

std::string whyFailed(cudaError_t status, const char* action);

}  // namespace batchlin::cuda
