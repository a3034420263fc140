// The calls that record and replay graphs. lib/runtime/addon.ts lists their arguments.
#pragma once

#include "native/binding/call.h"

namespace batchlin::binding {

Napi::Value beginGraph(Call& call);
void pauseGraph(Call& call);
void endGraph(Call& call);
Napi::Value replayGraph(Call& call);
Napi::Value releaseGraph(Call& call);

}  // namespace batchlin::binding
