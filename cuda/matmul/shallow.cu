// Products of at most 16 terms, in ordinary arithmetic. Bound by writing the result.
//
// A thread keeps a few columns of b in registers, and runs down its block's rows of a, which lie in
// shared memory. Operands are of one type, without a gate.
#include <algorithm>
#include <type_traits>

#include "cuda/common/divisor.h"
#include "cuda/matmul/member.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kMostThreads = 256;
constexpr int kRowsPerThread = 16;  // They repay its loads of b.
constexpr int kMostStagedBytes = 32 * 1024;

template <class T>
using SumOf = std::conditional_t<sizeof(T) == 8, double, float>;

// Of a thread.
template <class T>
constexpr int kColumns = 16 / sizeof(SumOf<T>);

template <class T, int Count>
struct alignas(Count * sizeof(T)) Several {
  T x[Count];
};

struct ShallowJob {
  Members members;
  int rows, columns;  // Of a block.
  Divisor lanes;      // Threads along a row.
  int rowsAtOnce;
  Divisor across, down;  // Blocks of a member.
  bool bare;             // The sums go to a result of type T as they are.
  bool adjacent;  // A thread's columns are one aligned word. Otherwise they are `lanes` apart.
};

template <class T, int Depth>
__device__ __forceinline__ void stageRows(SumOf<T>* to, const T* a, const MatmulParams& p,
                                          int rows) {
  constexpr int kAtOnce = 4;
  const int k = static_cast<int>(p.k);
  // A thread takes four terms of a row, so that either orientation is read by whole sectors.
#pragma unroll 2
  for (int at = threadIdx.x; at < rows * (Depth / kAtOnce); at += blockDim.x) {
    const int first = at % (Depth / kAtOnce) * kAtOnce;
    const T* const from = a + at / (Depth / kAtOnce) * p.a.rowStride + first * p.a.columnStride;
    SumOf<T> terms[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      terms[i] = first + i < k ? static_cast<SumOf<T>>(from[i * p.a.columnStride]) : 0;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) to[at * kAtOnce + i] = terms[i];
  }
}

template <class T, int Depth>
__global__ void __launch_bounds__(kMostThreads)
    multiplyShallow(const __grid_constant__ MatmulParams p,
                    const __grid_constant__ ShallowJob job) {
  using Sum = SumOf<T>;
  constexpr int kOwn = kColumns<T>;
  extern __shared__ float4 staged[];
  const auto [line, across] = job.across.divide(blockIdx.x);
  const auto [index, down] = job.down.divide(line);
  const auto [firstRow, lane] = job.lanes.divide(threadIdx.x);
  const int64_t member = job.members.first + index;
  const int64_t top = int64_t{down} * job.rows, start = int64_t{across} * job.columns;
  const int rows = min(p.m - top, int64_t{job.rows});
  const int first = job.adjacent ? lane * kOwn : lane, step = job.adjacent ? 1 : job.lanes.value();
  const int left = static_cast<int>(min(p.n - start, int64_t{job.columns})) - first;
  const T* const b =
      static_cast<const T*>(p.b.data) + offsetOf(p, p.b, member) + (start + first) * p.b.rowStride;
  awaitEarlierKernels();

  Sum own[kOwn][Depth];
#pragma unroll
  for (int c = 0; c < kOwn; ++c) {
    const T* from = b + c * step * p.b.rowStride;
    const int terms = c * step < left ? static_cast<int>(p.k) : 0;
#pragma unroll
    for (int i = 0; i < Depth; ++i, from += p.b.columnStride) {
      own[c][i] = i < terms ? static_cast<Sum>(*from) : 0;
    }
  }
  stageRows<T, Depth>(
      reinterpret_cast<Sum*>(staged),
      static_cast<const T*>(p.a.data) + offsetOf(p, p.a, member) + top * p.a.rowStride, p, rows);
  __syncthreads();
  if (firstRow >= job.rowsAtOnce || left <= 0) return;

  // Calls store(row, sums) for each of the thread's rows.
  const auto forRows = [&, firstRow = firstRow](auto store) {
#pragma unroll 2
    for (int row = firstRow; row < rows; row += job.rowsAtOnce) {
      const auto* const words =
          reinterpret_cast<const Several<Sum, kOwn>*>(staged) + row * (Depth / kOwn);
      Sum sums[kOwn] = {};
#pragma unroll
      for (int w = 0; w < Depth / kOwn; ++w) {
        const Several<Sum, kOwn> a = words[w];
#pragma unroll
        for (int i = 0; i < kOwn * kOwn; ++i) {
          sums[i % kOwn] = fma(a.x[i / kOwn], own[i % kOwn][w * kOwn + i / kOwn], sums[i % kOwn]);
        }
      }
      store(row, sums);
    }
  };
  T* const out = static_cast<T*>(p.out) + (member * p.m + top) * p.n + start + first;
  if (job.adjacent) {
    forRows([&](int row, const Sum* sums) {
      Several<T, kOwn> word;
#pragma unroll
      for (int c = 0; c < kOwn; ++c) word.x[c] = static_cast<T>(sums[c]);
      using Bits = std::conditional_t<sizeof word == 16, uint4, uint2>;
      __stwb(reinterpret_cast<Bits*>(out + row * p.n), bitCast<Bits>(word));
    });
  } else if (job.bare) {
    forRows([&](int row, const Sum* sums) {
#pragma unroll
      for (int c = 0; c < kOwn; ++c) {
        if (c * step < left) out[row * p.n + c * step] = static_cast<T>(sums[c]);
      }
    });
  } else {
    const Epilogue epilogue(p, member);
    forRows([&](int row, const Sum* sums) {
#pragma unroll
      for (int c = 0; c < kOwn; ++c) {
        if (c * step < left) epilogue.store(top + row, start + first + c * step, sums[c]);
      }
    });
  }
}

