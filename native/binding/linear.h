// The calls for quantised weights. lib/runtime/addon.ts lists their arguments.
#pragma once

#include "native/binding/call.h"

namespace batchlin::binding {

WeightsShape readWeightsShape(Call& call);
Dtype readNarrowType(Call& call);  // Float32 or Float16.

Napi::Value packedBytes(Call& call);
Napi::Value packWeights(Call& call);
Napi::Value linear(Call& call);

}  // namespace batchlin::binding
