// take and takeAlong, as GatherParams defines them. Elements are only moved, bit for bit.
#include "native/cpu/strided/methods.h"
#include "native/cpu/strided/spans.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kElementsPerItem = 1 << 14;
constexpr double kCyclesPerElement = 4;

template <class Bits>
void gatherSpan(const GatherParams& params, const Span& span) {
  const Bits* const x = static_cast<const Bits*>(params.x.data);
  const int32_t* const indices = static_cast<const int32_t*>(params.indices.data);
  Bits* const out = static_cast<Bits*>(params.out) + span.first;
  const int last = span.axes.rank - 1;
  const int64_t xStride = params.x.strides[last], indexStride = params.indices.strides[last];
  const int64_t length = params.length, step = params.step;
  const bool runs = params.takesRuns();
  forEachRun<2>(span, {&params.x, &params.indices}, [&](int64_t at, auto offsets, int64_t count) {
    const auto source = [&](int64_t i) {
      const int32_t index = indices[offsets[1] + i * indexStride];
      return x + offsets[0] + i * xStride + positionOf(index, length, params.fault) * step;
    };
    if (runs) {
      std::copy_n(source(0), count, out + at);
    } else {
      for (int64_t i = 0; i < count; ++i) out[at + i] = *source(i);
    }
  });
}

}  // namespace

void gather(Context& context, const GatherParams& params) {
  const size_t size = sizeOf(params.x.type);
  const auto run = size == 2   ? gatherSpan<uint16_t>
                   : size == 4 ? gatherSpan<uint32_t>
                               : gatherSpan<uint64_t>;
  forStretches(context, params.watch, params.axes.count, kElementsPerItem, kCyclesPerElement,
               [&](int64_t begin, int64_t end) {
                 run(params, {params.axes, begin, end - begin});
               });
}

}  // namespace batchlin::cpu
