// The `checkSymmetric` option, for any back end.
#pragma once

#include "native/core/backend.h"

namespace batchlin {

// Waits for the device, and throws ErrorCode::NotSymmetric naming the first pair that differs.
// `params.first` is ignored.
void requireSymmetric(Backend& backend, SymmetryParams params);

}  // namespace batchlin
