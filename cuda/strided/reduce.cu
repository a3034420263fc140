// The generic reduction along one axis, as ReduceParams defines it.
//
// From 1 to 256 threads share an output, and merge their states in a tree. Where that leaves the
// card idle, several blocks share it too, and a second launch merges their states. No atomics: the
// order depends on the shape and the card alone.
#include <algorithm>
#include <bit>

#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/runtime/memory_pool.h"
#include "cuda/strided/elements.cuh"
#include "cuda/strided/strided.h"
#include "native/core/folds.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kInFlight = 4;             // Terms that a thread loads at a time.
constexpr int kLeastTermsPerLane = 8;    // Fewer do not pay for a level of the tree,
constexpr int kLeastTermsPerSplit = 32;  // or, for each lane, for the second launch.
constexpr int kBlocksPerMultiprocessor = 8;

// A block's threads are [rows][lanes][columns], each a power of two. Lanes share an output; columns
// have neighbouring outputs, and make a warp's loads contiguous where the axis is not.
struct Pass {
  int64_t length;
  int lanes, columns;
  int splits = 1;                   // Blocks that share an output. They take turns along the axis.
  const FoldState* from = nullptr;  // [outputs][length], in place of the inputs.
  FoldState* to = nullptr;          // [outputs][splits], in place of the result.
};

template <class Fold>
__device__ FoldState foldTerms(const ReduceParams& params, int64_t output, int64_t first,
                               int64_t stride) {
  const bool paired = inputsOf(params.op) == 2;
  const int64_t starts[2] = {offsetOf(params.axes, params.inputs[0], output),
                             paired ? offsetOf(params.axes, params.inputs[1], output) : 0};
  FoldState state = Fold::none();
  for (int64_t k = first; k < params.length; k += kInFlight * stride) {
    // Places past the end repeat term k, so that loads need no guard.
    const auto load = [&](int input, double(&values)[kInFlight]) {
      const auto offset = [&](int i) {
        const int64_t term = k + i * stride < params.length ? k + i * stride : k;
        return starts[input] + term * params.steps[input];
      };
      loadElements(params.inputs[input], offset, values);
    };
    double a[kInFlight];
    load(0, a);
    if (paired) {
      double b[kInFlight];
      load(1, b);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) a[i] = (a[i] - b[i]) * (a[i] - b[i]);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int64_t term = k + i * stride;
      if (term < params.length) state = Fold::merge(state, Fold::one(a[i], term));
    }
  }
  return state;
}

// Lane 0 gets the state of all lanes. Every thread of the block must call this.
template <class Fold>
__device__ FoldState mergeLanes(const Pass& pass, int lane, FoldState state) {
  __shared__ FoldState states[kThreads];
  // A level's writers are not those of any other, so one barrier a level is enough.
  for (int half = pass.lanes / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) states[threadIdx.x] = state;
    __syncthreads();
    if (lane < half) state = Fold::merge(state, states[threadIdx.x + half * pass.columns]);
  }
  return state;
}

template <class Fold>
__global__ void __launch_bounds__(kThreads)
    reduceKernel(const __grid_constant__ ReduceParams params, const Pass pass) {
  awaitEarlierKernels();
  const int column = threadIdx.x % pass.columns, lane = threadIdx.x / pass.columns % pass.lanes;
  const int row = threadIdx.x / (pass.columns * pass.lanes), split = blockIdx.x % pass.splits;
  const int64_t output =
      int64_t{blockIdx.x / pass.splits} * (kThreads / pass.lanes) + row * pass.columns + column;
  const bool inside = output < params.axes.count;

  FoldState state = Fold::none();
  if (inside && pass.from) {
    for (int64_t k = lane; k < pass.length; k += pass.lanes) {
      state = Fold::merge(state, pass.from[output * pass.length + k]);
    }
  } else if (inside) {
    state = foldTerms<Fold>(params, output, split * pass.lanes + lane, pass.splits * pass.lanes);
  }
  state = mergeLanes<Fold>(pass, lane, state);

  if (!inside || lane != 0) return;
  if (pass.to) {
    pass.to[output * pass.splits + split] = state;
  } else {
    storeElement(params.out, offsetOf(params.axes, params.out, output), resultOf(params, state));
  }
}

// `neighbours` outputs in a row have their terms side by side in memory.
Pass passOver(int64_t length, int64_t neighbours) {
  const int columns = static_cast<int>(std::bit_ceil(std::min<uint64_t>(neighbours, 32)));
  const uint64_t lanes = std::clamp<int64_t>(length / kLeastTermsPerLane, 1, kThreads / columns);
  return {length, static_cast<int>(std::bit_floor(lanes)), columns};
}

template <class Fold>
void reduceBy(const Context& context, const ReduceParams& params) {
  const Axes& axes = params.axes;
  const auto blocksOf = [&](const Pass& pass) {
    return ceilDiv(axes.count, kThreads / pass.lanes) * pass.splits;
  };
  const auto run = [&](const Pass& pass) {
    launch<reduceKernel<Fold>>(context, {blocksOf(pass), kThreads}, params, pass);
  };

  Pass terms = passOver(params.length, params.steps[0] == 1 ? 1 : axes.sizes[axes.rank - 1]);
  const int64_t splits =
      std::min(context.facts.multiprocessors * kBlocksPerMultiprocessor / blocksOf(terms),
               params.length / (terms.lanes * kLeastTermsPerSplit));
  if (splits < 2) return run(terms);

  const Workspace partial(context.pool, axes.count * splits * sizeof(FoldState));
  Pass states = passOver(splits, 1);
  terms.splits = static_cast<int>(splits);
  states.from = terms.to = reinterpret_cast<FoldState*>(partial.data());
  run(terms);
  run(states);
}

}  // namespace

void reduce(const Context& context, const ReduceParams& params) {
  withFold(params, [&]<class Fold>() { reduceBy<Fold>(context, params); });
}

}  // namespace batchlin::cuda
