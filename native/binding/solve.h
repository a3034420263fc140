// The calls that queue a solve of any kind. lib/ops/solve-launch.ts lists their arguments.
#pragma once

#include "native/binding/call.h"

namespace batchlin::binding {

Napi::Value solve(Call& call);
Napi::Value solveHost(Call& call);

}  // namespace batchlin::binding
