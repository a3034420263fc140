// The entry points of eigh, svd, lstsq and pinv on the CPU.
#pragma once

#include "native/core/backend.h"
#include "native/cpu/context.h"

namespace batchlin::cpu {

void eigh(Context& context, const EighParams& params);
void svd(Context& context, const SvdParams& params);
void lstsq(Context& context, const LstsqParams& params);
void pinv(Context& context, const PinvParams& params);

}  // namespace batchlin::cpu
