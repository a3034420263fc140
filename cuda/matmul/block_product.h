// The product that blocked factorisations update with: float32 or float64 on tensor cores, within
// matmul's bound, between blocks of larger matrices.
#pragma once

#include <concepts>
#include <cstdint>

#include "cuda/runtime/context.h"

namespace batchlin::cuda {

// A matrix for each member of a batch. Strides count elements, and `row` or `column` is 1. Lines
// that start on 16-byte words are read faster. `member` is 0 for an operand that all share.
template <class T>
struct Block {
  T* at;
  int64_t row, column, member;

  template <std::same_as<const T> U>
  operator Block<U>() const {
    return {at, row, column, member};
  }

  // From this row and column on.
  Block from(int64_t top, int64_t start) const {
    return {at + top * row + start * column, row, column, member};
  }
  Block transposed() const { return {at, column, row, member}; }
};

// c = alpha * a * b + beta * c, where a is m x k and b is k x n. With a beta of 0, c is not read.
// No element of c is also one of a or b. Any size may be 0.
//
// The order of the sums depends on m, n, k, the card and `planned`, which is `batch` by default.
template <class T>
void blockProduct(const Context& context, int64_t batch, int64_t m, int64_t n, int64_t k, T alpha,
                  Block<const T> a, Block<const T> b, T beta, Block<T> c, int64_t planned = 0);

}  // namespace batchlin::cuda
