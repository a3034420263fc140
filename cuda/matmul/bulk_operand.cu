#include <algorithm>

#include "cuda/matmul/bulk_operand.h"
#include "cuda/matmul/member.cuh"
#include "cuda/matmul/portions.h"
#include "cuda/product/half_slab.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kInFlight = 4;
constexpr int kLongLine = 512;

struct Realignment {
  Matrices operand;
  int64_t firstMember, length, pitch;
  Divisor words, lines;
  unsigned total;  // Of words.
};

// What pads a line is never read.
__global__ void __launch_bounds__(kThreads)
    alignLines(const __grid_constant__ MatmulParams p, const __grid_constant__ Realignment job,
               uint4* to) {
  const unsigned first = blockIdx.x * (kThreads * kInFlight) + threadIdx.x;
  awaitEarlierKernels();
  uint4 low[kInFlight], high[kInFlight];
  int shifts[kInFlight];
#pragma unroll
  for (int i = 0; i < kInFlight; ++i) {
    const auto [ofAll, word] = job.words.divide(min(first + i * kThreads, job.total - 1));
    const auto [index, line] = job.lines.divide(ofAll);
    const __half* const from = static_cast<const __half*>(job.operand.data) +
                               offsetOf(p, job.operand, job.firstMember + index) +
                               line * job.pitch + word * kHalvesInWord;
    const int64_t left = job.length - word * kHalvesInWord;
    shifts[i] = misalignmentOf(from);
    const auto* const words = reinterpret_cast<const uint4*>(from - shifts[i]);
    low[i] = left > 0 ? words[0] : uint4{};
    high[i] = shifts[i] > 0 && shifts[i] + left > kHalvesInWord ? words[1] : uint4{};
  }
#pragma unroll
  for (int i = 0; i < kInFlight; ++i) {
    if (first + i * kThreads < job.total) {
      to[first + i * kThreads] = shiftedWord(low[i], high[i], shifts[i]);
    }
  }
}

}  // namespace

BulkOperand describeForBulk(const Context& context, const MatmulParams& p, Members members,
                            const LinedOperand& operand, Workspace& copy) {
  HalfLines lines = linesOf<__half>(p, members, operand);
  if (!suitsEngine(p, operand, lines)) {
    // Lines start on whole sectors, and long ones where a box's lines are those of the cache.
    const int unit = lines.length >= kLongLine ? kBox : 2 * kHalvesInWord;
    const int64_t words = ceilDiv(lines.length, unit) * unit / kHalvesInWord;
    const int64_t total = lines.members * lines.count * words;
    requirePlan(total <= INT32_MAX - kThreads * kInFlight, "an operand is too large to be aligned");
    copy = Workspace(context.pool, total * sizeof(uint4));
    const Realignment job{operand,
                          members.first,
                          lines.length,
                          lines.pitch,
                          Divisor(words),
                          Divisor(lines.count),
                          static_cast<unsigned>(total)};
    launch<alignLines>(context, {ceilDiv(total, kThreads * kInFlight), kThreads}, p, job,
                       reinterpret_cast<uint4*>(copy.data()));
    lines.first = reinterpret_cast<const __half*>(copy.data());
    lines.pitch = words * kHalvesInWord;
    lines.memberPitch = lines.count * lines.pitch;
  }
  return {mapOf(lines, kBox), isShared(operand)};
}

}  // namespace batchlin::cuda
