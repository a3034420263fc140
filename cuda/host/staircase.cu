#include "cuda/host/staircase.h"

#include "cuda/common/divisor.h"
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 512;
// Loads that a thread has under way, to cover the link's latency.
constexpr int kBurst = 16;
// This many fill the link, and leave most of the card to the work.
constexpr int kMostBlocks = 32;

// In words of four bytes, which any array's alignment allows.
struct Staircase {
  uint32_t* to;
  const uint32_t* from;
  int words;
  Divisor rowWords, rows;
  int firstRow, elementWords;
  bool upper;

  // As Piece::moved.
  __device__ bool moves(int word) const {
    constexpr int kStepWords = kStairBytes / sizeof(uint32_t);
    const auto [line, column] = rowWords.divide(word);
    const int diagonal = rows.divide(firstRow + line).rest * elementWords;
    return upper ? (column | (kStepWords - 1)) >= diagonal : (column & -kStepWords) <= diagonal;
  }
};

__global__ __launch_bounds__(kThreads) void moveStaircase(const Staircase job) {
  awaitEarlierKernels();
  const int stride = gridDim.x * kThreads * kBurst;
  for (int first = blockIdx.x * kThreads * kBurst + threadIdx.x; first < job.words;
       first += stride) {
    uint32_t values[kBurst];
    bool moves[kBurst];
#pragma unroll
    for (int at = 0; at < kBurst; ++at) {
      const int word = first + at * kThreads;
      moves[at] = word < job.words && job.moves(word);
      values[at] = moves[at] ? job.from[word] : 0;
    }
#pragma unroll
    for (int at = 0; at < kBurst; ++at) {
      if (moves[at]) job.to[first + at * kThreads] = values[at];
    }
  }
}

}  // namespace

void queueStaircase(const Context& context, const Piece& piece, std::byte* to,
                    const std::byte* from) {
  const int rowWords = static_cast<int>(piece.rowBytes / sizeof(uint32_t));
  const Staircase job{reinterpret_cast<uint32_t*>(to),
                      reinterpret_cast<const uint32_t*>(from),
                      static_cast<int>(piece.bytes / sizeof(uint32_t)),
                      Divisor(rowWords),
                      Divisor(piece.order),
                      static_cast<int>(piece.firstRow),
                      static_cast<int>(rowWords / piece.order),
                      piece.region == Region::Upper};
  const int blocks = std::clamp(context.facts.multiprocessors / 4, 2, kMostBlocks);
  launch<moveStaircase>(context, {blocks, kThreads}, job);
}

}  // namespace batchlin::cuda
