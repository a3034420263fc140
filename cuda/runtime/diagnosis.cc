// The wording of CUDA failures.
#include "cuda/runtime/diagnosis.h"

namespace batchlin::cuda {
namespace {

constexpr int kLowestCapability = 80;

std::string dotted(int major, int minor) {
  return std::to_string(major) + "." + std::to_string(minor);
}

std::string cudaVersion(int version) {
  return "CUDA " + dotted(version / 1000, version % 1000 / 10);
}

// A driver runs every runtime of its own major version.
std::string driverFor(int runtimeVersion) {
  const int major = runtimeVersion / 1000;
  if (major == 12) return "NVIDIA driver 525 or later";
  if (major == 13) return "NVIDIA driver 580 or later";
  return "an NVIDIA driver for CUDA " + std::to_string(major);
}

std::string describe(cudaError_t status) {
  return std::string(cudaGetErrorString(status)) + " (" + cudaGetErrorName(status) + ")";
}

const char* remedyFor(cudaError_t status) {
  switch (status) {
    case cudaErrorMemoryAllocation:
      return " Free tensors with dispose() or scope(), or stop other programs that use the GPU.";
    case cudaErrorNoKernelImageForDevice:
      return " This build has no code for the card: build batchlin from source on this machine "
             "(docs/install.md).";
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorCallRequiresNewerDriver:
      return " Update the NVIDIA driver, or build batchlin from source with a CUDA toolkit as old "
             "as it (docs/install.md).";
    case cudaErrorDevicesUnavailable:
      return " Another process may hold the card: see its compute mode in nvidia-smi.";
    default:
      return isFatal(status) ? " CUDA cannot recover from this: restart the process to use the GPU."
                             : "";
  }
}

}  // namespace

bool isFatal(cudaError_t status) {
  // By number, as older toolkits lack some: cudaErrorContained, cudaErrorTensorMemoryLeak,
  // cudaErrorMpsClientTerminated and cudaErrorExternalDevice.
  for (const int code : {226, 721, 810, 911}) {
    if (status == code) return true;
  }
  switch (status) {
    case cudaErrorAssert:
    case cudaErrorContextIsDestroyed:
    case cudaErrorECCUncorrectable:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
    case cudaErrorNvlinkUncorrectable:
      return true;
    default:
      return false;
  }
}

std::string whyNoCards(cudaError_t status, int driverVersion, int runtimeVersion) {
  if (status == cudaErrorStubLibrary) {
    return "The libcuda.so that was loaded is the toolkit's stub, not a driver. Take the 'stubs' "
           "folder out of LD_LIBRARY_PATH, and install " +
           driverFor(runtimeVersion) + ".";
  }
  if (status == cudaSuccess || status == cudaErrorNoDevice) {
    return "The NVIDIA driver sees no GPU. Check that nvidia-smi lists one and that "
           "CUDA_VISIBLE_DEVICES does not hide it; start a container with --gpus all.";
  }
  if (status == cudaErrorInsufficientDriver && driverVersion == 0) {
    return "No NVIDIA driver was found (libcuda.so.1). Install " + driverFor(runtimeVersion) +
           "; start a container with --gpus all.";
  }
  if (status == cudaErrorInsufficientDriver) {
    return "The NVIDIA driver is too old: it supports " + cudaVersion(driverVersion) +
           " and batchlin was built with " + cudaVersion(runtimeVersion) + ". Install " +
           driverFor(runtimeVersion) + ".";
  }
  if (status == cudaErrorSystemDriverMismatch || status == cudaErrorCompatNotSupportedOnDevice) {
    return "The NVIDIA driver's library and kernel module differ in version. Reboot after a "
           "driver update, and take any cuda-compat folder off the library path.";
  }
  return "The NVIDIA driver did not start: " + describe(status) + ". Check that nvidia-smi works.";
}

std::string whyUnsupported(const std::string& name, int computeCapability) {
  if (computeCapability >= kLowestCapability) return "";
  return name + " has compute capability " +
         dotted(computeCapability / 10, computeCapability % 10) + " and batchlin needs " +
         dotted(kLowestCapability / 10, kLowestCapability % 10) +
         " or later (A100, RTX 30 series and newer). Use such a card, or device 'cpu'.";
}

std::string whyTooOld(int cublasLtVersion, int computeCapability) {
  const int card = computeCapability;
  // The first versions that have kernels for each card.
  const int least = card < 100                   ? 120000
                    : card == 100 || card == 120 ? 120800
                    : card == 103 || card == 121 ? 120900
                                                 : 130000;
  if (cublasLtVersion >= least) return "";
  const auto named = [](int version) { return dotted(version / 10000, version / 100 % 100); };
  return "cuBLASLt " + named(cublasLtVersion) + " is too old for this card, which needs " +
         named(least);
}

std::string whyFailed(cudaError_t status, const char* action) {
  return std::string("CUDA failed (") + action + "): " + describe(status) + "." + remedyFor(status);
}

}  // namespace batchlin::cuda
