// The interleaved Cholesky route: maps a matrix onto the kernel's workspace and shares the batch
// among threads.
#include <algorithm>
#include <string>
#include <vector>

#include "native/core/error.h"
#include "native/cpu/context.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/runtime/tally.h"

namespace batchlin::cpu {
namespace {

// The first group of a run is not prefetched, so runs are long; several a thread even out the load.
constexpr int64_t kRunsPerThread = 8;
// An abort takes effect between runs.
constexpr double kMostCyclesPerRun = 1e7;
// Hardware prefetch runs on to the end of a page, and would steal a neighbouring thread's lines.
constexpr int64_t kPageBytes = 4096;

// Factors beyond this many bytes would leave the cache anyway. Streaming them past it spares
// reading every line just to overwrite it.
constexpr int64_t kStreamFromBytes = int64_t{8} << 20;

// How the elements of a matrix relate to the kernel's workspace.
template <class T>
class Layout {
 public:
  Layout(int n, bool upper, int lanes)
      : size_(n * n), lanes_(lanes), unread_(triangle(n) * lanes), slots_(size_ + lanes, unread_) {
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j <= i; ++j)
        slots_[upper ? j * n + i : i * n + j] = (triangle(i) + j) * lanes;
    }
  }

  const uint16_t* slots() const { return slots_.data(); }

  // Where all matrices from `base` lie alike, cuts fall on vector boundaries. Their strides are
  // then often powers of two, and a line that two stretches shared would be evicted between them.
  std::vector<Stretch> stretches(const void* base) const {
    std::vector<Stretch> all;
    all.reserve(size_ / lanes_ + 2);
    const int skew = size_ % lanes_ == 0 && size_ >= 16 * lanes_ ? elementsPast(base, lanes_) : 0;
    for (int end = lanes_ - skew, at = 0; at < size_; at = end, end += lanes_) {
      const int count = std::min(end, size_) - at;
      all.push_back({at, count, anyUsed(at, count)});
    }
    return all;
  }

  std::vector<Stretch> usedStretches(const void* base) const {
    std::vector<Stretch> used = stretches(base);
    std::erase_if(used, [](const Stretch& stretch) { return !stretch.used; });
    return used;
  }

  std::vector<int> linesOfGroup(const void* base, const std::vector<Stretch>& reads) const {
    constexpr int kLine = kCacheLine / sizeof(T);
    const int skew = elementsPast(base, kLine);
    std::vector<int> lines;
    lines.reserve(lanes_ * size_ / kLine + 2);
    int last = -1;
    for (int start = 0; start < lanes_ * size_; start += size_) {
      for (const Stretch& read : reads) {
        for (const int element : {start + read.at, start + read.at + read.count - 1}) {
          const int line = (element + skew) / kLine;
          if (std::exchange(last, line) != line) lines.push_back(element);
        }
      }
    }
    return lines;
  }

 private:
  static int elementsPast(const void* address, int boundary) {
    return reinterpret_cast<uintptr_t>(address) / sizeof(T) % boundary;
  }
  bool anyUsed(int at, int count) const {
    return std::count(&slots_[at], &slots_[at + count], unread_) < count;
  }

  const int size_, lanes_;
  const uint16_t unread_;
  std::vector<uint16_t> slots_;
};

template <class T>
void factorBatch(Context& context, const Kernels<T>& kernels, const CholeskyParams& params) {
  const int n = static_cast<int>(params.n), lanes = kernels.lanes;
  const int64_t groups = ceilDiv(params.batch, lanes);
  const double cyclesPerGroup = 100 + 12 * n * n + n * n * n / 8;
  const int width = context.pool.widthFor(groups, groups * cyclesPerGroup);
  const int64_t share = ceilDiv(groups, width == 1 ? 1 : width * kRunsPerThread);
  const int64_t perRun = std::min<int64_t>(share, kMostCyclesPerRun / cyclesPerGroup) * lanes;
  const bool stream =
      params.a != params.factor && params.batch * n * n * int64_t{sizeof(T)} >= kStreamFromBytes;

  const Layout<T> layout(n, params.upper, lanes);
  const auto reads = layout.usedStretches(params.a);
  const auto writes = stream ? layout.usedStretches(nullptr) : layout.stretches(params.factor);
  const auto lines = perRun > lanes ? layout.linesOfGroup(params.a, reads) : std::vector<int>();

  const int64_t packed = (triangle(n) + 1) * lanes;
  const int64_t perThread = packed + (stream ? n * n * lanes : 0) + kPageBytes / sizeof(T);
  const Workspace<T> workspace(context.memory, width * perThread);

  const int64_t runs = ceilDiv(params.batch, perRun);
  Tally tally(params.watch, runs);
  context.pool.forEach(runs, width, [&](int64_t run, int slot) {
    const FloatMode mode(Subnormals::Keep);  // The kernel scales subnormal input itself.
    const int64_t first = run * perRun;
    T* const own = workspace.data() + slot * perThread;
    kernels.factorInterleaved({.a = static_cast<const T*>(params.a) + first * n * n,
                               .factor = static_cast<T*>(params.factor) + first * n * n,
                               .info = params.info + first,
                               .count = std::min(perRun, params.batch - first),
                               .n = n,
                               .reads = reads,
                               .writes = writes,
                               .lines = lines,
                               .slots = layout.slots(),
                               .workspace = own,
                               .staging = stream ? own + packed : nullptr});
    tally.add(1);
  });
}

}  // namespace

void choleskyInterleaved(Context& context, const CholeskyParams& params) {
  if (params.n > kLargestInterleaved) {
    throw Error(ErrorCode::Option, "route 'interleaved': expected n of at most " +
                                       std::to_string(kLargestInterleaved) + ", got " +
                                       std::to_string(params.n));
  }
  if (params.dtype == Dtype::Float32) return factorBatch(context, context.kernels.float32, params);
  factorBatch(context, context.kernels.float64, params);
}

}  // namespace batchlin::cpu
