// concat and stack, as JoinParams defines them.
//
// Threads follow the order of the result, so that narrow pieces still fill whole sectors of it. A
// thread moves a few words, a block's width apart, each as wide as all widths and addresses allow.
// Bound by memory traffic.
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/strided/indexing.cuh"
#include "cuda/strided/strided.h"
#include "cuda/strided/words.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;

// Sizes count words. Word (row, column) of the joined rows is a piece's [row * width + column].
struct alignas(16) Piece {
  uintptr_t origin;
  uint32_t width;
};

template <class Word>
struct Job {
  Piece pieces[kMostPieces];
  int starts[kMostPieces];  // Past the last piece, beyond every column.
  Divisor width;
  int count;
  Word* out;
  int64_t gap;  // From the end of one joined row to the start of the next.
};

template <class Word>
__global__ void __launch_bounds__(kThreads) joinKernel(const __grid_constant__ Job<Word> job) {
  // Lanes that read different parameters would take turns.
  __shared__ Piece pieces[kMostPieces];
#pragma unroll
  for (int at = 0; at < kMostPieces; ++at) {
    if (threadIdx.x == 0) pieces[at] = job.pieces[at];
  }
  __syncthreads();
  awaitEarlierKernels();

  constexpr int kCount = kWordsPerThread<Word>;
  const int first = blockIdx.x * kThreads * kCount + threadIdx.x;
  Word words[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    // Places outside repeat the last word, so that loads need no guard.
    const auto [row, column] = job.width.divide(min(first + i * kThreads, job.count - 1));
    int own = 0;
#pragma unroll
    for (int at = 1; at < kMostPieces; ++at) own = column >= job.starts[at] ? at : own;
    const Piece piece = pieces[own];
    const uintptr_t offset = row * piece.width + column;
    words[i] = *reinterpret_cast<const Word*>(piece.origin + offset * sizeof(Word));
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const int at = first + i * kThreads;
    if (at < job.count) job.out[at + job.width.quotient(at) * job.gap] = words[i];
  }
}

// Columns [left, right) of `rows` rows from `top`. With several rows, those are all the columns.
template <class Word>
void joinPatch(const Context& context, const JoinParams& p, int64_t top, int64_t rows, int64_t left,
               int64_t right) {
  constexpr int64_t kBytes = sizeof(Word);
  Job<Word> job{};
  std::ranges::fill(job.starts, INT32_MAX);
  int64_t start = -left;
  for (int at = 0; at < p.count; start += p.widths[at++] / kBytes) {
    const int64_t shift = top * p.widths[at] - start * kBytes;
    job.pieces[at] = {reinterpret_cast<uintptr_t>(p.pieces[at]) + shift,
                      static_cast<uint32_t>(p.widths[at] / kBytes)};
    job.starts[at] = static_cast<int>(std::clamp<int64_t>(start, 0, INT32_MAX));
  }
  job.width = Divisor(right - left);
  job.count = static_cast<int>(rows * (right - left));
  job.out = static_cast<Word*>(p.out) + (top * p.pitch + p.left) / kBytes + left;
  job.gap = p.pitch / kBytes - (right - left);
  launch<joinKernel<Word>>(context,
                           {partsOf(job.count, kThreads * kWordsPerThread<Word>), kThreads}, job);
}

}  // namespace

void join(const Context& context, const JoinParams& params) {
  uintptr_t joined = reinterpret_cast<uintptr_t>(params.out) | params.left | params.pitch;
  for (int at = 0; at < params.count; ++at) {
    joined |= reinterpret_cast<uintptr_t>(params.pieces[at]) | params.widths[at];
  }
  withWord(widestWord(joined), [&]<class Word>() {
    const int64_t width = params.width() / sizeof(Word);
    const int64_t height = std::max<int64_t>(kMostWords / width, 1);
    for (int64_t top = 0; top < params.rows; top += height) {
      for (int64_t left = 0; left < width; left += kMostWords) {
        joinPatch<Word>(context, params, top, std::min(height, params.rows - top), left,
                        std::min(left + kMostWords, width));
      }
    }
  });
}

}  // namespace batchlin::cuda
