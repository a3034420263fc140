// Tensor-core products through cuBLASLt, which is started by the first of them.
#pragma once

#include <cstdint>
#include <memory>

#include "cuda/runtime/context.h"

namespace batchlin::cuda {

enum class Operand { Float16, Float8 };  // Float8 is E4M3.

// C[rows][columns] = A[rows][depth] · B[columns][depth]ᵀ, all row-major, summed in FP32.
// Extents and leading dimensions count elements and are positive multiples of 128; pointers are
// aligned to 256 bytes.
struct Gemm {
  Operand operand;
  int64_t rows, columns, depth;
  const void* a;
  int64_t lda;
  const void* b;
  int64_t ldb;
  float* c;
  int64_t ldc;
  bool accumulate;  // Add to C. Otherwise C is not read.
  float scale;      // Of the product.
  // If these rows are some of a taller product's, its height: they then get its algorithm and bits.
  int64_t plannedRows = 0;
};

class CublasLt {
 public:
  CublasLt();
  ~CublasLt();

  // Queues the product, borrowing 32 MiB of the pool. The algorithm depends on the shape alone and
  // sums in a fixed order, so the same operands give the same bits.
  void multiply(const Context& context, const Gemm& gemm);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace batchlin::cuda
