// The calls that queue a map or a reduction. lib/ops/strided.ts lists their arguments.
#pragma once

#include "native/binding/call.h"

namespace batchlin::binding {

Napi::Value map(Call& call);
Napi::Value reduce(Call& call);

}  // namespace batchlin::binding
