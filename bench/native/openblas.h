// OpenBLAS's LAPACK, as the CPU back end's peer.
#pragma once

#include <cstdint>
#include <string>

namespace testkit {

struct OpenblasCall {
  int64_t batch = 0;
  int n = 0;
  bool upper = false;  // Of the row-major matrix.
  int threads = 1;
  bool spread = false;  // The threads share out the batch, rather than each matrix.
  // Or getrf; geqrf; gesv, with one right-hand side; or getri, which includes its getrf.
  std::string routine = "potrf";
};

// Loads the library, by its soname or from the path in BATCHLIN_OPENBLAS, or throws the reason.
std::string openblasVersion();

// Copies `input` to `work` and factors that in place. Gives the milliseconds of the factorisation
// alone, and throws if one breaks down in potrf. T is float or double.
template <typename T>
double runOpenblas(const OpenblasCall& call, const T* input, T* work);

}  // namespace testkit
