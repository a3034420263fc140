// The short kernels before and after that of wide_tiles.cu.
#pragma once

#include <span>

#include "cuda/cholesky/batch.h"
#include "cuda/runtime/context.h"

namespace batchlin::cuda {

struct WideVerdicts {
  int* failure;      // [matrix]: n less the first row that failed. Starts at zero.
  bool* scaled;      // [matrix]: whether its input is now in the factor's place, scaled.
  bool* scaledRows;  // [matrix][n]
};

// Scales up the rare matrix with a tiny diagonal: see Limits in numerics.cuh. Also zeroes `flags`.
template <class T>
void prepareWide(const Context& context, const BatchOf<T>& batch, const WideVerdicts& verdicts,
                 std::span<int> flags);

// Undoes that, writes info, and fills each failed matrix with NaN.
template <class T>
void finishWide(const Context& context, const BatchOf<T>& batch, const WideVerdicts& verdicts);

}  // namespace batchlin::cuda
