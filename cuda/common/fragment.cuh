// A 16 x 16 block spread over a warp's registers, its split-FP16 form, and their product.
//
// Tensor cores give lane 4g + t the positions {g, g + 8} x {2t, 2t + 1, 2t + 8, 2t + 9}. Position
// 8h + 2t + e stands here for index 4t + 2h + e, on both axes. Products are blind to that renaming,
// and a lane then holds four adjacent columns, which is one 16-byte access.
#pragma once

#include <cuda_fp16.h>

#include "cuda/common/geometry.h"
#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

// The lane's two rows (r = 0, 1) and the first of its four columns.
__device__ __forceinline__ int fragmentRow(int r) {
  return (laneId() >> 3) * 4 + 2 * r + ((laneId() >> 2) & 1);
}
__device__ __forceinline__ int fragmentColumn() { return (laneId() & 3) * 4; }

struct Fragment {
  float v[8];  // In the order of a tensor-core accumulator.

  __device__ float& at(int r, int c) { return v[4 * (c >> 1) + 2 * r + (c & 1)]; }
  __device__ float at(int r, int c) const { return v[4 * (c >> 1) + 2 * r + (c & 1)]; }
  __device__ float4 row(int r) const { return {at(r, 0), at(r, 1), at(r, 2), at(r, 3)}; }
  __device__ void setRow(int r, float4 x) {
    at(r, 0) = x.x;
    at(r, 1) = x.y;
    at(r, 2) = x.z;
    at(r, 3) = x.w;
  }

  __device__ Fragment operator*(float factor) const {
    Fragment result;
#pragma unroll
    for (int i = 0; i < 8; ++i) result.v[i] = v[i] * factor;
    return result;
  }
  __device__ void addMultiple(float factor, const Fragment& other) {
#pragma unroll
    for (int i = 0; i < 8; ++i) v[i] = fmaf(factor, other.v[i], v[i]);
  }
  __device__ void operator+=(const Fragment& other) { addMultiple(1, other); }
  __device__ void operator-=(const Fragment& other) { addMultiple(-1, other); }

  __device__ void scaleRows(float2 factors) {
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      at(0, c) *= factors.x;
      at(1, c) *= factors.y;
    }
  }
  __device__ void scaleColumns(float4 factors) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      setRow(r, {at(r, 0) * factors.x, at(r, 1) * factors.y, at(r, 2) * factors.z,
                 at(r, 3) * factors.w});
    }
  }
};

// FP16 pairs of a fragment: x and y from the lane's first row, z and w from its second.
using Part = uint4;

struct SplitBlock {
  Part hi, lo;
};

__device__ __forceinline__ void splitPair(float x, float y, uint32_t& hi, uint32_t& lo) {
  const __half2 high = __floats2half2_rn(x, y);
  const __half2 low = __floats2half2_rn(x - __low2float(high), y - __high2float(high));
  memcpy(&hi, &high, sizeof hi);
  memcpy(&lo, &low, sizeof lo);
}

__device__ __forceinline__ SplitBlock split(const Fragment& f) {
  SplitBlock s;
  splitPair(f.at(0, 0), f.at(0, 1), s.hi.x, s.lo.x);
  splitPair(f.at(0, 2), f.at(0, 3), s.hi.y, s.lo.y);
  splitPair(f.at(1, 0), f.at(1, 1), s.hi.z, s.lo.z);
  splitPair(f.at(1, 2), f.at(1, 3), s.hi.w, s.lo.w);
  return s;
}

// The side of a product that a block is loaded for. The two want their registers in different
// orders, and ldmatrix delivers either for nothing.
enum class Side { Left, Right };

// A part at rest: four 8 x 8 core matrices, [row half][column half], as wgmma and ldmatrix read.
struct alignas(16) StoredPart {
  uint32_t words[4][kWarpSize];

  __device__ void store(const Part& part) {
    words[0][laneId()] = part.x;
    words[1][laneId()] = part.y;
    words[2][laneId()] = part.z;
    words[3][laneId()] = part.w;
  }

