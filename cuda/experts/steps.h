// The kernels around the products of the experts. A choice is one of a token's topK ids.
#pragma once

#include "cuda/experts/experts.h"
#include "cuda/linear/routes.h"

namespace batchlin::cuda {

// The choices as rows, in tiles that each belong to one expert.
struct Grouping {
  int64_t tiles;  // As many as the choices could need.
  int tileRows;
  int32_t* experts;  // [tile], or -1.
  int32_t* sizes;    // [tile]
  int32_t* sources;  // [row]: its token.
  int32_t* rows;     // [choice]
};

// Which of its expert's rows a choice gets may vary. Its result does not depend on that.
void groupChoices(const Context& context, const ExpertsParams& params, const Grouping& grouping);

// As multiplyQuantised with a Routing, for row-major weights of this type.
void multiplyDense(const Context& context, const LinearParams& params, Dtype dtype,
                   const Routing& routing);

// `results` has a row of `pitch` floats, a multiple of 4, for each choice: the one that `rows`
// names, or without that its own.
void combineChoices(const Context& context, const ExpertsParams& params, const float* results,
                    int64_t pitch, const int32_t* rows);

}  // namespace batchlin::cuda
