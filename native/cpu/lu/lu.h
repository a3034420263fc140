// LU with partial pivoting on the CPU, and the steps around it.
#pragma once

#include "native/cpu/context.h"

namespace batchlin {
struct LuParams;
struct LuStep;
}  // namespace batchlin

namespace batchlin::cpu {

void lu(Context& context, const LuParams& params);
void luByPanels(Context& context, const LuParams& params);
void luStep(Context& context, const LuStep& step);

}  // namespace batchlin::cpu
