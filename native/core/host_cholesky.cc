// Describes a Cholesky factorisation to Backend::stream.
#include "native/core/host_cholesky.h"

#include <algorithm>
#include <limits>

namespace batchlin {
namespace {

// A stream may deliver the other triangle as zeros, but a failed matrix is NaN in both.
template <class T>
void fillFailed(const CholeskyParams& params) {
  const int64_t size = params.n * params.n;
  for (int64_t matrix = 0; matrix < params.batch; ++matrix) {
    if (params.info[matrix] == 0) continue;
    std::fill_n(static_cast<T*>(params.factor) + matrix * size, size,
                std::numeric_limits<T>::quiet_NaN());
  }
}

}  // namespace

void choleskyOnHost(Backend& backend, const CholeskyParams& params, const Jitter& jitter,
                    double* amounts, int64_t chunkItems, bool fresh) {
  const Lane matrices{.from = params.a,
                      .to = params.factor,
                      .itemBytes = params.n * params.n * sizeOf(params.dtype),
                      .region = params.upper ? Region::Upper : Region::Lower,
                      .order = params.n,
                      .fresh = fresh};
  std::vector<Lane> all{matrices, {.to = params.info, .itemBytes = sizeof(int32_t)}};
  if (amounts) all.push_back({.to = amounts, .itemBytes = sizeof(double)});
  const auto run = [&](std::span<const LaneChunk> lanes, int64_t count, const Watch& watch) {
    CholeskyParams chunk = params;
    chunk.a = lanes[0].from;
    chunk.factor = lanes[0].to;
    chunk.info = static_cast<int32_t*>(lanes[1].to);
    chunk.batch = count;
    chunk.watch = watch;
    factorWithJitter(backend, chunk, jitter, amounts ? static_cast<double*>(lanes[2].to) : nullptr);
  };
  backend.stream({params.batch, chunkItems, std::move(all), run, params.watch});

  if (backend.sharesHostMemory()) return;
  if (params.dtype == Dtype::Float32) return fillFailed<float>(params);
  fillFailed<double>(params);
}

}  // namespace batchlin
