// Judges solutions of symmetric systems on the GPU, sharing no code with the library.
#pragma once

#include <cstdint>

namespace testkit {

// The greatest ‖b − Ax‖∞ / (ε ‖|A||x| + |b|‖∞) over the columns of the device arrays
// x[batch][n][k] and b[batch][n][k]; NaN if any is. a[batch][n][n] must hold both triangles.
// ε is that of T, float or double.
template <typename T>
double backwardError(const T* a, const T* x, const T* b, int64_t batch, int n, int k);

}  // namespace testkit
