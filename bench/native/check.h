// Judges Cholesky factors on the GPU in float64, sharing no code with the library.
#pragma once

#include <cstdint>

namespace testkit {

// What a returned matrix looks like. test/support/oracle.ts has the same numbers.
enum class Form : uint8_t {
  Factor,
  AllNan,
  PartlyNonFinite,
  OtherTriangleNotZero,
  DiagonalNotPositive,
};

// `a` and `factor` are device arrays [batch][n][n]; of `a`, only the chosen triangle is read.
// `rho` and `forms` are host arrays [batch]. ρ = ‖S(LLᵀ − A)S‖₁ / (ε ‖SAS‖₁), S = diag(A)^-½,
// means something only where the form is Form::Factor. ε is that of T, float or double.
template <typename T>
void inspect(const T* a, const T* factor, int64_t batch, int n, bool upper, float* rho,
             Form* forms);

}  // namespace testkit
