// Division by a number that the host knows, which a kernel would otherwise pay dearly for.
#pragma once

#include <cuda_runtime.h>

#include <bit>
#include <cstdint>

namespace batchlin::cuda {

// Divides numbers below 2^31 by a multiplication and a shift, after Granlund and Montgomery.
class Divisor {
 public:
  Divisor() = default;
  // From 1 to 2^31.
  explicit Divisor(int64_t value)
      : value_(static_cast<uint32_t>(value)),
        shift_(31 + std::bit_width(value_ - 1)),
        factor_(static_cast<uint32_t>(((uint64_t{1} << shift_) + value_ - 1) / value_)) {}

  struct Parts {
    int quotient, rest;
  };

  __host__ __device__ int value() const { return value_; }
  __host__ __device__ uint32_t quotient(uint32_t n) const {
    return static_cast<uint32_t>(uint64_t{n} * factor_ >> shift_);
  }
  __host__ __device__ Parts divide(uint32_t n) const {
    const uint32_t whole = quotient(n);
    return {static_cast<int>(whole), static_cast<int>(n - whole * value_)};
  }

 private:
  uint32_t value_ = 1, shift_ = 31, factor_ = 1u << 31;
};

}  // namespace batchlin::cuda
