// The `jitter` option, for any back end: matrices that have no factor are tried again with more on
// their diagonal.
#pragma once

#include "native/core/backend.h"

namespace batchlin {

// Try t, from 0, adds start * factor^t times the matrix's mean diagonal.
struct Jitter {
  double start = 0, factor = 0;
  int64_t tries = 0;  // 0 turns it off.
};

// As Backend::cholesky, which is all that it does if `jitter` is off. Otherwise it waits for
// `info`, and fills amounts[batch], in the back end's memory, unless that is null. Each matrix's
// factor and info are then those of A + amount * I on `params.plan`, also if that failed too.
void factorWithJitter(Backend& backend, const CholeskyParams& params, const Jitter& jitter,
                      double* amounts);

}  // namespace batchlin
