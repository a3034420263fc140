// The CUDA back end: one stream of work on one card, with its memory pool and its link to the host.
//
// Back ends of several threads may share a card. Their streams do not wait for one another.
#include "native/core/backend.h"

#include <cuda_runtime.h>

#include <memory>
#include <utility>
#include <vector>

#include "cuda/cholesky/cholesky.h"
#include "cuda/diagonal/diagonal.h"
#include "cuda/eigh/eigh.h"
#include "cuda/experts/experts.h"
#include "cuda/host/link.h"
#include "cuda/linear/linear.h"
#include "cuda/lstsq/lstsq.h"
#include "cuda/lu/lu.h"
#include "cuda/matmul/matmul.h"
#include "cuda/pivoted/pivoted.h"
#include "cuda/qr/qr.h"
#include "cuda/runtime/context.h"
#include "cuda/runtime/crash.h"
#include "cuda/runtime/crossings.h"
#include "cuda/runtime/cublas_lt.h"
#include "cuda/runtime/device.h"
#include "cuda/runtime/flags.h"
#include "cuda/runtime/graph.h"
#include "cuda/runtime/handle.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/segments/segments.h"
#include "cuda/solve/solve.h"
#include "cuda/strided/strided.h"
#include "cuda/svd/svd.h"
#include "cuda/symmetry/symmetry.h"
#include "cuda/top_k/top_k.h"
#include "cuda/update/update.h"
#include "native/core/error.h"

namespace batchlin {
namespace cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int ordinal) : ordinal_(ordinal), facts_(selectDevice(ordinal)) {}

  const DeviceFacts& facts() const override { return facts_; }
  bool sharesHostMemory() const override { return false; }

  void* allocate(size_t bytes) override { return pool_.allocate(bytes); }
  void release(void* memory, size_t bytes) noexcept override { pool_.release(memory, bytes); }
  MemoryUse memory() const override { return pool_.use(); }
  void resetPeak() override { pool_.resetPeak(); }
  void limitMemory(uint64_t bytes) override { pool_.limit(bytes); }

  std::function<void()> pin(void* host, size_t bytes) override {
    return pinHost(ordinal_, host, bytes);
  }

  void upload(void* to, const void* host, size_t bytes) override { link_.upload(to, host, bytes); }
  void download(void* host, const void* from, size_t bytes) override {
    link_.download(host, from, bytes);
  }
  void stream(const StreamParams& params) override { link_.stream(params); }

  void copy(void* to, const void* from, size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, context_.stream),
          "copying memory");
  }

  void zero(void* to, size_t bytes) override {
    if (bytes > 0) check(cudaMemsetAsync(to, 0, bytes, context_.stream), "clearing memory");
  }

  void synchronize() override { check(waitFor(stream_.get()), "running queued work"); }

  std::shared_ptr<int32_t[]> allocateFlags(size_t count) override {
    return cuda::allocateFlags(count);
  }
  std::function<bool()> fence() override { return cuda::fence(context_); }

  std::unique_ptr<DeviceGraph> capture(const std::function<void()>& work) override {
    return cuda::capture(context_, work);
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
    check(waitFor(timer.stop.get()), "running timed work");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, timer.start.get(), timer.stop.get()),
          "reading a timer");
    return milliseconds;
  }

  void crash() override {
    queueCrash(context_);
    synchronize();
  }

  void cholesky(const CholeskyParams& params) override { cuda::cholesky(context_, params); }
  void choleskyUpdate(const UpdateParams& params) override {
    cuda::choleskyUpdate(context_, params);
  }
  void choleskyPivoted(const PivotedParams& params) override {
    cuda::choleskyPivoted(context_, params);
  }
  void sumSegments(const SegmentParams& params) override { cuda::sumSegments(context_, params); }
  void measureDiagonals(const DiagonalParams& params) override {
    cuda::measureDiagonals(context_, params);
  }
  void pickMatrices(const PickParams& params) override { cuda::pickMatrices(context_, params); }
  void findAsymmetry(const SymmetryParams& params) override {
    cuda::findAsymmetry(context_, params);
  }
  void eigh(const EighParams& params) override { cuda::eigh(context_, params); }
  void matmul(const MatmulParams& params) override { cuda::matmul(context_, params); }

  void map(const MapParams& params) override { cuda::map(context_, params); }
  void reduce(const ReduceParams& params) override { cuda::reduce(context_, params); }
  void qr(const QrParams& params) override { cuda::qr(context_, params); }
  void gather(const GatherParams& params) override { cuda::gather(context_, params); }
  void join(const JoinParams& params) override { cuda::join(context_, params); }
  void softmax(const LineParams& params) override { cuda::softmax(context_, params); }
  void cumsum(const LineParams& params) override { cuda::cumsum(context_, params); }
  void topK(const TopKParams& params) override { cuda::topK(context_, params); }

  size_t packedBytes(const WeightsShape& shape) const override { return cuda::packedBytes(shape); }
  void packWeights(const WeightsShape& shape, void* packed, const void* blocks, int64_t firstRow,
                   int64_t rows) override {
    cuda::packWeights(context_, shape, packed, blocks, firstRow, rows);
  }
  void linear(const LinearParams& params) override { cuda::linear(context_, params); }
  void route(const RouterParams& params) override { cuda::route(context_, params); }
  void experts(const ExpertsParams& params) override { cuda::experts(context_, params); }

  void svd(const SvdParams& params) override { cuda::svd(context_, params); }
  void lstsq(const LstsqParams& params) override { cuda::lstsq(context_, params); }
  void pinv(const PinvParams& params) override { cuda::pinv(context_, params); }

  void solve(const SolveParams& params) override { cuda::solve(context_, params); }
  void invert(const InverseParams& params) override { cuda::invert(context_, params); }
  void solveSpd(const SpdParams& params) override { cuda::solveSpd(context_, params); }
  void lu(const LuParams& params) override { cuda::lu(context_, params); }
  void luStep(const LuStep& step) override { cuda::luStep(context_, step); }

 private:
  struct Timer {
    Event start, stop;
  };

  // The pool's destructor waits for the stream, so it ends before what queued work may still use.
  const int ordinal_;
  const DeviceFacts facts_;
  const Stream stream_ = makeStream();
  const DeviceMemory counters_ = makeZeros(kCounters * sizeof(unsigned), stream_.get());
  CublasLt cublasLt_;
  MemoryPool pool_{ordinal_, stream_.get(), facts_.totalMemory};
  Context context_{facts_, stream_.get(), pool_, cublasLt_,
                   static_cast<unsigned*>(counters_.get())};
  Link link_{context_};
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
