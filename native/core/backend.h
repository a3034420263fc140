// What a device must provide. One thread owns a back end, from its construction to its end.
//
// Work takes effect in call order, but may still be running when a call returns. Failures are
// thrown as batchlin::Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "native/core/device_graph.h"
#include "native/core/diagonal.h"
#include "native/core/error.h"
#include "native/core/experts.h"
#include "native/core/facts.h"
#include "native/core/params.h"
#include "native/core/product.h"
#include "native/core/quantisation.h"
#include "native/core/solve.h"
#include "native/core/stream.h"
#include "native/core/strided.h"
#include "native/core/top_k.h"
#include "native/core/update.h"

namespace batchlin {

struct GatherParams;
struct JoinParams;
struct LineParams;
struct EighParams;
struct LstsqParams;
struct PinvParams;
struct QrParams;
struct PivotedParams;
struct SegmentParams;
struct SvdParams;
struct LuParams;
struct LuStep;

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceFacts& facts() const = 0;
  // True if operations can address ordinary host memory, so host calls need no copy.
  virtual bool sharesHostMemory() const = 0;

  virtual void* allocate(size_t bytes) = 0;
  // Safe while earlier work still uses the memory.
  virtual void release(void* memory, size_t bytes) noexcept = 0;
  virtual MemoryUse memory() const = 0;  // Any thread may call this.
  virtual void resetPeak() = 0;
  // Lets live and cached memory come to at most this, as if the device had no more. 0 lifts it.
  virtual void limitMemory(uint64_t bytes) = 0;
  // The most threads that later work uses on the CPU. facts() keeps the number of cores.
  virtual void setThreads(int) {}

  // Locks page-aligned host memory, so that every card can reach it at the speed of the link.
  // Returns what undoes that, or null if nothing needs undoing. Any thread may call the result,
  // also after the back end's end; it never throws, and may wait for the card.
  virtual std::function<void()> pin(void* host, size_t bytes) = 0;

  // Both return once the host memory is no longer needed.
  virtual void upload(void* to, const void* host, size_t bytes) = 0;
  virtual void download(void* host, const void* from, size_t bytes) = 0;
  // Returns, or throws, once no host memory is in use.
  virtual void stream(const StreamParams& params) = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;  // The two do not overlap.
  virtual void zero(void* to, size_t bytes) = 0;
  virtual void synchronize() = 0;

  // Words that the device can write and the host can read once that work has ended.
  virtual std::shared_ptr<int32_t[]> allocateFlags(size_t count) {
    return std::shared_ptr<int32_t[]>(new int32_t[count]);
  }
  // The result says, without waiting, whether the work queued before this call has ended.
  virtual std::function<bool()> fence() {
    return [] { return true; };
  }

  // Records what `work` queues, and runs none of it. `work` must not wait for the device. A back
  // end that has no graphs returns null, without calling it.
  virtual std::unique_ptr<DeviceGraph> capture(const std::function<void()>& /*work*/) {
    return nullptr;
  }

  // Timers nest. stopTimer waits for the work since its startTimer and gives the milliseconds.
  virtual void startTimer() = 0;
  virtual double stopTimer() = 0;

  // For tests: makes the device fail as a faulty kernel would, with ErrorCode::DeviceLost.
  virtual void crash() = 0;

  virtual void cholesky(const CholeskyParams& params) = 0;
  virtual void choleskyUpdate(const UpdateParams& params) = 0;
  virtual void choleskyPivoted(const PivotedParams& params) = 0;
  virtual void sumSegments(const SegmentParams& params) = 0;
  virtual void measureDiagonals(const DiagonalParams& params) = 0;
  virtual void pickMatrices(const PickParams& params) = 0;
  virtual void findAsymmetry(const SymmetryParams& params) = 0;
  virtual void matmul(const MatmulParams& params) = 0;

  virtual void map(const MapParams& params) = 0;
  virtual void reduce(const ReduceParams& params) = 0;
  virtual void gather(const GatherParams& params) = 0;
  virtual void join(const JoinParams& params) = 0;
  virtual void softmax(const LineParams& params) = 0;
  virtual void cumsum(const LineParams& params) = 0;
  virtual void topK(const TopKParams& params) = 0;

  // The size of quantised weights in the back end's own layout. Any thread may call this.
  virtual size_t packedBytes(const WeightsShape& shape) const = 0;
  // Fills `rows` rows of `packed`, which is aligned as by allocate(), from GGUF blocks in the back
  // end's memory. Runs of rows start, and all but the last end, on multiples of 16.
  virtual void packWeights(const WeightsShape& shape, void* packed, const void* blocks,
                           int64_t firstRow, int64_t rows) = 0;
  virtual void linear(const LinearParams& params) = 0;
  virtual void route(const RouterParams& params) = 0;
  virtual void experts(const ExpertsParams& params) = 0;

  virtual void solve(const SolveParams& params) = 0;
  virtual void invert(const InverseParams& params) = 0;
  virtual void solveSpd(const SpdParams&) {
    throw Error(ErrorCode::Option, "Only a GPU has the routes 'fused' and 'refined'.");
  }

  virtual void qr(const QrParams& params) = 0;
  virtual void eigh(const EighParams&) { throw Error(ErrorCode::Option, "No route for eigh."); }
  virtual void svd(const SvdParams&) { throw Error(ErrorCode::Option, "No route for svd."); }
  virtual void lstsq(const LstsqParams&) { throw Error(ErrorCode::Option, "No route for lstsq."); }
  virtual void pinv(const PinvParams&) { throw Error(ErrorCode::Option, "No route for pinv."); }
  virtual void lu(const LuParams& params) = 0;
  virtual void luStep(const LuStep& step) = 0;

  virtual void convertBlocks(const QuantisationParams&) {
    throw Error(ErrorCode::Option, "Only the CPU quantises and dequantises.");
  }
};

// It starts with a thread for every core that the process may use.
std::unique_ptr<Backend> openCpu();

// These two exist only where BATCHLIN_WITH_CUDA is defined. Both throw ErrorCode::NoDevice with the
// reason and its remedy.
std::vector<DeviceFacts> listCuda();
std::unique_ptr<Backend> openCuda(int ordinal);

}  // namespace batchlin
