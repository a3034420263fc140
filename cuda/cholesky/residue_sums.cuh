// How both INT8 products hand over their sums: as one byte each.
#pragma once

#include "cuda/cholesky/residues.h"
#include "cuda/product/mma_tile.cuh"

namespace batchlin::cuda {

class SumReducer {
 public:
  constexpr SumReducer(int modulus = kModulus[0])
      : modulus_(modulus), inverse_(((int64_t{1} << (32 + kShift)) + modulus / 2) / modulus) {}

  // Stores a lane's part of a patch.
  __device__ void store(std::byte* plane, int strip, int patch, const MmaTile<int>* sums) const {
    reinterpret_cast<uint2*>(plane)[(strip * kPatchesAcross + patch) * kWarpSize + laneId()] = {
        pack(sums[0]), pack(sums[1])};
  }

 private:
  static constexpr int kShift = 6;

  // From 0 to the modulus itself, which only an odd one can give.
  __device__ uint32_t reduce(int sum) const {
    return sum - (__mulhi(sum, inverse_) >> kShift) * modulus_;
  }

  __device__ uint32_t pack(const MmaTile<int>& sums) const {
    return __byte_perm(__byte_perm(reduce(sums.v[0]), reduce(sums.v[1]), 0x40),
                       __byte_perm(reduce(sums.v[2]), reduce(sums.v[3]), 0x40), 0x5410);
  }

  int modulus_, inverse_;
};

struct ResidueProduct {
  ResidueProduct(const Residues& all, int side, int64_t first, int64_t last)
      : residues(all), squares(all, side), begin(first), end(last) {
    for (int i = 0; i < kModuli; ++i) reducers[i] = kModulus[i];
  }

  Residues residues;
  PanelSquares squares;
  int64_t begin, end;
  SumReducer reducers[kModuli];
};

}  // namespace batchlin::cuda
