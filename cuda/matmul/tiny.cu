// Large batches of tiny products: a thread block takes a run of members through shared memory.
//
// Each operand is read once, in the order in which it lies, and a thread makes one element at a
// time. Bound by memory traffic.
#include <algorithm>

#include "cuda/matmul/member.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kLargestExtent = 32;
constexpr int kStagedBytes = 20 * 1024;

// Division by a small number, for dividends below 2^16.
struct ShortDivisor {
  explicit ShortDivisor(int64_t by)
      : value(static_cast<int>(by)), magic((uint64_t{1} << 31) / std::max<int64_t>(by, 1) + 1) {}

  __device__ int quotient(int x) const { return __umulhi(2 * x, magic); }

  int value;
  unsigned magic;
};

// How one operand's matrices are staged: in their own order, whether by rows or by columns.
struct Staging {
  Staging(const MatmulParams& p, const Matrices& operand, int64_t rows)
      : byRows(operand.columnStride <= operand.rowStride || rows == 1),
        size(rows * p.k),
        line(byRows ? p.k : rows),
        pitch(line.value | (byRows ? 1 : 0)),
        matrixPitch(static_cast<int>(byRows ? rows : p.k) * pitch) {}

  __device__ int rowStep() const { return byRows ? pitch : 1; }
  __device__ int kStep() const { return byRows ? 1 : pitch; }

  bool byRows;
  ShortDivisor size, line;
  int pitch, matrixPitch;  // Rows are an odd way apart, against bank conflicts.
};

struct TinyJob {
  Members members;
  int run;  // Members to a block.
  Staging a, b;
  ShortDivisor outputs, n;
};

struct Offsets {
  int64_t a, gate, b, residual;
};

// Calls load(member, row, k) for each element, several at a time.
template <class T, class Load>
__device__ __forceinline__ void stage(T* to, const Staging& s, int count, Load load) {
  constexpr int kInFlight = 5;
  const int total = count * s.size.value;
  for (int first = threadIdx.x; first < total; first += kInFlight * kThreads) {
    T values[kInFlight];
    int places[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int index = min(first + i * kThreads, total - 1);
      const int member = s.size.quotient(index);
      const int within = index - member * s.size.value;
      const int major = s.line.quotient(within);
      const int minor = within - major * s.line.value;
      places[i] = member * s.matrixPitch + major * s.pitch + minor;
      values[i] = load(member, s.byRows ? major : minor, s.byRows ? minor : major);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kThreads < total) to[places[i]] = values[i];
    }
  }
}

// `Uniform` operands all have the type T and no gate, which leaves no branch between their loads.
// `Bare` sums have nothing to be scaled by or added to.
template <class T, bool Uniform, bool Bare>
__global__ void __launch_bounds__(kThreads)
    multiplyRuns(const __grid_constant__ MatmulParams p, const __grid_constant__ TinyJob job) {
  extern __shared__ Offsets offsets[];
  T* const a = reinterpret_cast<T*>(offsets + job.run);
  T* const b = a + job.run * job.a.matrixPitch;
  const int64_t skipped = int64_t{blockIdx.x} * job.run;
  const int64_t first = job.members.first + skipped;
  const int count = min(int64_t{job.run}, job.members.count - skipped);
  for (int i = threadIdx.x; i < count; i += kThreads) {
    offsets[i] = {offsetOf(p, p.a, first + i), offsetOf(p, p.gate, first + i),
                  offsetOf(p, p.b, first + i), offsetOf(p, p.residual, first + i)};
  }
  __syncthreads();
  awaitEarlierKernels();

  // Within a matrix this small, offsets fit an int.
  const auto load = [](const Matrices& from, int64_t offset, int row, int column) {
    const int64_t index = offset + (row * static_cast<int>(from.rowStride) +
                                    column * static_cast<int>(from.columnStride));
    return Uniform ? static_cast<const T*>(from.data)[index]
                   : loadAs<T>(from.data, from.dtype, index);
  };
  stage(a, job.a, count, [&](int member, int row, int k) {
    const T x = load(p.a, offsets[member].a, row, k);
    if (Uniform || !p.gate.data) return x;
    return activate(load(p.gate, offsets[member].gate, row, k), p.activation) * x;
  });
  stage(b, job.b, count,
        [&](int member, int row, int k) { return load(p.b, offsets[member].b, row, k); });
  __syncthreads();

  const int depth = static_cast<int>(p.k);
  for (int index = threadIdx.x; index < count * job.outputs.value; index += kThreads) {
    const int member = job.outputs.quotient(index);
    const int within = index - member * job.outputs.value;
    const int row = job.n.quotient(within);
    const int column = within - row * job.n.value;
    const T* left = a + member * job.a.matrixPitch + row * job.a.rowStep();
    const T* right = b + member * job.b.matrixPitch + column * job.b.rowStep();
    T sum = 0;
#pragma unroll 2
    for (int k = 0; k < depth; ++k, left += job.a.kStep(), right += job.b.kStep()) {
      sum = fma(*left, *right, sum);
    }
    if constexpr (!Bare) {
      const T rest = p.residual.data ? load(p.residual, offsets[member].residual, row, column) : 0;
      sum = Epilogue::combine(p, sum, rest);
    }
    storeAs(p.out, p.dtype, first * job.outputs.value + index, sum);
  }
}

}  // namespace

void multiplyTiny(const Context& context, const MatmulParams& p, Members members) {
  requirePlan(std::max({p.m, p.n, p.k}) <= kLargestExtent, "the tiny route takes extents up to 32");
  withSumType(p, [&]<class T>() {
    TinyJob job{members,          1, {p, p.a, p.m}, {p, p.b, p.n}, ShortDivisor(p.m * p.n),
                ShortDivisor(p.n)};
    const size_t each = sizeof(Offsets) + (job.a.matrixPitch + job.b.matrixPitch) * sizeof(T);
    job.run = std::max<int>(kStagedBytes / std::max<size_t>(each, p.m * p.n * sizeof(T)), 1);
    const auto isT = [](const Matrices& one) {
      return !one.data || sizeOf(one.dtype) == sizeof(T);
    };
    withFlag(!p.gate.data && isT(p.a) && isT(p.b) && isT(p.residual), [&]<bool Uniform>() {
      withFlag(Uniform && Epilogue::changesNothing(p), [&]<bool Bare>() {
        launch<multiplyRuns<T, Uniform, Uniform && Bare>>(
            context, {ceilDiv(members.count, job.run), kThreads, job.run * each}, p, job);
      });
    });
  });
}

}  // namespace batchlin::cuda
