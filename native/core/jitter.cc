// Factors a batch slice by slice, and retries each slice's failures in groups. A matrix's result
// does not depend on its slice or group, because all run on one plan.
#include "native/core/jitter.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "native/core/buffer.h"

namespace batchlin {
namespace {

// The most matrices whose info is on the host at once.
constexpr int64_t kMostInfo = 1 << 20;
// The most bytes of matrices that are kept or picked at once, unless one matrix is more.
constexpr size_t kMostCopiedBytes = size_t{256} << 20;

size_t matrixBytes(const CholeskyParams& params) {
  return params.n * params.n * sizeOf(params.dtype);
}

int64_t mostCopied(const CholeskyParams& params) {
  return std::max<int64_t>(kMostCopiedBytes / matrixBytes(params), 1);
}

template <class T>
std::vector<T> fetch(Backend& backend, const T* from, int64_t count) {
  std::vector<T> values(count);
  backend.download(values.data(), from, count * sizeof(T));
  return values;
}

std::vector<double> meanDiagonals(Backend& backend, const CholeskyParams& slice) {
  Buffer memory(backend, slice.batch * sizeof(double));
  auto* const means = reinterpret_cast<double*>(memory.memory());
  backend.measureDiagonals({slice.a, means, slice.batch, slice.n, slice.dtype});
  return fetch(backend, means, slice.batch);
}

// Factors the shifted matrices into their places in the slice, and gives their info.
std::vector<int32_t> retry(Backend& backend, const CholeskyParams& slice,
                           std::span<const Pick> picks) {
  const int64_t count = picks.size();
  Buffer list(backend, picks.size_bytes()), info(backend, count * sizeof(int32_t));
  Buffer picked(backend, count * matrixBytes(slice));
  backend.upload(list.memory(), picks.data(), picks.size_bytes());
  const auto* const listed = reinterpret_cast<const Pick*>(list.memory());

  // A lone matrix may be too large to have twice, so it is factored where it belongs.
  CholeskyParams group = slice;
  group.a = group.factor =
      count == 1 ? static_cast<std::byte*>(slice.factor) + picks[0].matrix * matrixBytes(slice)
                 : picked.memory();
  group.info = reinterpret_cast<int32_t*>(info.memory());
  group.batch = count;
  group.watch = slice.watch.part(1, 1);
  group.watch.reach(0);

  backend.pickMatrices({slice.a, group.factor, listed, count, slice.n, slice.dtype});
  backend.cholesky(group);
  if (count > 1) {
    backend.pickMatrices({group.factor, slice.factor, listed, count, slice.n, slice.dtype, true});
  }
  return fetch(backend, group.info, count);
}

// For a slice that has been factored, and whose input is still there.
void retryFailures(Backend& backend, const CholeskyParams& slice, const Jitter& jitter,
                   double* amounts) {
  std::vector<int32_t> info = fetch(backend, slice.info, slice.batch);
  if (std::ranges::all_of(info, [](int32_t order) { return order == 0; })) return;

  const std::vector<double> means = meanDiagonals(backend, slice);
  std::vector<Pick> failed;
  for (int64_t matrix = 0; matrix < slice.batch; ++matrix) {
    const double mean = means[matrix];
    if (info[matrix] != 0 && mean > 0 && std::isfinite(mean)) failed.push_back({matrix, 0});
  }

  std::vector<double> added(slice.batch);
  const size_t most = mostCopied(slice);
  double share = jitter.start;
  for (int64_t tried = 0; tried < jitter.tries; ++tried, share *= jitter.factor) {
    for (Pick& pick : failed) {
      const double amount = share * means[pick.matrix];
      pick.shift = slice.dtype == Dtype::Float32 ? static_cast<float>(amount) : amount;
      added[pick.matrix] = pick.shift;
    }
    for (size_t first = 0; first < failed.size(); first += most) {
      const std::span group(failed.data() + first, std::min(most, failed.size() - first));
      const std::vector<int32_t> found = retry(backend, slice, group);
      for (size_t at = 0; at < group.size(); ++at) info[group[at].matrix] = found[at];
    }
    std::erase_if(failed, [&](const Pick& pick) { return info[pick.matrix] == 0; });
  }
  backend.upload(slice.info, info.data(), slice.batch * sizeof(int32_t));
  if (amounts) backend.upload(amounts, added.data(), slice.batch * sizeof(double));
}

}  // namespace

void factorWithJitter(Backend& backend, const CholeskyParams& params, const Jitter& jitter,
                      double* amounts) {
  if (jitter.tries == 0) return backend.cholesky(params);
  if (amounts) backend.zero(amounts, params.batch * sizeof(double));

  const bool inPlace = params.a == params.factor;
  const int64_t most =
      std::min({params.batch, kMostInfo, inPlace ? mostCopied(params) : params.batch});
  const size_t bytes = matrixBytes(params);
  Buffer kept(backend, most * bytes);
  const auto share = [&](int64_t done) { return static_cast<double>(done) / params.batch; };
  for (int64_t first = 0; first < params.batch; first += most) {
    CholeskyParams slice = params;
    slice.batch = std::min(most, params.batch - first);
    slice.a = static_cast<const std::byte*>(params.a) + first * bytes;
    slice.factor = static_cast<std::byte*>(params.factor) + first * bytes;
    slice.info += first;
    slice.watch = params.watch.part(share(first), share(first + slice.batch));
    slice.watch.reach(0);
    if (inPlace) {
      backend.copy(kept.memory(), slice.a, slice.batch * bytes);
      slice.a = kept.memory();
    }
    backend.cholesky(slice);
    retryFailures(backend, slice, jitter, amounts ? amounts + first : nullptr);
  }
}

}  // namespace batchlin
