// Each of these calls: its arguments, what it reads and writes, and its call to the back end.
#include "native/binding/operations.h"

#include <climits>

#include "native/ops/weights.h"

namespace batchlin::binding {

Napi::Value synchronize(Call& call) {
  return call.enqueue(call.flag("reported"), these(), these(),
                      [&ledger = call.connection().ledger()](Backend&) { ledger.synchronize(); });
}

Napi::Value upload(Call& call) {
  const bool reported = call.flag("reported");
  const Operand host = call.hostArray("host");
  const Operand to = call.operand("to", host.bytes);
  return call.enqueue(reported, these(), these(to), [=](Backend& backend) {
    if (to.bytes > 0) backend.upload(to.address(), host.address(), to.bytes);
  });
}

Napi::Value download(Call& call) {
  const bool reported = call.flag("reported");
  const Operand host = call.hostArray("host");
  const Operand from = call.operand("from", host.bytes);
  return call.enqueue(reported, these(from), these(), [=](Backend& backend) {
    if (from.bytes > 0) backend.download(host.address(), from.address(), from.bytes);
  });
}

Napi::Value copy(Call& call) {
  const bool reported = call.flag("reported");
  const size_t bytes = call.integer("bytes");
  const Operand to = call.operand("to", bytes);
  const Operand from = call.operand("from", bytes);
  if (to.overlaps(from)) refuse(ErrorCode::Option, "a copy", "disjoint from its source");
  return call.enqueue(reported, these(from), these(to), [=](Backend& backend) {
    if (bytes > 0) backend.copy(to.address(), from.address(), bytes);
  });
}

Napi::Value zero(Call& call) {
  const bool reported = call.flag("reported");
  const Operand to = call.operand("to", call.integer("bytes"));
  return call.enqueue(reported, these(), these(to), [=](Backend& backend) {
    if (to.bytes > 0) backend.zero(to.address(), to.bytes);
  });
}

Napi::Value address(Call& call) {
  const bool reported = call.flag("reported");
  const Operand of = call.operand("of", call.integer("bytes"));
  // Addresses in user space are below 2^53, so a double holds one exactly.
  return call.enqueue(reported, these(of), these(), [=](Backend&) {
    return static_cast<double>(reinterpret_cast<uintptr_t>(of.address()));
  });
}

Napi::Value limitMemory(Call& call) {
  const bool reported = call.flag("reported");
  const uint64_t bytes = call.integer("bytes");
  return call.enqueue(reported, these(), these(),
                      [=](Backend& backend) { backend.limitMemory(bytes); });
}

Napi::Value setThreads(Call& call) {
  const bool reported = call.flag("reported");
  const auto threads = static_cast<int>(call.integer("threads", 1, INT_MAX));
  return call.enqueue(reported, these(), these(),
                      [=](Backend& backend) { backend.setThreads(threads); });
}

Napi::Value packedBytes(Call& call) {
  const size_t bytes = call.backend().packedBytes(ops::readWeightsShape(call));
  return Napi::Number::New(call.env(), static_cast<double>(bytes));
}

}  // namespace batchlin::binding
