// Writes the L of a panel that strips have factored, from their mail to the rows' new places.
//
// A warp takes 32 rows of 32 columns, and turns them through shared memory. Bound by traffic.
#include "cuda/common/launch.cuh"
#include "cuda/lu/strip_mail.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kWarps = 4;

template <class T>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    placeSquares(const LuBatch<T> batch, Span columns, const StripMail mail, int down, int across) {
  constexpr int kGroup = Word<T>::kSize, kWords = kWarpSize / kGroup;
  __shared__ Word<T> squares[kWarps][kWarpSize][kWords + 1];
  const int lane = laneId(), warp = warpId(), height = batch.n - columns.begin;
  const unsigned rest = blockIdx.x / across, member = rest / down;
  const int left = blockIdx.x % across * kWarpSize, top = (rest % down * kWarps + warp) * kWarpSize;
  const int width = min(columns.size() - left, kWarpSize);
  awaitEarlierKernels();
  admitNextKernel();
  if (top >= height) return;

  const RowMove* const moves = batch.moves + int64_t{member} * batch.n + columns.begin;
  const int place = top + lane < height ? moves[top + lane].target - columns.begin : 0;
  GroupMail group(mail, member);
  group.skip(mail, left / kGroup);
  StampedWord words[kWords];
#pragma unroll
  for (int w = 0; w < kWords; ++w, group.skip(mail, 1)) {
    words[w] = w * kGroup < width ? *group.at(top + lane) : StampedWord{};
  }
#pragma unroll
  for (int w = 0; w < kWords; ++w) squares[warp][lane][w] = words[w].template opened<T>();
  __syncwarp();

  T* const corner = batch.at(member, columns.begin, columns.begin + left + lane);
#pragma unroll 8
  for (int row = 0; row < kWarpSize; ++row) {
    const int to = __shfl_sync(kAllLanes, place, row);
    const T x = squares[warp][row][lane / kGroup].v[lane % kGroup];
    // The stamp has made a NaN into a number above 1.
    if (lane < width && left + lane < to)
      corner[int64_t{to} * batch.n] = fabs(x) > 1 ? quietNaN() : x;
  }
}

}  // namespace

template <class T>
void placeMultipliers(const Context& context, const LuBatch<T>& batch, Span columns,
                      const StripMail& mail) {
  const int down = ceilDiv(batch.n - columns.begin, kWarps * kWarpSize);
  const int across = ceilDiv(columns.size(), kWarpSize);
  launch<placeSquares<T>>(context, {batch.batch * down * across, kWarps * kWarpSize}, batch,
                          columns, mail, down, across);
}

template void placeMultipliers(const Context&, const LuBatch<float>&, Span, const StripMail&);
template void placeMultipliers(const Context&, const LuBatch<double>&, Span, const StripMail&);

}  // namespace batchlin::cuda
