// Sixteen bytes of a row: what one instruction moves through shared memory or L2.
#pragma once

namespace batchlin::cuda {

template <class T>
struct alignas(16) Word {
  static constexpr int kSize = 16 / sizeof(T);
  T v[kSize];
};

}  // namespace batchlin::cuda
