// The generic map: one operation on each element of strided operands, as MapParams defines it.
//
// A thread takes two chunks of the result, a block's width apart, and reads all their inputs before
// it writes. An operand whose chunks line up with those is moved 16 bytes at a time, and any other
// by elements. Bound by memory traffic. There is a kernel for each float type and number of inputs:
// the operation and each operand's layout are branches that a whole warp takes alike. The costly
// operations have a second set of kernels, so that their registers do not slow the others.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/strided/elements.cuh"
#include "cuda/strided/indexing.cuh"
#include "cuda/strided/routes.h"

namespace batchlin::cuda {
namespace {  // Each file that includes this registers kernels of its own.

constexpr int kThreads = 128;
constexpr int kChunks = 2;

__host__ __device__ constexpr bool isCostly(MapOp op) {
  return (op >= MapOp::Tanh && op <= MapOp::Expm1) || op == MapOp::Pow || op == MapOp::Weigh;
}

enum class Access { Constant, Chunks, Elements };

// The offset of element i is i * unit plus, for each axis but the last, i / (the elements in one
// step along it) * carries[axis], modulo 2^32. So no remainder is needed.
template <class T>
struct Operand {
  Strided strided;
  Access access;
  T constant;
  int divisions;  // 0 if the carries are all zero.
  uint32_t unit, carries[kMostAxes - 1];
};

template <class T>
struct Job {
  MapOp op;
  int count;
  int lead;  // The first chunk starts this many elements before the result.
  Divisor steps[kMostAxes - 1];
  Operand<T> inputs[kMostMapInputs], out;
};

// A thread's elements.
template <class Stored>
class Share {
 public:
  using T = Arithmetic<Stored>;
  static constexpr int kChunk = kPerChunk<Stored>, kCount = kChunks * kChunk;

  __device__ explicit Share(const Job<T>& job)
      : job_(job),
        first_(static_cast<int>(blockIdx.x * kChunks * kThreads + threadIdx.x) * kChunk - job.lead),
        whole_(first_ >= 0 && index(kCount - 1) < job.count) {}

  __device__ bool isEmpty() const { return first_ >= job_.count; }

  // Chunks of float16 stay packed until `unpack`, so that the next input need not wait for them.
  __device__ void load(const Operand<T>& from, T (&values)[kCount]) const {
    if (from.access == Access::Constant) {
#pragma unroll
      for (T& value : values) value = from.constant;
    } else if (byChunks(from)) {
      uint32_t at[kChunks];
      locate(from, at, [&](int chunk) { return index(chunk * kChunk); });
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        const uint4 bits =
            *reinterpret_cast<const uint4*>(static_cast<Stored*>(from.strided.data) + at[chunk]);
        memcpy(values + chunk * kChunk, &bits, sizeof bits);
      }
    } else {
      // Places outside repeat the last element, so that loads need no guard.
      uint32_t at[kCount];
      locate(from, at, [&](int i) { return min(uint32_t(index(i)), uint32_t(job_.count - 1)); });
      if (from.strided.data) {
        loadStored(
            from.strided, [&](int i) { return at[i]; }, values);
      } else {
#pragma unroll
        for (int i = 0; i < kCount; ++i)
          values[i] = at[i] == 0 ? from.constant : from.constant + at[i];
      }
    }
  }

  __device__ void unpack(const Operand<T>& from, T (&values)[kCount]) const {
    if constexpr (sizeof(Stored) == 2) {
      if (!byChunks(from)) return;
#pragma unroll
      for (int i = kCount - 2; i >= 0; i -= 2) {
        const float2 pair = __half22float2(bitCast<__half2>(values[i - i % kChunk / 2]));
        values[i] = pair.x;
        values[i + 1] = pair.y;
      }
    }
  }

  __device__ void store(const Operand<T>& to, const T (&values)[kCount]) const {
    if (byChunks(to)) {
#pragma unroll
      for (int i = 0; i < kCount; i += kChunk) {
        storeChunk(static_cast<Stored*>(to.strided.data) + index(i), values + i);
      }
      return;
    }
    withResult<T>(to.strided, [&]<class Out>(Out* data) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (uint32_t(index(i)) >= uint32_t(job_.count)) continue;
        uint32_t at[1];
        locate(to, at, [&](int) { return index(i); });
        data[at[0]] = convert<Out>(values[i]);
      }
    });
  }

 private:
  __device__ int index(int i) const { return first_ + i / kChunk * kThreads * kChunk + i % kChunk; }
  __device__ bool byChunks(const Operand<T>& operand) const {
    return whole_ && operand.access == Access::Chunks;
  }

  template <int Count, class Index>
  __device__ void locate(const Operand<T>& operand, uint32_t (&at)[Count], Index indexOf) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) at[i] = indexOf(i) * operand.unit;
