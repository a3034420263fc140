// take and takeAlong, as GatherParams defines them, bit for bit.
//
// A thread fills a few words of the result, a block's width apart: it reads all their indices, then
// all the words. Where an index brings a run of elements, a word is up to 16 bytes of it, and
// otherwise one element. Bound by memory traffic.
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/strided/indexing.cuh"
#include "cuda/strided/strided.h"
#include "cuda/strided/words.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;

// Sizes, strides and the step count words.
template <class Word>
struct Job {
  const Word* x;
  const int32_t* indices;
  Word* out;
  int32_t* fault;
  int64_t length, step;
  int count, rank;
  Divisor sizes[kMostAxes];
  int64_t xStrides[kMostAxes];
  uint32_t indexStrides[kMostAxes];  // There are no more indices than words.
};

template <class Word>
__global__ void __launch_bounds__(kThreads) gatherKernel(const __grid_constant__ Job<Word> job) {
  constexpr int kCount = kWordsPerThread<Word>;
  const int first = blockIdx.x * kThreads * kCount + threadIdx.x;
  // Places outside repeat the last word, so that loads need no guard.
  uint32_t rest[kCount], indexAt[kCount] = {};
  int64_t xAt[kCount] = {};
#pragma unroll
  for (int i = 0; i < kCount; ++i) rest[i] = min(first + i * kThreads, job.count - 1);
#pragma unroll 1
  for (int axis = job.rank - 1; axis >= 0; --axis) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const auto [above, position] = job.sizes[axis].divide(rest[i]);
      rest[i] = above;
      xAt[i] += static_cast<uint32_t>(position) * job.xStrides[axis];
      indexAt[i] += position * job.indexStrides[axis];
    }
  }

  awaitEarlierKernels();
  int32_t indices[kCount];
  Word words[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) indices[i] = job.indices[indexAt[i]];
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    xAt[i] += positionOf(indices[i], job.length, job.fault) * job.step;
#pragma unroll
  for (int i = 0; i < kCount; ++i) words[i] = job.x[xAt[i]];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (first + i * kThreads < job.count) job.out[first + i * kThreads] = words[i];
  }
}

size_t wordBytesOf(const GatherParams& params) {
  const size_t element = sizeOf(params.x.type);
  if (!params.takesRuns()) return element;
  const int last = params.axes.rank - 1;
  int64_t lengths = params.axes.sizes[last] | params.step;
  for (int axis = 0; axis < last; ++axis) lengths |= params.x.strides[axis];
  return widestWord(lengths * element | reinterpret_cast<uintptr_t>(params.x.data) |
                    reinterpret_cast<uintptr_t>(params.out));
}

template <class Word>
void launchGather(const Context& context, const GatherParams& params) {
  const int64_t perWord = sizeof(Word) / sizeOf(params.x.type);
  const Axes& axes = params.axes;
  Job<Word> job{};
  job.x = static_cast<const Word*>(params.x.data);
  job.indices = static_cast<const int32_t*>(params.indices.data);
  job.out = static_cast<Word*>(params.out);
  job.fault = params.fault;
  job.length = params.length;
  job.step = params.step / perWord;
  job.count = static_cast<int>(axes.count / perWord);
  job.rank = axes.rank;
  for (int axis = 0; axis < axes.rank; ++axis) {
    const bool last = axis == axes.rank - 1;
    job.sizes[axis] = Divisor(axes.sizes[axis] / (last ? perWord : 1));
    job.xStrides[axis] = params.x.strides[axis] / (last ? 1 : perWord);
    job.indexStrides[axis] = static_cast<uint32_t>(params.indices.strides[axis]);
  }
  launch<gatherKernel<Word>>(context,
                             {partsOf(job.count, kThreads * kWordsPerThread<Word>), kThreads}, job);
}

// Positions [first, first + size) along the first axis that has several.
GatherParams sliceOf(GatherParams params, int axis, int64_t first, int64_t size) {
  const int64_t inner = params.axes.count / params.axes.sizes[axis];
  params.axes.count = inner * size;
  params.axes.sizes[axis] = size;
  advance(params.x, axis, first);
  advance(params.indices, axis, first);
  params.out = static_cast<std::byte*>(params.out) + first * inner * sizeOf(params.x.type);
  return params;
}

}  // namespace

void gather(const Context& context, const GatherParams& params) {
  if (params.axes.count <= kMostWords) {
    return withWord(wordBytesOf(params),
                    [&]<class Word>() { launchGather<Word>(context, params); });
  }
  inHalves(params.axes, [&](int axis, int64_t first, int64_t size) {
    gather(context, sliceOf(params, axis, first, size));
  });
}

}  // namespace batchlin::cuda
