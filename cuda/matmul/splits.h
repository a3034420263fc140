// Shares k among thread blocks, where a result has too few tiles to fill the card.
//
// Each block writes its sums to workspace, and one more launch adds them in an order that depends
// on the plan alone.
#pragma once

#include <functional>

#include "cuda/matmul/routes.h"

namespace batchlin::cuda {

// Runs of k, none of them empty unless k is 0.
struct Splits {
  // `unit` divides every run but the last.
  Splits(const MatmulParams& p, int unit);

  // Where a run's sums go, in matrices from the start of the `out` that its kernel is given.
  __host__ __device__ int64_t matrixOf(Members members, int64_t index, int split) const {
    return count == 1 ? members.first + index : index * count + split;
  }

  int count, terms;
};

// Calls multiply(params). With several runs, those params have a workspace as `out` and nothing to
// scale or add.
void multiplyInSplits(const Context& context, const MatmulParams& p, Members members,
                      OutStrides out, const Splits& splits,
                      const std::function<void(const MatmulParams&)>& multiply);

}  // namespace batchlin::cuda
