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

decltype(&cuTensorMapEncodeTiled) findEncoder() {
  void* function = nullptr;
  constexpr const char* kName = "cuTensorMapEncodeTiled";
#if CUDART_VERSION >= 13000
  const cudaError_t status =
      cudaGetDriverEntryPointByVersion(kName, &function, 12000, cudaEnableDefault);
#else
  const cudaError_t status = cudaGetDriverEntryPoint(kName, &function, cudaEnableDefault);
#endif
  check(status, "finding the driver's tensor maps");
  requirePlan(function != nullptr, "the driver has no tensor maps");
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

}  // namespace

CUtensorMap mapOf(const HalfLines& lines, unsigned boxLines) {
  static const auto encode = findEncoder();
  const auto count = [](int64_t x) { return static_cast<cuuint64_t>(x); };
  const cuuint64_t sizes[] = {count(lines.length), count(lines.count), count(lines.members)};
  // The stride of an axis of one must be valid too.
  const int64_t pitch = lines.count > 1 ? lines.pitch : ceilDiv(lines.length, kBox) * kBox;
  const cuuint64_t strides[] = {
      count(2 * pitch), count(2 * (lines.members > 1 ? lines.memberPitch : lines.count * pitch))};
  const cuuint32_t box[] = {kBox, boxLines, 1}, steps[] = {1, 1, 1};
  CUtensorMap map;
  const CUresult status =
      encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 3, const_cast<__half*>(lines.first), sizes,
             strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  requirePlan(status == CUDA_SUCCESS, "the copy engine cannot address an operand");
  return map;
}

BulkOperand describeForBulk(const Context& context, const MatmulParams& p, Members members,
                            const LinedOperand& operand, Workspace& copy) {
  const int64_t rows = operand.rows;
  const bool alongRows = operand.alongRows, shared = isShared(operand);
  const int64_t memberPitch = shared ? 0 : operand.batchStrides[0];
  HalfLines lines{static_cast<const __half*>(operand.data) + members.first * memberPitch,
                  alongRows ? p.k : rows,
                  alongRows ? rows : p.k,
                  shared ? 1 : members.count,
                  operand.pitch,
                  memberPitch};
  const bool ready = (shared || (p.batchRank == 1 && memberPitch > 0)) &&
                     (lines.pitch | memberPitch) % kHalvesInWord == 0 &&
                     reinterpret_cast<uintptr_t>(lines.first) % 16 == 0;
  if (!ready) {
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
  return {mapOf(lines, kBox), shared};
}

}  // namespace batchlin::cuda
