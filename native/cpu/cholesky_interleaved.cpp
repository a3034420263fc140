// The interleaved Cholesky route: maps a matrix onto the kernel's workspace and shares the batch
// among threads.
#include <algorithm>
#include <string>

#include "native/core/error.h"
#include "native/cpu/context.h"
#include "native/cpu/float_mode.h"

namespace batchlin::cpu {
namespace {

constexpr int kLargestN = 64;
// The first group of a run is not prefetched, so runs are long; several a thread even out the load.
constexpr int64_t kRunsPerThread = 8;
// Hardware prefetch runs on to the end of a page, and would steal a neighbouring thread's lines.
constexpr int64_t kPageBytes = 4096;

struct Layout {
  uint16_t slots[kLargestN * kLargestN];
  bool used[kLargestN * kLargestN];

  Layout(int n, bool upper, int lanes) {
    const int vectors = ceilDiv(n * n, lanes);
    std::fill_n(slots, vectors * lanes, triangle(n));
    std::fill_n(used, vectors, false);
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j <= i; ++j) {
        const int element = upper ? j * n + i : i * n + j;
        slots[element] = triangle(i) + j;
        used[element / lanes] = true;
      }
    }
  }
};

template <class T>
void factorBatch(Context& context, const Kernels<T>& kernels, const CholeskyParams& params) {
  const int n = static_cast<int>(params.n), lanes = kernels.lanes;
  const Layout layout(n, params.upper, lanes);
  const int64_t groups = ceilDiv(params.batch, lanes);
  const double cyclesPerGroup = 100 + 12 * n * n + n * n * n / 8;
  const int width = context.pool.widthFor(groups, groups * cyclesPerGroup);
  const int64_t perRun = ceilDiv(groups, width == 1 ? 1 : width * kRunsPerThread) * lanes;
  const int64_t perThread = (triangle(n) + 1) * lanes + kPageBytes / sizeof(T);
  const Workspace<T> workspace(context.memory, width * perThread);

  context.pool.forEach(ceilDiv(params.batch, perRun), width, [&](int64_t run, int slot) {
    // One mode serves all lanes, so flushing would make a matrix depend on its neighbours' scale.
    const FloatMode mode(Subnormals::Keep);
    const int64_t first = run * perRun;
    kernels.factorInterleaved({.a = static_cast<const T*>(params.a) + first * n * n,
                               .factor = static_cast<T*>(params.factor) + first * n * n,
                               .info = params.info + first,
                               .count = std::min(perRun, params.batch - first),
                               .n = n,
                               .slots = layout.slots,
                               .used = layout.used,
                               .workspace = workspace.data() + slot * perThread});
  });
}

}  // namespace

void choleskyInterleaved(Context& context, const CholeskyParams& params) {
  if (params.n > kLargestN) {
    throw Error(ErrorCode::Option, "route 'interleaved': expected n of at most " +
                                       std::to_string(kLargestN) + ", got " +
                                       std::to_string(params.n));
  }
  if (params.dtype == Dtype::Float32) return factorBatch(context, context.kernels.float32, params);
  factorBatch(context, context.kernels.float64, params);
}

}  // namespace batchlin::cpu
