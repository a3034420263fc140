// What the testkit's CUDA files share: error checks, scratch memory and launches.
//
// All work goes to the default stream of the first GPU, and each entry point waits for it.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace testkit {

constexpr int kThreads = 256;

template <typename T>
constexpr bool kIsDouble = std::is_same_v<T, double>;

inline void require(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, so that a later launch is not blamed.
  throw std::runtime_error(std::string(action) + ": " + cudaGetErrorString(status));
}

inline void finish(const char* action) { require(cudaDeviceSynchronize(), action); }

__host__ __device__ constexpr int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

template <typename T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : bytes_(std::max<int64_t>(count, 1) * sizeof(T)) {
    require(cudaMalloc(&data_, bytes_), "allocating scratch memory");
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { cudaFree(data_); }

  T* get() const { return data_; }
  void setBytes(int value) { require(cudaMemset(data_, value, bytes_), "setting scratch memory"); }
  void download(T* host, int64_t count) const {
    require(cudaMemcpy(host, data_, count * sizeof(T), cudaMemcpyDeviceToHost), "reading results");
  }

 private:
  T* data_ = nullptr;
  size_t bytes_;
};

template <typename... Parameters, typename... Arguments>
void launchBlocks(void (*kernel)(Parameters...), int64_t blocks, Arguments... arguments) {
  kernel<<<static_cast<unsigned>(blocks), kThreads>>>(arguments...);
  require(cudaGetLastError(), "launching a testkit kernel");
}

// For kernels that loop from firstItem() in steps of itemStep().
template <typename... Parameters, typename... Arguments>
void launchItems(void (*kernel)(Parameters...), int64_t items, Arguments... arguments) {
  launchBlocks(kernel, std::clamp<int64_t>(ceilDiv(items, kThreads), 1, 4096), arguments...);
}

__device__ inline int64_t firstItem() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }
__device__ inline int64_t itemStep() { return int64_t{gridDim.x} * kThreads; }

struct Position {
  int64_t matrix;
  int row;
  int column;
};

// Where a flat index of [batch][rows][columns] lies.
__device__ inline Position positionOf(int64_t at, int rows, int columns) {
  const int64_t line = at / columns;
  const int64_t matrix = line / rows;
  return {matrix, static_cast<int>(line - matrix * rows), static_cast<int>(at - line * columns)};
}

// A bijection of 64-bit words whose output bits each depend on every input bit.
__device__ inline uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace testkit
