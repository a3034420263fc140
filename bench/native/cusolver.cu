// Calls cuSOLVER through dlopen. Some toolkits lack its header, so the entry points are declared
// here.
#include "bench/native/cusolver.h"

#include <cstdlib>
#include <optional>

#include "bench/native/device.cuh"
#include "bench/native/library.h"
#include "bench/native/memory.h"

namespace testkit {
namespace {

using Handle = void*;
using Params = void*;

// cublasFillMode_t. cuSOLVER is column-major, so its lower triangle is our upper.
enum FillMode : int { kColumnMajorLower = 0, kColumnMajorUpper = 1 };

template <typename T>
constexpr cudaDataType kDataType = kIsDouble<T> ? CUDA_R_64F : CUDA_R_32F;

template <typename T>
using Batched = int(Handle, FillMode, int n, T** matrices, int lda, int* info, int batch);
using BufferSize = int(Handle, Params, FillMode, int64_t n, cudaDataType, const void* a,
                       int64_t lda, cudaDataType compute, size_t* deviceBytes, size_t* hostBytes);
using Single = int(Handle, Params, FillMode, int64_t n, cudaDataType, void* a, int64_t lda,
                   cudaDataType compute, void* deviceBuffer, size_t deviceBytes, void* hostBuffer,
                   size_t hostBytes, int* info);
using Solve = int(Handle, Params, FillMode, int64_t n, int64_t columns, cudaDataType, const void* a,
                  int64_t lda, cudaDataType, void* b, int64_t ldb, int* info);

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
  BufferSize* bufferSize = library.function<BufferSize>("cusolverDnXpotrf_bufferSize");
  Single* single = library.function<Single>("cusolverDnXpotrf");
  Solve* solve = library.function<Solve>("cusolverDnXpotrs");
  Handle handle = nullptr;
  Params params = nullptr;
};

FillMode fillMode(bool upper) { return upper ? kColumnMajorLower : kColumnMajorUpper; }

template <typename T>
__global__ void listMatrices(T** pointers, T* first, int64_t batch, int64_t size) {
  for (int64_t at = firstItem(); at < batch; at += itemStep()) pointers[at] = first + at * size;
}

template <typename T>
double timeBatched(const CusolverCall& call, const std::vector<T*>& work, int32_t* info) {
  const Cusolver& solver = Cusolver::get();
  const auto batched = solver.library.function<Batched<T>>(
      kIsDouble<T> ? "cusolverDnDpotrfBatched" : "cusolverDnSpotrfBatched");
  const int64_t copies = std::ssize(work);
  const Scratch<T*> pointers(copies * call.batch);
  for (int64_t copy = 0; copy < copies; ++copy) {
    launchItems(listMatrices<T>, call.batch, pointers.get() + copy * call.batch, work[copy],
                call.batch, int64_t{call.n} * call.n);
  }
  return timeCold([&] {
    for (int64_t copy = 0; copy < copies; ++copy) {
      for (int64_t first = 0; first < call.batch; first += call.perCall) {
        const int count = static_cast<int>(std::min(call.perCall, call.batch - first));
        T** matrices = pointers.get() + copy * call.batch + first;
        requireSolver(batched(solver.handle, fillMode(call.upper), call.n, matrices, call.n,
                              info + first, count),
                      "potrfBatched");
      }
    }
  });
}

// potrf for one matrix at a time, with its buffers.
template <typename T>
class Potrf {
 public:
  Potrf(const T* example, int64_t n, bool upper) : n_(n), mode_(fillMode(upper)) {
    size_t hostBytes = 0;
    requireSolver(solver_.bufferSize(solver_.handle, solver_.params, mode_, n, kDataType<T>,
                                     example, n, kDataType<T>, &deviceBytes_, &hostBytes),
                  "potrf_bufferSize");
    deviceBuffer_.emplace(deviceBytes_);
    hostBuffer_.resize(hostBytes);
  }

  void operator()(T* a, int32_t* info) {
    requireSolver(solver_.single(solver_.handle, solver_.params, mode_, n_, kDataType<T>, a, n_,
                                 kDataType<T>, deviceBuffer_->get(), deviceBytes_,
                                 hostBuffer_.data(), hostBuffer_.size(), info),
                  "potrf");
  }

 private:
  const Cusolver& solver_ = Cusolver::get();
  const int64_t n_;
  const FillMode mode_;
  size_t deviceBytes_ = 0;
  std::optional<Scratch<char>> deviceBuffer_;
  std::vector<char> hostBuffer_;
};

template <typename T>
double timeLooped(const CusolverCall& call, const std::vector<T*>& work, int32_t* info) {
  Potrf<T> potrf(work.front(), call.n, call.upper);
  return timeCold([&] {
    for (T* matrices : work) {
      for (int64_t b = 0; b < call.batch; ++b) potrf(matrices + b * call.n * call.n, info + b);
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

template <typename T>
double runCusolver(const CusolverCall& call, const std::vector<T*>& inputs,
                   const std::vector<T*>& work, int32_t* info) {
  const size_t bytes = call.batch * call.n * call.n * sizeof(T);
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

template <typename T>
double solveWithCusolver(const T* a, const T* b, T* work, T* x, int n, bool upper) {
  require(cudaMemcpy(work, a, sizeof(T) * n * n, cudaMemcpyDeviceToDevice), "restoring");
  require(cudaMemcpy(x, b, sizeof(T) * n, cudaMemcpyDeviceToDevice), "restoring");
  const Cusolver& solver = Cusolver::get();
  Potrf<T> potrf(work, n, upper);
  Scratch<int32_t> status(2);
  status.setBytes(0);
  const double milliseconds = timeCold([&] {
    potrf(work, status.get());
    requireSolver(solver.solve(solver.handle, solver.params, fillMode(upper), n, 1, kDataType<T>,
                               work, n, kDataType<T>, x, n, status.get() + 1),
                  "potrs");
  });
  int32_t info[2];
  status.download(info, 2);
  if (info[0] != 0 || info[1] != 0) throw std::runtime_error("cuSOLVER reported a breakdown");
  return milliseconds;
}

template double runCusolver(const CusolverCall&, const std::vector<float*>&,
                            const std::vector<float*>&, int32_t*);
template double runCusolver(const CusolverCall&, const std::vector<double*>&,
                            const std::vector<double*>&, int32_t*);
template double solveWithCusolver(const float*, const float*, float*, float*, int, bool);
template double solveWithCusolver(const double*, const double*, double*, double*, int, bool);

}  // namespace testkit
