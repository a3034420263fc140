// The CPU back end. Every call has finished its work when it returns.
#include "native/core/backend.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "native/core/error.h"
#include "native/cpu/context.h"
#include "native/cpu/lu/lu.h"
#include "native/cpu/pivoted/pivoted.h"
#include "native/cpu/qr/qr.h"
#include "native/cpu/runtime/machine.h"
#include "native/cpu/segments/segments.h"
#include "native/cpu/spectra/spectra.h"
#include "native/cpu/strided/methods.h"

namespace batchlin {
namespace cpu {
namespace {

constexpr size_t kBytesPerPiece = size_t{1} << 20;
constexpr double kBytesPerCycle = 8;

const KernelSet& kernelsFor([[maybe_unused]] Simd simd) {
#ifdef __x86_64__
  if (simd == Simd::Avx512) return kAvx512Kernels;
  if (simd == Simd::Avx2) return kAvx2Kernels;
#endif
  return kPortableKernels;
}

DeviceFacts describe(Simd simd, int threads) {
  DeviceFacts facts;
  facts.name = processorName();
  facts.totalMemory = usableMemory();
  facts.threads = threads;
  facts.simd = nameOf(simd);
  return facts;
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(Simd simd, int threads)
      : facts_(describe(simd, threads)),
        context_{kernelsFor(simd), Memory(facts_.totalMemory), Pool(threads)} {}

  const DeviceFacts& facts() const override { return facts_; }
  bool sharesHostMemory() const override { return true; }

  void* allocate(size_t bytes) override { return context_.memory.allocate(bytes); }
  void release(void* memory, size_t bytes) noexcept override {
    context_.memory.release(memory, bytes);
  }
  MemoryUse memory() const override { return context_.memory.use(); }
  void resetPeak() override { context_.memory.resetPeak(); }

  void limitMemory(uint64_t bytes) override { context_.memory.limit(bytes); }
  void setThreads(int threads) override { context_.pool.setThreads(threads); }
  std::function<void()> pin(void*, size_t) override { return nullptr; }

  // Works in the host's arrays, so there is nothing to gain from chunks.
  void stream(const StreamParams& params) override {
    std::vector<LaneChunk> lanes;
    for (const Lane& lane : params.lanes) lanes.push_back({lane.from, lane.to});
    params.run(lanes, params.items, params.watch);
  }

  void crash() override {
    throw Error(ErrorCode::DeviceLost, "The CPU back end was made to fail.");
  }

  void upload(void* to, const void* host, size_t bytes) override { copy(to, host, bytes); }
  void download(void* host, const void* from, size_t bytes) override { copy(host, from, bytes); }
  void copy(void* to, const void* from, size_t bytes) override {
    inPieces(bytes, [&](size_t at, size_t size) {
      std::memcpy(static_cast<char*>(to) + at, static_cast<const char*>(from) + at, size);
    });
  }
  void zero(void* to, size_t bytes) override {
    inPieces(bytes,
             [&](size_t at, size_t size) { std::memset(static_cast<char*>(to) + at, 0, size); });
  }
  void synchronize() override {}

  void startTimer() override { timers_.push_back(Clock::now()); }
  double stopTimer() override {
    if (timers_.empty()) throw Error(ErrorCode::Device, "cpu: no timer is running");
    const std::chrono::duration<double, std::milli> elapsed = Clock::now() - timers_.back();
    timers_.pop_back();
    return elapsed.count();
  }

  void cholesky(const CholeskyParams& params) override {
    switch (params.plan.route) {
      case CholeskyRoute::Interleaved:
        return choleskyInterleaved(context_, params);
      case CholeskyRoute::Panel:
        return choleskyPanel(context_, params);
      default:
        throw Error(ErrorCode::Option,
                    "route: expected 'interleaved' or 'panel' on the CPU, got a GPU route");
    }
  }

  void choleskyUpdate(const UpdateParams& params) override {
    cpu::choleskyUpdate(context_, params);
  }
  void choleskyPivoted(const PivotedParams& params) override {
    cpu::choleskyPivoted(context_, params);
  }
  void sumSegments(const SegmentParams& params) override { cpu::sumSegments(context_, params); }
  void measureDiagonals(const DiagonalParams& params) override {
    cpu::measureDiagonals(context_, params);
  }
  void pickMatrices(const PickParams& params) override { cpu::pickMatrices(context_, params); }

  void findAsymmetry(const SymmetryParams& params) override {
    cpu::findAsymmetry(context_, params);
  }

  void matmul(const MatmulParams& params) override { cpu::matmul(context_, params); }

  void map(const MapParams& params) override { cpu::map(context_, params); }
  void reduce(const ReduceParams& params) override { cpu::reduce(context_, params); }
  void qr(const QrParams& params) override { cpu::qr(context_, params); }
  void gather(const GatherParams& params) override { cpu::gather(context_, params); }
  void join(const JoinParams& params) override { cpu::join(context_, params); }
  void softmax(const LineParams& params) override { cpu::softmax(context_, params); }
  void cumsum(const LineParams& params) override { cpu::cumsum(context_, params); }
  void topK(const TopKParams& params) override { cpu::topK(context_, params); }

  // The CPU keeps GGUF's own layout.
  size_t packedBytes(const WeightsShape& shape) const override {
    return shape.n * shape.rowBytes();
  }
  void packWeights(const WeightsShape& shape, void* packed, const void* blocks, int64_t firstRow,
                   int64_t rows) override {
    copy(static_cast<std::byte*>(packed) + firstRow * shape.rowBytes(), blocks,
         rows * shape.rowBytes());
  }
  void linear(const LinearParams& params) override { cpu::linear(context_, params); }
  void route(const RouterParams& params) override { cpu::route(context_, params); }
  void experts(const ExpertsParams& params) override { cpu::experts(context_, params); }

  void solve(const SolveParams& params) override { cpu::solve(context_, params); }
  void invert(const InverseParams& params) override { cpu::invert(context_, params); }
  void lu(const LuParams& params) override { cpu::lu(context_, params); }
  void luStep(const LuStep& step) override { cpu::luStep(context_, step); }

  void eigh(const EighParams& params) override { cpu::eigh(context_, params); }
  void svd(const SvdParams& params) override { cpu::svd(context_, params); }
  void lstsq(const LstsqParams& params) override { cpu::lstsq(context_, params); }
  void pinv(const PinvParams& params) override { cpu::pinv(context_, params); }

  void convertBlocks(const QuantisationParams& params) override {
    cpu::convertBlocks(context_, params);
  }

 private:
  using Clock = std::chrono::steady_clock;

  template <class Body>
  void inPieces(size_t bytes, Body body) {
    const int64_t pieces = ceilDiv(bytes, kBytesPerPiece);
    const int width = context_.pool.widthFor(pieces, bytes / kBytesPerCycle);
    context_.pool.forEach(pieces, width, [&](int64_t piece, int) {
      const size_t at = piece * kBytesPerPiece;
      body(at, std::min(kBytesPerPiece, bytes - at));
    });
  }

  DeviceFacts facts_;
  Context context_;
  std::vector<Clock::time_point> timers_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Backend> openCpu() {
  return std::make_unique<cpu::CpuBackend>(cpu::chooseSimd(), cpu::usableCores());
}

}  // namespace batchlin
