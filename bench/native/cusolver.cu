// Calls cuSOLVER through dlopen. Some toolkits lack its header, so the entry points are declared
// here.
#include "bench/native/cusolver.h"

#include <cstdlib>

#include "bench/native/device.cuh"
#include "bench/native/library.h"
#include "bench/native/memory.h"

namespace testkit {
namespace {

using Handle = void*;
using Params = void*;

// cublasFillMode_t. cuSOLVER is column-major, so its lower triangle is our upper.
enum FillMode : int { kColumnMajorLower = 0, kColumnMajorUpper = 1 };

using Batched = int(Handle, FillMode, int n, float** matrices, int lda, int* info, int batch);
using BufferSize = int(Handle, Params, FillMode, int64_t n, cudaDataType, const void* a,
                       int64_t lda, cudaDataType compute, size_t* deviceBytes, size_t* hostBytes);
using Single = int(Handle, Params, FillMode, int64_t n, cudaDataType, void* a, int64_t lda,
                   cudaDataType compute, void* deviceBuffer, size_t deviceBytes, void* hostBuffer,
                   size_t hostBytes, int* info);

void requireSolver(int status, const char* action) {
  if (status == 0) return;
  cudaGetLastError();  // Clears a refused launch, so that another variant can still run.
  throw std::runtime_error(std::string(action) + " gave cuSOLVER status " + std::to_string(status));
}

std::vector<std::string> candidates() {
  std::vector<std::string> folders = {""};
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable)) folders.push_back(std::string(root) + "/lib64/");
  }
  folders.insert(folders.end(), {"/usr/local/cuda/lib64/", "/opt/cuda/lib64/"});
  std::vector<std::string> paths;
  for (const char* name : {"libcusolver.so.12", "libcusolver.so.11"}) {  // CUDA 13, then 12.
    for (const std::string& folder : folders) paths.push_back(folder + name);
  }
  return paths;
}

struct Cusolver {
  Cusolver() {
    requireSolver(library.function<int(Handle*)>("cusolverDnCreate")(&handle), "starting");
    requireSolver(library.function<int(Params*)>("cusolverDnCreateParams")(&params), "starting");
  }
  static const Cusolver& get() {
    static const Cusolver instance;
    return instance;
  }

  Library library{candidates()};
  Batched* batched = library.function<Batched>("cusolverDnSpotrfBatched");
  BufferSize* bufferSize = library.function<BufferSize>("cusolverDnXpotrf_bufferSize");
  Single* single = library.function<Single>("cusolverDnXpotrf");
  Handle handle = nullptr;
  Params params = nullptr;
};

FillMode fillMode(const CusolverCall& call) {
  return call.upper ? kColumnMajorLower : kColumnMajorUpper;
}

__global__ void listMatrices(float** pointers, float* first, int64_t batch, int64_t size) {
  for (int64_t at = firstItem(); at < batch; at += itemStep()) pointers[at] = first + at * size;
}

double timeBatched(const CusolverCall& call, const std::vector<float*>& work, int32_t* info) {
  const Cusolver& solver = Cusolver::get();
  const int64_t copies = std::ssize(work);
  const Scratch<float*> pointers(copies * call.batch);
  for (int64_t copy = 0; copy < copies; ++copy) {
    launchItems(listMatrices, call.batch, pointers.get() + copy * call.batch, work[copy],
                call.batch, int64_t{call.n} * call.n);
  }
  return timeCold([&] {
    for (int64_t copy = 0; copy < copies; ++copy) {
      for (int64_t first = 0; first < call.batch; first += call.perCall) {
        const int count = static_cast<int>(std::min(call.perCall, call.batch - first));
        float** matrices = pointers.get() + copy * call.batch + first;
        requireSolver(solver.batched(solver.handle, fillMode(call), call.n, matrices, call.n,
                                     info + first, count),
                      "potrfBatched");
      }
    }
  });
}

double timeLooped(const CusolverCall& call, const std::vector<float*>& work, int32_t* info) {
  const Cusolver& solver = Cusolver::get();
  const int64_t n = call.n;
  size_t deviceBytes = 0;
  size_t hostBytes = 0;
  requireSolver(solver.bufferSize(solver.handle, solver.params, fillMode(call), n, CUDA_R_32F,
                                  work.front(), n, CUDA_R_32F, &deviceBytes, &hostBytes),
                "potrf_bufferSize");
  const Scratch<char> deviceBuffer(deviceBytes);
  std::vector<char> hostBuffer(hostBytes);
  return timeCold([&] {
    for (float* matrices : work) {
      for (int64_t b = 0; b < call.batch; ++b) {
        requireSolver(solver.single(solver.handle, solver.params, fillMode(call), n, CUDA_R_32F,
                                    matrices + b * n * n, n, CUDA_R_32F, deviceBuffer.get(),
                                    deviceBytes, hostBuffer.data(), hostBytes, info + b),
                      "potrf");
      }
    }
  });
}

}  // namespace

std::string cusolverVersion() {
  const auto property = Cusolver::get().library.function<int(int, int*)>("cusolverGetProperty");
  std::string version;
  for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) {
    int value = 0;
    requireSolver(property(part, &value), "cusolverGetProperty");
    if (!version.empty()) version += '.';
    version += std::to_string(value);
  }
  return version;
}

double runCusolver(const CusolverCall& call, const std::vector<float*>& inputs,
                   const std::vector<float*>& work, int32_t* info) {
  const size_t bytes = call.batch * call.n * call.n * sizeof(float);
  for (size_t copy = 0; copy < inputs.size(); ++copy) {
    require(cudaMemcpy(work[copy], inputs[copy], bytes, cudaMemcpyDeviceToDevice), "restoring");
  }
  Scratch<int32_t> status(call.batch);
  status.setBytes(0xff);  // A matrix that cuSOLVER never reaches must not pass for a success.
  const double milliseconds = call.perCall == 1 ? timeLooped(call, work, status.get())
                                                : timeBatched(call, work, status.get());
  status.download(info, call.batch);
  return milliseconds;
}

}  // namespace testkit
