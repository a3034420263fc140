// Opens card 0 of an imaginary machine, and prints the card's name or why it was refused.
//
//   fake_machine <driver version, or 0> [<card's major> <card's minor>]
//
// The product's device discovery is linked against the functions below instead of the CUDA runtime.
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

#include "cuda/runtime/cublas_lt_loader.h"
#include "cuda/runtime/device.h"
#include "native/core/error.h"

namespace {

int driverVersion = 0;
int cards = 0;
cudaDeviceProp card{};

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  *count = cards;
  if (driverVersion / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  return cards > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = driverVersion;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = card;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t) { return "cudaErrorFake"; }
const char* cudaGetErrorString(cudaError_t) { return "a fake error"; }

bool batchlin::cuda::lt::isInstalled() { return false; }

int main(int argc, char** argv) {
  if (argc > 1) driverVersion = std::atoi(argv[1]);
  if (argc > 3) {
    cards = 1;
    std::snprintf(card.name, sizeof card.name, "Fake GPU");
    card.major = std::atoi(argv[2]);
    card.minor = std::atoi(argv[3]);
  }
  try {
    std::printf("opened %s", batchlin::cuda::selectDevice(0).name.c_str());
  } catch (const batchlin::Error& error) {
    const bool refused = error.code() == batchlin::ErrorCode::NoDevice;
    std::printf("%s: %s", refused ? "refused" : "failed", error.what());
  }
}