  __device__ Part loadGlobal() const {
    return {words[0][laneId()], words[1][laneId()], words[2][laneId()], words[3][laneId()]};
  }

  // From shared memory. Lanes read each other's words, so a barrier must follow the store.
  template <Side Of>
  __device__ Part load() const {
    const int lane = laneId();
    const int line = Of == Side::Right ? lane : (lane & 7) | (lane & 8) << 1 | (lane & 16) >> 1;
    const Part p = loadMatrices(words[0] + 4 * line);
    return Of == Side::Right ? p : Part{p.x, p.z, p.y, p.w};
  }
};

static_assert(sizeof(StoredPart) == kPartBytes);

struct StoredBlock {
  StoredPart hi, lo;

  template <int Parts, Side Of = Side::Right>
  __device__ SplitBlock load() const {
    return {hi.load<Of>(), Parts == kSplit ? lo.load<Of>() : Part{}};
  }
  template <int Parts>
  __device__ void store(const SplitBlock& block) {
    hi.store(block.hi);
    if (Parts == kSplit) lo.store(block.lo);
  }
};

__device__ __forceinline__ void mma16x8(float* sum, const Part& a, uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a.x), "r"(a.z), "r"(a.y), "r"(a.w), "r"(b0), "r"(b1));
}

// sum += a * transpose(b)
__device__ __forceinline__ void mma(Fragment& sum, const Part& a, const Part& b) {
  mma16x8(sum.v, a, b.x, b.y);
  mma16x8(sum.v + 4, a, b.z, b.w);
}

// A short sum of products a * transpose(b). Tensor cores round toward zero, so the sum starts from
// zero and keeps the small cross terms apart.
template <int Parts>
class ProductSum {
 public:
  __device__ void add(const SplitBlock& a, const SplitBlock& b) {
    if (Parts == kSplit) mma(small_, a.hi, b.lo);
    mma(large_, a.hi, b.hi);
    if (Parts == kSplit) mma(small_, a.lo, b.hi);
  }
  __device__ Fragment total() const {
    Fragment result = large_;
    if (Parts == kSplit) result += small_;
    return result;
  }
  __device__ void subtractFrom(Fragment& c) const {
    c -= large_;
    if (Parts == kSplit) c -= small_;
  }

 private:
  Fragment large_{}, small_{};
};

template <int Parts>
__device__ __forceinline__ ProductSum<Parts> product(const SplitBlock& a, const SplitBlock& b) {
  ProductSum<Parts> sum;
  sum.add(a, b);
  return sum;
}

// A block of floats in shared memory, through which a warp changes layout. Its 16-byte chunks are
// swizzled so that fragments and whole rows are both free of bank conflicts.
struct alignas(16) Patch {
  float v[kBlock * kBlock];

  __device__ static int index(int row, int column) {
    return row * kBlock + (column ^ ((row & 6) << 1));
  }
  __device__ float& at(int row, int column) { return v[index(row, column)]; }
  __device__ float4& chunk(int row, int column) {
    return reinterpret_cast<float4&>(at(row, column));
  }
  // Fills x from the chunk that holds column `first` onward.
  __device__ void loadRow(int row, int first, float (&x)[kBlock]) {
#pragma unroll
    for (int j = 0; j < kBlock; j += 4) {
      if (j + 4 <= first) continue;
      const float4 four = chunk(row, j);
      x[j] = four.x, x[j + 1] = four.y, x[j + 2] = four.z, x[j + 3] = four.w;
    }
  }
  // The lane's chunk of its fragment's row r.
  __device__ float4& ownChunk(int r) {
    const int first = (laneId() & 24) * 8 + ((laneId() & 7) * 4 ^ (laneId() & 8));
    return reinterpret_cast<float4&>(v[(first ^ 4 * r) + 2 * r * kBlock]);
  }
  __device__ Fragment load() {
    Fragment f;
    f.setRow(0, ownChunk(0));
    f.setRow(1, ownChunk(1));
    return f;
  }
  __device__ void store(const Fragment& f) {
    ownChunk(0) = f.row(0);
    ownChunk(1) = f.row(1);
  }
};

}  // namespace batchlin::cuda
