// The calls that read Cholesky factors. lib/runtime/addon.ts lists their arguments.
#pragma once

#include "native/binding/call.h"

namespace batchlin::binding {

Napi::Value logDet(Call& call);
Napi::Value logDetHost(Call& call);
Napi::Value choleskyUpdate(Call& call);
Napi::Value choleskyUpdateHost(Call& call);

}  // namespace batchlin::binding
