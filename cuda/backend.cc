// The CUDA back end: one stream on one card, with its memory pool.
//
// Back ends of several threads may share a card. Their streams do not wait for one another.
#include "native/core/backend.h"

#include <cuda_runtime.h>

#include <memory>
#include <utility>
#include <vector>

#include "cuda/cholesky/cholesky.h"
#include "cuda/runtime/context.h"
#include "cuda/runtime/cublas_lt.h"
#include "cuda/runtime/device.h"
#include "cuda/runtime/handle.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/symmetry/symmetry.h"
#include "native/core/error.h"

namespace batchlin {
namespace cuda {
namespace {

Stream makeStream() {
  Stream stream;
  check(cudaStreamCreateWithFlags(stream.receive(), cudaStreamNonBlocking), "creating a stream");
  return stream;
}

Event makeEvent() {
  Event event;
  check(cudaEventCreate(event.receive()), "creating a timer");
  return event;
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int ordinal) : facts_(selectDevice(ordinal)) {}

  const DeviceFacts& facts() const override { return facts_; }
  bool sharesHostMemory() const override { return false; }

  void* allocate(size_t bytes) override { return pool_.allocate(bytes); }
  void release(void* memory, size_t bytes) noexcept override { pool_.release(memory, bytes); }
  MemoryUse memory() const override { return pool_.use(); }
  void resetPeak() override { pool_.resetPeak(); }

  void upload(void* to, const void* host, size_t bytes) override {
    queueCopy(to, host, bytes, cudaMemcpyHostToDevice);
    synchronize();
  }

  void download(void* host, const void* from, size_t bytes) override {
    queueCopy(host, from, bytes, cudaMemcpyDeviceToHost);
    synchronize();
  }

  void copy(void* to, const void* from, size_t bytes) override {
    queueCopy(to, from, bytes, cudaMemcpyDeviceToDevice);
  }

  void zero(void* to, size_t bytes) override {
    if (bytes > 0) check(cudaMemsetAsync(to, 0, bytes, stream_.get()), "clearing memory");
  }

  void synchronize() override {
    check(cudaStreamSynchronize(stream_.get()), "running queued work");
  }

  void startTimer() override {
    // Both events are made now, so that making one is not part of the time.
    Timer timer{makeEvent(), makeEvent()};
    check(cudaEventRecord(timer.start.get(), stream_.get()), "starting a timer");
    timers_.push_back(std::move(timer));
  }

  double stopTimer() override {
    if (timers_.empty()) throw Error(ErrorCode::Option, "No timer is running.");
    const Timer timer = std::move(timers_.back());
    timers_.pop_back();
    check(cudaEventRecord(timer.stop.get(), stream_.get()), "stopping a timer");
    check(cudaEventSynchronize(timer.stop.get()), "running timed work");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, timer.start.get(), timer.stop.get()),
          "reading a timer");
    return milliseconds;
  }

  void cholesky(const CholeskyParams& params) override { cuda::cholesky(context_, params); }
  void findAsymmetry(const SymmetryParams& params) override {
    cuda::findAsymmetry(context_, params);
  }

 private:
  struct Timer {
    Event start, stop;
  };

  void queueCopy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, stream_.get()), "copying memory");
  }

  // The pool's destructor waits for the stream, so it ends before what queued work may still use.
  const DeviceFacts facts_;
  const Stream stream_ = makeStream();
  CublasLt cublasLt_;
  MemoryPool pool_{stream_.get(), facts_.totalMemory};
  const Context context_{facts_, stream_.get(), pool_, cublasLt_};
  std::vector<Timer> timers_;
};

}  // namespace
}  // namespace cuda

std::vector<DeviceFacts> listCuda() {
  std::vector<DeviceFacts> cards;
  for (int ordinal = 0, count = cuda::countDevices(); ordinal < count; ++ordinal) {
    cards.push_back(cuda::describeDevice(ordinal));
  }
  return cards;
}

std::unique_ptr<Backend> openCuda(int ordinal) {
  return std::make_unique<cuda::CudaBackend>(ordinal);
}

}  // namespace batchlin