#pragma unroll 1
    for (int axis = 0; axis < operand.divisions; ++axis) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        at[i] += job_.steps[axis].quotient(indexOf(i)) * operand.carries[axis];
      }
    }
  }

  const Job<T>& job_;
  const int first_;
  const bool whole_;  // All are inside the result.
};

template <class Stored, int Inputs, bool Costly>
__global__ void __launch_bounds__(kThreads)
    mapKernel(const __grid_constant__ Job<Arithmetic<Stored>> job) {
  awaitEarlierKernels();
  const Share<Stored> mine(job);
  if (mine.isEmpty()) return;

  constexpr int kCount = Share<Stored>::kCount;
  Arithmetic<Stored> values[kMostMapInputs][kCount] = {};
#pragma unroll
  for (int at = 0; at < Inputs; ++at) mine.load(job.inputs[at], values[at]);
#pragma unroll
  for (int at = 0; at < Inputs; ++at) mine.unpack(job.inputs[at], values[at]);
  withMapOp(job.op, [&]<class Tag>(Tag) {
    if constexpr (inputsOf(Tag::kOp) == Inputs && isCostly(Tag::kOp) == Costly &&
                  !isRandom(Tag::kOp)) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        values[0][i] = mapped<Tag::kOp>(values[0][i], values[1][i], values[2][i]);
        // See mapAtOnce in map.cu.
        if constexpr (isPredicate(Tag::kOp) && sizeof(Stored) == 4) {
          values[0][i] = bitCast<float>(int32_t{values[0][i] != 0});
        }
      }
    }
  });
  mine.store(job.out, values[0]);
}

// Whether each chunk of the result is a chunk of this operand too.
template <class Stored>
bool linesUp(const Axes& axes, const Strided& operand, int lead) {
  if (!operand.data || operand.type != kElementOf<Stored>) return false;
  if (placeInChunk(static_cast<Stored*>(operand.data)) != lead) return false;
  if (isDense(axes, operand)) return true;
  const int last = axes.rank - 1;
  const auto isWhole = [](int64_t elements) { return elements % kPerChunk<Stored> == 0; };
  return lead == 0 && operand.strides[last] == 1 && isWhole(axes.sizes[last]) &&
         std::all_of(operand.strides, operand.strides + last, isWhole);
}

template <class Stored, class T = Arithmetic<Stored>>
Operand<T> operandOf(const Axes& axes, const Strided& strided, int lead) {
  const Access access = !strided.data && isUniform(axes, strided) ? Access::Constant
                        : linesUp<Stored>(axes, strided, lead)    ? Access::Chunks
                                                                  : Access::Elements;
  Operand<T> operand{strided, access, static_cast<T>(strided.constant), 0, 1, {}};
  if (isDense(axes, strided)) return operand;
  operand.unit = static_cast<uint32_t>(strided.strides[axes.rank - 1]);
  for (int axis = 0; axis < axes.rank - 1; ++axis) {
    const int64_t carry = strided.strides[axis] - axes.sizes[axis + 1] * strided.strides[axis + 1];
    operand.carries[axis] = static_cast<uint32_t>(carry);
    if (carry != 0) operand.divisions = axis + 1;
  }
  return operand;
}

template <class Stored, bool Costly>
void launchMap(const Context& context, const MapParams& params) {
  const Axes& axes = params.axes;
  const bool dense = isDense(axes, params.out) && params.out.type == kElementOf<Stored>;
  Job<Arithmetic<Stored>> job{};
  job.op = params.op;
  job.count = static_cast<int>(axes.count);
  job.lead = dense ? placeInChunk(static_cast<Stored*>(params.out.data)) : 0;
  int64_t step = axes.count;
  for (int axis = 0; axis < axes.rank - 1; ++axis) {
    job.steps[axis] = Divisor(step /= axes.sizes[axis]);
  }
  const int inputs = inputsOf(params.op);
  for (int at = 0; at < inputs; ++at) {
    job.inputs[at] = operandOf<Stored>(axes, params.inputs[at], job.lead);
  }
  job.out = operandOf<Stored>(axes, params.out, job.lead);
  if (!dense) job.out.access = Access::Elements;

  const LaunchShape shape{partsOf(job.lead + job.count, kThreads * Share<Stored>::kCount),
                          kThreads};
  if (inputs == 1) launch<mapKernel<Stored, 1, Costly>>(context, shape, job);
  if (inputs == 2) launch<mapKernel<Stored, 2, Costly>>(context, shape, job);
  if (inputs == 3) launch<mapKernel<Stored, 3, Costly>>(context, shape, job);
}

}  // namespace
}  // namespace batchlin::cuda
