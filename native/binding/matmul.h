// The calls that queue a dense product. lib/ops/matmul-launch.ts lists their arguments.
#pragma once

#include "native/binding/call.h"

namespace batchlin::binding {

Napi::Value matmul(Call& call);
// A batch of two whose `b` lie in separate memory.
Napi::Value matmulPair(Call& call);
Napi::Value matmulHost(Call& call);

}  // namespace batchlin::binding
