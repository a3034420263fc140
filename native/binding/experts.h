// The calls of a mixture of experts. lib/ops/moe-route.ts and moe-feed-forward.ts list their
// arguments.
#pragma once

#include "native/binding/call.h"

namespace batchlin::binding {

Napi::Value route(Call& call);
Napi::Value experts(Call& call);

}  // namespace batchlin::binding
