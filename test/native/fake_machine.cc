// Opens card 0 of an imaginary machine, and prints what the product makes of it as JSON.
//
//   fake_machine driver=13000 capability=86 multiprocessors=28 float64Slowdown=64 ...
//
// Any setting that is left out is 0. `probe` and `pinning` are the statuses of those two calls. The
// product's discovery is linked against the functions below instead of the CUDA runtime.
#include <cuda_runtime.h>

#include <cstdio>
#include <iomanip>
#include <iostream>
#include <map>
#include <string>

#include "cuda/runtime/device.h"
#include "cuda/runtime/probe.h"
#include "cuda/runtime/step_scale.h"
#include "native/core/error.h"

namespace {

std::map<std::string, int> settings;

cudaError_t statusOf(const char* name) { return static_cast<cudaError_t>(settings[name]); }

template <class Value>
void print(const char* name, const Value& value, const char* before = ",") {
  std::cout << before << std::quoted(name) << ':' << std::boolalpha << value;
}

void describe() {
  using namespace batchlin::cuda;
  const batchlin::DeviceFacts facts = selectDevice(0);
  char memory = 0;
  const bool pinned = pinHost(0, &memory, 1) != nullptr;
  print("name", std::quoted(facts.name), "{");
  print("float64Slowdown", facts.float64Slowdown);
  print("timeLimit", facts.timeLimit);
  print("float32Step", kStepFlops * stepScale(facts, sizeof(float)));
  print("float64Step", kStepFlops * stepScale(facts, sizeof(double)));
  print("cublasLt", facts.cublasLt);
  print("cublasLtVersion", facts.cublasLtVersion);
  print("cublasLtFault", std::quoted(facts.cublasLtFault));
  print("pinned", pinned);
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  *count = settings["capability"] > 0;
  if (settings["driver"] / 1000 < 12) return cudaErrorInsufficientDriver;
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = settings["driver"];
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int) {
  std::snprintf(card->name, sizeof card->name, "Fake GPU");
  card->major = settings["capability"] / 10;
  card->minor = settings["capability"] % 10;
  card->multiProcessorCount = settings["multiprocessors"];
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  if (attribute == cudaDevAttrKernelExecTimeout) *value = settings["timeLimit"];
  if (attribute == cudaDevAttrSingleToDoublePrecisionPerfRatio)
    *value = settings["float64Slowdown"];
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void*, size_t, unsigned) { return statusOf("pinning"); }
cudaError_t cudaHostUnregister(void*) { return cudaSuccess; }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t) { return "cudaErrorFake"; }
const char* cudaGetErrorString(cudaError_t) { return "a fake error"; }

cudaError_t batchlin::cuda::runProbe() { return statusOf("probe"); }

int main(int argc, char** argv) {
  for (int at = 1; at < argc; ++at) {
    const std::string word = argv[at];
    const size_t sign = word.find('=');
    settings[word.substr(0, sign)] = std::stoi(word.substr(sign + 1));
  }
  try {
    describe();
  } catch (const batchlin::Error& error) {
    using batchlin::ErrorCode;
    const ErrorCode code = error.code();
    const char* key = code == ErrorCode::NoDevice     ? "refused"
                      : code == ErrorCode::DeviceLost ? "lost"
                                                      : "failed";
    print(key, std::quoted(error.what()), "{");
  }
  std::cout << '}';
}