// The size that cuts `total` most evenly into parts of at most `most`, a multiple of `unit`.
int evenPartOf(int64_t total, int most, int unit) {
  const int64_t parts = ceilDiv(total, most);
  return static_cast<int>(ceilDiv((total + parts - 1) / parts, unit) * unit);
}

template <class T, int Depth>
void multiplyUpTo(const Context& context, const MatmulParams& p, Members members) {
  constexpr int kOwn = kColumns<T>, kRowBytes = Depth * sizeof(SumOf<T>);
  ShallowJob job;
  job.members = members;
  job.bare = Epilogue::changesNothing(p) && sizeOf(p.dtype) == sizeof(T);
  job.adjacent =
      job.bare && p.n % kOwn == 0 && reinterpret_cast<uintptr_t>(p.out) % (kOwn * sizeof(T)) == 0;
  constexpr int kMostColumns = kMostThreads / 2 * kOwn;
  job.columns = evenPartOf(p.n, kMostColumns, p.n > kMostColumns ? kWarpSize * kOwn : kOwn);
  job.lanes = Divisor(job.columns / kOwn);
  const int mostAtOnce = kMostThreads / job.lanes.value();
  job.rows =
      evenPartOf(p.m, std::min(2 * kRowsPerThread * mostAtOnce, kMostStagedBytes / kRowBytes), 1);
  const int threads = std::min(ceilDiv(job.rows, kRowsPerThread), mostAtOnce) * job.lanes.value();
  const int warps = ceilDiv(threads, kWarpSize);
  job.rowsAtOnce = warps * kWarpSize / job.lanes.value();
  const int64_t across = ceilDiv(p.n, job.columns), down = ceilDiv(p.m, job.rows);
  requirePlan(across * down <= INT32_MAX, "the result is too large");
  job.across = Divisor(across), job.down = Divisor(down);
  launch<multiplyShallow<T, Depth>>(
      context, {members.count * across * down, warps * kWarpSize, size_t{kRowBytes} * job.rows}, p,
      job);
}

template <class T>
void multiplyAs(const Context& context, const MatmulParams& p, Members members) {
  if (p.k <= 4) return multiplyUpTo<T, 4>(context, p, members);
  if (p.k <= 8) return multiplyUpTo<T, 8>(context, p, members);
  multiplyUpTo<T, 16>(context, p, members);
}

}  // namespace

void multiplyShallowly(const Context& context, const MatmulParams& p, Members members) {
  requirePlan(p.k <= 16, "the shallow route takes k up to 16");
  if (p.a.dtype == Dtype::Float16) multiplyAs<__half>(context, p, members);
  if (p.a.dtype == Dtype::Float32) multiplyAs<float>(context, p, members);
  if (p.a.dtype == Dtype::Float64) multiplyAs<double>(context, p, members);
}

}  // namespace batchlin::cuda
