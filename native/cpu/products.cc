#include "native/cpu/context.h"

#include "native/core/error.h"

namespace batchlin::cpu {

void matmul(Context&, const MatmulParams&) { throw Error(ErrorCode::Option, "no CPU matmul"); }
void linear(Context&, const LinearParams&) { throw Error(ErrorCode::Option, "no CPU linear"); }

}  // namespace batchlin::cpu
