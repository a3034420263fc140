// topK: its operands, their extents, and its call to the back end.
#include "native/binding/top_k.h"

namespace batchlin::binding {

Napi::Value topK(Call& call) {
  const bool reported = call.flag("reported");
  TopKParams params;
  const uint64_t rows = params.rows = call.integer("rows");
  const uint64_t width = params.width = call.integer("width", 0, int64_t{1} << 31);
  const uint64_t k = params.k = call.integer("k", 0, params.width);
  params.type = call.choice("dtype", Element::Int32);
  const size_t element = sizeOf(params.type), index = sizeof(int32_t);
  const Operand x = call.operand("x", extent({rows, width, element}), element);
  const Operand values = call.operand("values", extent({rows, k, element}), element);
  const Operand indices = call.operand("indices", extent({rows, k, index}), index);
  requireDisjoint(x, values, "x and values");
  requireDisjoint(x, indices, "x and indices");
  requireDisjoint(values, indices, "values and indices");
  params.watch = call.watch();
  return call.enqueue(reported, these(x), these(values, indices), [=](Backend& backend) {
    if (values.bytes == 0) return;
    TopKParams bound = params;
    bound.x = x.address();
    bound.values = values.address();
    bound.indices = static_cast<int32_t*>(indices.address());
    backend.topK(bound);
  });
}

}  // namespace batchlin::binding
