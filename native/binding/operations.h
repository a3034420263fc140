// The calls that move memory, or control the device. lib/runtime/addon.ts lists their
// arguments.
//
// Each takes `reported` first, which asks for an outcome, and returns its task's ticket.
#pragma once

#include "native/binding/call.h"

namespace batchlin::binding {

Napi::Value synchronize(Call& call);
Napi::Value upload(Call& call);
Napi::Value download(Call& call);
Napi::Value copy(Call& call);
Napi::Value zero(Call& call);
Napi::Value address(Call& call);
Napi::Value limitMemory(Call& call);
Napi::Value setThreads(Call& call);
Napi::Value packedBytes(Call& call);

// A method of the back end that takes no argument.
template <auto Method>
Napi::Value command(Call& call) {
  return call.enqueue(call.flag("reported"), these(), these(),
                      [](Backend& backend) { return (backend.*Method)(); });
}

}  // namespace batchlin::binding
