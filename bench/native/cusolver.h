// cuSOLVER's float32 Cholesky, as a peer to time and as a second opinion on breakdowns.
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
// info[batch].
double runCusolver(const CusolverCall& call, const std::vector<float*>& inputs,
                   const std::vector<float*>& work, int32_t* info);

}  // namespace testkit
