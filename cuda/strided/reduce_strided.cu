// The generic reduction along one axis, for any strides and types that ReduceParams allows.
//
// From 1 to 128 neighbouring threads share an output, and where that leaves the card idle, several
// blocks do. It serves empty axes, and distances between too few points to fill a tile.
#include "cuda/strided/merge.cuh"
#include "cuda/strided/routes.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = kFoldThreads;
constexpr int kInFlight = 4;             // Terms that a thread loads at a time.
constexpr int kLeastTermsPerLane = 8;    // Fewer do not pay for a level of the merge,
constexpr int kLeastTermsPerSplit = 32;  // or, for each lane, for the second launch.
constexpr int kBlocksPerMultiprocessor = 12;

template <class Fold>
__device__ __forceinline__ void foldTerms(Fold& fold, const ReduceParams& params,
                                          const int64_t (&starts)[2], int64_t first, int stride) {
  using T = typename Fold::T;
  for (int64_t k = first; k < params.length; k += kInFlight * stride) {
    const int left = partAt(k, params.length, kInFlight * stride);
    // Places past the end repeat term k, so that loads need no guard.
    const auto load = [&](int input, T(&values)[kInFlight]) {
      const int64_t start = starts[input] + k * params.steps[input];
      const int64_t step = stride * params.steps[input];
      const auto offset = [&](int i) { return i * stride < left ? start + i * step : start; };
      loadElements(params.inputs[input], offset, values);
    };
    T a[kInFlight], b[kInFlight] = {};
    load(0, a);
    if (inputsOf(params.op) == 2) load(1, b);
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) a[i] = i * stride < left ? a[i] - b[i] : Fold::kPadding;
    fold.add(a, static_cast<uint32_t>(k), stride);
  }
}

// Neighbouring blocks take neighbouring outputs, which may share their terms in the cache.
template <class Fold>
__global__ void __launch_bounds__(kThreads)
    reduceKernel(const __grid_constant__ ReduceParams params, Divisor lanes, Divisor groups,
                 int splits, Fold* parts, const __grid_constant__ Ending<typename Fold::T> ending) {
  awaitEarlierKernels();
  const auto [row, lane] = lanes.divide(threadIdx.x);
  const auto [split, group] = groups.divide(blockIdx.x);
  const int64_t output = int64_t{group} * lanes.quotient(kThreads) + row;
  const bool inside = output < params.axes.count;

  Fold fold;
  int64_t starts[2] = {}, to = 0;
  if (inside) {
    unravel(params.axes, output, [&](int axis, int64_t position) {
      starts[0] += position * params.inputs[0].strides[axis];
      starts[1] += position * params.inputs[1].strides[axis];
      to += position * params.out.strides[axis];
    });
    foldTerms(fold, params, starts, split * lanes.value() + lane, splits * lanes.value());
  }
  mergeNeighbours(fold, lane, lanes.value());

  if (!inside || lane != 0) return;
  if (parts) {
    parts[output * splits + split] = fold;
  } else {
    ending.store(to, fold.result(ending));
  }
}

template <class Fold>
void reduceBy(const Context& context, const ReduceParams& params) {
  const int64_t resident = context.facts.multiprocessors * kBlocksPerMultiprocessor;
  const int most = params.axes.count < resident * kThreads / kWarpSize ? kThreads : kWarpSize;
  const int64_t lanes =
      std::bit_floor<uint64_t>(std::clamp<int64_t>(params.length / kLeastTermsPerLane, 1, most));
  const int64_t groups = partsOf(params.axes.count, kThreads / lanes);
  const int64_t splits = std::max<int64_t>(
      std::min(resident / groups, params.length / (lanes * kLeastTermsPerSplit)), 1);
  reduceInSplits<Fold>(context, params, splits, [&](Fold* parts) {
    launch<reduceKernel<Fold>>(context, {groups * splits, kThreads}, params, Divisor(lanes),
                               Divisor(groups), static_cast<int>(splits), parts,
                               Ending<typename Fold::T>(params));
  });
}

}  // namespace

void reduceStrided(const Context& context, const ReduceParams& params) {
  if (params.op != ReduceOp::SquaredDistance) {
    return withFoldOf<double>(params.op, [&]<class Fold>() { reduceBy<Fold>(context, params); });
  }
  (isNarrow(params) ? reduceBy<fold::Squares<float>> : reduceBy<fold::Squares<double>>)(context,
                                                                                        params);
}

}  // namespace batchlin::cuda
