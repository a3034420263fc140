// Seeded, exactly symmetric test matrices, made on the GPU.
#pragma once

#include <cstdint>

namespace testkit {

// test/support/families.ts describes the patterns and names the families made from them.
enum class Pattern {
  Covariance,
  LowRank,
  Spectrum,
  Kernel,
  SortedKernel,
  Diagonal,
  Tridiagonal,
  Equicorrelated,
  Arrow,
};

// scale · D (pattern + noise · I) D, where D is a random diagonal that spans `decades`.
struct Recipe {
  Pattern pattern = Pattern::Covariance;
  double parameter = 0;  // A kernel's length scale, a spectrum's condition, or an entry.
  double noise = 0.01;
  double scale = 1;
  double decades = 0;
};

// Fills the device array a[batch][n][n] of float or double, whose random entries use all its bits.
// Throws std::runtime_error, as the whole testkit does.
template <typename T>
void generate(T* a, int64_t batch, int n, const Recipe& recipe, uint64_t seed);

}  // namespace testkit
