// Sole ownership of a CUDA handle.
#pragma once

#include <cuda_runtime.h>

#include <utility>

#include "cuda/runtime/context.h"

namespace batchlin::cuda {

// The verdict of `destroy` is dropped: it fails only on a dead context or while the runtime
// unloads, and then the resource is gone anyway.
template <typename Raw, auto destroy>
class Handle {
 public:
  Handle() = default;
  Handle(Handle&& other) noexcept : raw_(std::exchange(other.raw_, Raw{})) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Handle() {
    if (raw_) destroy(raw_);
  }

  Raw get() const { return raw_; }

  // Where a create function stores the new handle. Any earlier one is destroyed.
  Raw* receive() {
    *this = Handle();
    return &raw_;
  }

 private:
  Raw raw_{};
};

using Stream = Handle<cudaStream_t, cudaStreamDestroy>;
using Event = Handle<cudaEvent_t, cudaEventDestroy>;
using DeviceMemory = Handle<void*, cudaFree>;
using PinnedMemory = Handle<void*, cudaFreeHost>;

// It does not wait for other streams.
inline Stream makeStream() {
  Stream stream;
  check(cudaStreamCreateWithFlags(stream.receive(), cudaStreamNonBlocking), "creating a stream");
  return stream;
}

// Outside the pool, for what lasts as long as the device.
inline DeviceMemory makeZeros(size_t bytes, cudaStream_t stream) {
  DeviceMemory memory;
  check(cudaMalloc(memory.receive(), bytes), "allocating memory");
  check(cudaMemsetAsync(memory.get(), 0, bytes, stream), "clearing memory");
  return memory;
}

inline Event makeEvent(unsigned flags = cudaEventDefault) {
  Event event;
  check(cudaEventCreateWithFlags(event.receive(), flags), "creating an event");
  return event;
}

}  // namespace batchlin::cuda
