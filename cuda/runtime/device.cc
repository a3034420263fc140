// Device discovery through the CUDA runtime.
#include "cuda/runtime/device.h"

#include <cuda_runtime.h>

#include <algorithm>
#include <string>

#include "cuda/runtime/cublas_lt_loader.h"
#include "cuda/runtime/diagnosis.h"
#include "cuda/runtime/probe.h"
#include "native/core/error.h"

namespace batchlin::cuda {
namespace {

#ifdef BATCHLIN_HAS_SM90A
constexpr bool kHasHopperCode = true;
#else
constexpr bool kHasHopperCode = false;
#endif

[[noreturn]] void refuse(const std::string& reason) {
  cudaGetLastError();
  throw Error(ErrorCode::NoDevice, reason);
}

// 0 if the driver does not know it.
int attributeOf(int ordinal, cudaDeviceAttr attribute) {
  int value = 0;
  if (cudaDeviceGetAttribute(&value, attribute, ordinal) != cudaSuccess) cudaGetLastError();
  return value;
}

void describeCublasLt(DeviceFacts& facts) {
  const auto& [version, fault] = lt::library();
  facts.cublasLtVersion = version;
  facts.cublasLtFault = version ? whyTooOld(version, facts.computeCapability) : fault;
  facts.cublasLt = version && facts.cublasLtFault.empty();
}

}  // namespace

int countDevices() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  int driverVersion = 0;
  cudaDriverGetVersion(&driverVersion);
  refuse(whyNoCards(status, driverVersion, CUDART_VERSION));
}

DeviceFacts describeDevice(int ordinal) {
  DeviceFacts facts;
  cudaDeviceProp card{};
  if (const cudaError_t status = cudaGetDeviceProperties(&card, ordinal); status != cudaSuccess) {
    cudaGetLastError();
    facts.name = "cuda:" + std::to_string(ordinal);
    facts.unusable = whyFailed(status, "reading the card's properties");
    return facts;
  }
  facts.name = card.name;
  facts.totalMemory = card.totalGlobalMem;
  facts.computeCapability = card.major * 10 + card.minor;
  facts.multiprocessors = card.multiProcessorCount;
  facts.sharedMemoryPerBlock = static_cast<int>(card.sharedMemPerBlockOptin);
  facts.hopper = kHasHopperCode && facts.computeCapability == 90;
  facts.float64Slowdown =
      std::max(attributeOf(ordinal, cudaDevAttrSingleToDoublePrecisionPerfRatio), 1);
  facts.timeLimit = attributeOf(ordinal, cudaDevAttrKernelExecTimeout) != 0;
  facts.unusable = whyUnsupported(facts.name, facts.computeCapability);
  if (facts.unusable.empty()) describeCublasLt(facts);
  return facts;
}

DeviceFacts selectDevice(int ordinal) {
  const int count = countDevices();
  if (ordinal < 0 || ordinal >= count) {
    refuse("There is no cuda:" + std::to_string(ordinal) + ": the last GPU visible is cuda:" +
           std::to_string(count - 1) + ". listDevices() names them all.");
  }
  DeviceFacts facts = describeDevice(ordinal);
  if (!facts.unusable.empty()) refuse(facts.unusable);
  // This also creates the card's primary context, which all threads of the process share.
  cudaError_t status = cudaSetDevice(ordinal);
  if (status == cudaSuccess) status = runProbe();
  if (status != cudaSuccess) refuse(whyFailed(status, ("opening " + facts.name).c_str()));
  return facts;
}

std::function<void()> pinHost(int ordinal, void* host, size_t bytes) {
  if (const cudaError_t status = cudaHostRegister(host, bytes, cudaHostRegisterPortable)) {
    cudaGetLastError();
    if (!isFatal(status)) return nullptr;
    throw Error(ErrorCode::DeviceLost, whyFailed(status, "pinning host memory"));
  }
  return [host, ordinal] {
    // These fail only on a dead context, which pins nothing.
    cudaSetDevice(ordinal);
    cudaHostUnregister(host);
    cudaGetLastError();
  };
}

}  // namespace batchlin::cuda
