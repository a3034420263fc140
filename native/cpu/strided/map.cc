// The generic map: one operation on each element of strided operands, as MapParams defines it.
//
// Works a batch at a time, so that types, strides and the operation are each chosen outside the
// loops. A batch is read in full before it is written.
#include "native/cpu/context.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/strided/spans.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kElementsPerItem = 32 * kBatch;
constexpr double kCyclesPerElement = 4;

template <class T>
void mapBatch(const MapParams& params, const Span& span) {
  T buffers[kMostMapInputs + 1][kBatch];
  const T* in[kMostMapInputs];
  for (int at = 0; at < kMostMapInputs; ++at) {
    in[at] = at < inputsOf(params.op) ? readSpan(span, params.inputs[at], 0, buffers[at]) : in[0];
  }
  T* const dense = denseAddress<T>(span, params.out);
  T* const out = dense ? dense : buffers[kMostMapInputs];
  withMapOp(params.op, [&, count = span.count]<class Tag>(Tag) {
    for (int64_t i = 0; i < count; ++i) out[i] = mapped<Tag::kOp>(in[0][i], in[1][i], in[2][i]);
  });
  if (!dense) writeSpan(span, out, params.out);
}

}  // namespace

void map(Context& context, const MapParams& params) {
  const int64_t count = params.axes.count, items = ceilDiv(count, kElementsPerItem);
  const auto run = params.wide() ? mapBatch<double> : mapBatch<float>;
  const int width = context.pool.widthFor(items, kCyclesPerElement * count);
  context.pool.forEach(items, width, [&](int64_t item, int) {
    const FloatMode mode(Subnormals::Keep);
    params.watch.reach(1.0 * item / items);
    const int64_t end = std::min((item + 1) * kElementsPerItem, count);
    for (int64_t first = item * kElementsPerItem; first < end; first += kBatch) {
      run(params, {params.axes, first, std::min(kBatch, end - first)});
    }
  });
}

}  // namespace batchlin::cpu
