// cuSOLVER's Cholesky, as a peer to time and as a second opinion on breakdowns.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace testkit {

struct CusolverCall {
  int64_t batch = 0;
  int n = 0;
  bool upper = false;   // Of the row-major matrix.
  int64_t perCall = 1;  // Matrices given to potrfBatched at once; 1 loops over potrf instead.
};

// Loads the library, or throws the reason why it cannot.
std::string cusolverVersion();

// Copies each input to its `work` array, then factors those in place, back to back. Gives the
// device milliseconds of the factorisations alone, and the last one's status in the host array
// info[batch]. T is float or double.
template <typename T>
double runCusolver(const CusolverCall& call, const std::vector<T*>& inputs,
                   const std::vector<T*>& work, int32_t* info);

// Copies a[n][n] to `work` and b[n] to `x`, and then solves in place by potrf and potrs. Gives the
// device milliseconds of those two, and throws if the matrix breaks down.
template <typename T>
double solveWithCusolver(const T* a, const T* b, T* work, T* x, int n, bool upper);

}  // namespace testkit
