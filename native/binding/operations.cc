// Each operation: its arguments, what it reads and writes, and its call to the back end.
#include "native/binding/operations.h"

#include "native/core/symmetry_check.h"

namespace batchlin::binding {

Napi::Value upload(Call& call) {
  const bool reported = call.flag("reported");
  const Operand host = call.hostArray("host");
  const Operand to = call.operand("to", host.bytes);
  requireDisjoint(host, to, "host and to");
  return call.enqueue(reported, these(), these(to), [=](Backend& backend) {
    if (to.bytes > 0) backend.upload(to.address(), host.address(), to.bytes);
  });
}

Napi::Value download(Call& call) {
  const bool reported = call.flag("reported");
  const Operand host = call.hostArray("host");
  const Operand from = call.operand("from", host.bytes);
  requireDisjoint(host, from, "host and from");
  return call.enqueue(reported, these(from), these(), [=](Backend& backend) {
    if (from.bytes > 0) backend.download(host.address(), from.address(), from.bytes);
  });
}

Napi::Value copy(Call& call) {
  const bool reported = call.flag("reported");
  const size_t bytes = call.integer("bytes");
  const Operand to = call.operand("to", bytes);
  const Operand from = call.operand("from", bytes);
  requireDisjoint(to, from, "to and from");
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

Napi::Value cholesky(Call& call) {
  const bool reported = call.flag("reported");
  CholeskyParams params;
  params.batch = call.integer("batch", 1);
  params.n = call.integer("n", 1);
  params.dtype = call.choice("dtype", Dtype::Float64);
  params.upper = call.flag("upper");
  const double tolerance = call.number("symmetryTolerance");

  const size_t element = sizeOf(params.dtype);
  const uint64_t batch = params.batch, n = params.n;
  const size_t bytes = extent({batch, n, n, element});
  const Operand a = call.operand("a", bytes, element);
  const Operand factor = call.operand("factor", bytes, element);
  const Operand info = call.operand("info", extent({batch, sizeof(int32_t)}), sizeof(int32_t));
  if (!a.coincides(factor)) requireDisjoint(a, factor, "a and factor");
  requireDisjoint(a, info, "a and info");
  requireDisjoint(factor, info, "factor and info");

  params.plan.route = call.choice("route", CholeskyRoute::Blocked);
  params.plan.precision = call.choice("precision", Precision::Float8);
  params.plan.resident = call.flag("resident");
  params.plan.hopper = call.flag("hopper");
  params.plan.cublasLt = call.flag("cublasLt");
  params.plan.panelTiles = call.integer("panelTiles", 1);
  params.plan.groupSize = call.integer("groupSize", 1);

  return call.enqueue(reported, these(a), these(factor, info), [=](Backend& backend) {
    CholeskyParams bound = params;
    bound.a = a.address();
    if (tolerance >= 0) {
      requireSymmetric(backend, {bound.a, nullptr, bound.batch, bound.n, bound.dtype, tolerance});
    }
    bound.factor = factor.address();
    bound.info = static_cast<int32_t*>(info.address());
    backend.cholesky(bound);
  });
}

}  // namespace batchlin::binding
