// Keeps a strip's long sums small, as cuda/product/tops.cuh does in float64: the top eight bits of
// each total move aside, exactly. Terms too small to move the input one by one then still count.
#pragma once

#include "cuda/product/packed_product.cuh"

namespace batchlin::cuda {

class StripTops {
 public:
  __device__ void take(Strip& c) {
    forPairs(c, [](float& x, float& y, uint32_t& tops) {
      const float2 old = open(tops);
      tops = __byte_perm(__float_as_uint(x + old.x), __float_as_uint(y + old.y), 0x7632);
      const float2 now = open(tops);
      x += old.x - now.x, y += old.y - now.y;
    });
  }

  __device__ void addTo(Strip& c) {
    forPairs(c, [](float& x, float& y, uint32_t tops) { x += open(tops).x, y += open(tops).y; });
  }

 private:
  __device__ static float2 open(uint32_t tops) {
    return {__uint_as_float(tops << 16), __uint_as_float(tops & 0xffff0000)};
  }

  template <class Use>
  __device__ void forPairs(Strip& c, Use use) {
#pragma unroll
    for (int i = 0; i < 4 * kStrips; ++i)
      use(c[i / 4].v[i % 4 * 2], c[i / 4].v[i % 4 * 2 + 1], tops_[i]);
  }

  uint32_t tops_[4 * kStrips] = {};
};

}  // namespace batchlin::cuda
