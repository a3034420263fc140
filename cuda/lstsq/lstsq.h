#pragma once

#include "cuda/runtime/context.h"

namespace batchlin {
struct LstsqParams;
struct PinvParams;
}  // namespace batchlin

namespace batchlin::cuda {

void lstsq(const Context& context, const LstsqParams& params);
void pinv(const Context& context, const PinvParams& params);

}  // namespace batchlin::cuda
