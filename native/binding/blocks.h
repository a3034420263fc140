// Host blocks as JavaScript sees them: opaque handles, and external ArrayBuffers over them.
// lib/runtime/addon.ts lists the arguments.
#pragma once

#include <napi.h>

#include "native/binding/call.h"

namespace batchlin::binding {

// Methods of a connection. A block may be viewed once the task of commitBlock has run.
Napi::Value reserveBlock(Call& call);
Napi::Value commitBlock(Call& call);

// Adds the functions that need no device: viewBlock, dropBlock, detach and pinnedBytes.
void exportBlockFunctions(Napi::Env env, Napi::Object exports);

}  // namespace batchlin::binding
