// The call that queues topK. lib/ops/top-k.ts lists its arguments.
#pragma once

#include "native/binding/call.h"

namespace batchlin::binding {

Napi::Value topK(Call& call);

}  // namespace batchlin::binding
