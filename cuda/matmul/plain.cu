// Products in ordinary float32 or float64 arithmetic, by tiles of 64 x 64.
//
// It serves small and float64 products, and the tiles that tensor cores could not make accurately.
// Each 32 terms are summed apart and then join a float64 sum, so the error does not grow with k.
#include "cuda/matmul/member.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kSide = 64;
constexpr int kDepth = 32;
constexpr int kThreads = 256;
constexpr int kOwn = 4;  // A thread makes kOwn x kOwn outputs.
constexpr int kLoads = kSide * kDepth / kThreads;

// One operand's kSide x kDepth elements on their way to shared memory. Adjacent threads load along
// whichever axis is adjacent in memory.
template <class T>
class PanelLoader {
 public:
  using Panel = T[kDepth][kSide + 4];

  __device__ PanelLoader(const GatedView& view, int64_t top, int64_t rows)
      : view_(view), top_(top), rows_(rows), alongK_(view.values.columnStride == 1) {}

  __device__ void fetch(int64_t first, int64_t end) {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const bool inside = top_ + row(i) < rows_ && first + k(i) < end;
      values_[i] = inside ? view_.at<T>(top_ + row(i), first + k(i)) : 0;
    }
  }

  __device__ void store(Panel& panel) const {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) panel[k(i)][row(i)] = values_[i];
  }

 private:
  __device__ int row(int i) const {
    return alongK_ ? threadIdx.x / 8 + i % 2 * (kThreads / 8) : threadIdx.x % kSide;
  }
  __device__ int k(int i) const {
    return alongK_ ? threadIdx.x % 8 + i / 2 * 8 : threadIdx.x / kSide + i * (kThreads / kSide);
  }

  GatedView view_;
  int64_t top_, rows_;
  bool alongK_;
  T values_[kLoads];
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    multiplyTiles(const __grid_constant__ MatmulParams p, Members members, const int* wanted) {
  __shared__ __align__(32) typename PanelLoader<T>::Panel left, right;
  const int64_t across = ceilDiv(p.n, kSide), down = ceilDiv(p.m, kSide);
  const int64_t index = blockIdx.x / (across * down);
  const int64_t top = blockIdx.x / across % down * kSide, start = blockIdx.x % across * kSide;
  awaitEarlierKernels();
  if (wanted &&
      !wanted[(index * ceilDiv(p.m, kTile) + top / kTile) * ceilDiv(p.n, kTile) + start / kTile]) {
    return;
  }

  const int64_t member = members.first + index;
  PanelLoader<T> a(operandOf(p, Side::Left, member), top, p.m);
  PanelLoader<T> b(operandOf(p, Side::Right, member), start, p.n);
  const int row = threadIdx.x / (kSide / kOwn) * kOwn, column = threadIdx.x % (kSide / kOwn) * kOwn;
  double sums[kOwn][kOwn] = {};
  // Each turn fetches one panel while it multiplies the one before.
  for (int64_t first = 0; first < p.k + kDepth; first += kDepth) {
    a.fetch(first, p.k);
    b.fetch(first, p.k);
    if (first > 0) {
      T parts[kOwn][kOwn] = {};
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
#pragma unroll
        for (int i = 0; i < kOwn * kOwn; ++i) {
          T& part = parts[i / kOwn][i % kOwn];
          part = fma(left[k][row + i / kOwn], right[k][column + i % kOwn], part);
        }
      }
#pragma unroll
      for (int i = 0; i < kOwn * kOwn; ++i) sums[i / kOwn][i % kOwn] += parts[i / kOwn][i % kOwn];
    }
    __syncthreads();
    a.store(left);
    b.store(right);
    __syncthreads();
  }

  const Epilogue epilogue(p, member);
#pragma unroll
  for (int i = 0; i < kOwn * kOwn; ++i) {
    epilogue.store(top + row + i / kOwn, start + column + i % kOwn,
                   static_cast<T>(sums[i / kOwn][i % kOwn]));
  }
}

}  // namespace

void multiplyPlainly(const Context& context, const MatmulParams& p, Members members,
                     const int* wanted) {
  const LaunchShape shape{members.count * ceilDiv(p.m, kSide) * ceilDiv(p.n, kSide), kThreads};
  withSumType(p, [&]<class T>() { launch<multiplyTiles<T>>(context, shape, p, members, wanted); });
}

}  // namespace batchlin::cuda
