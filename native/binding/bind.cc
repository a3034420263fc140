#include "native/binding/bind.h"

#include <string>

namespace batchlin::binding {
namespace {

// A place is one of these, or else a buffer's handle and then an offset.
constexpr int64_t kAbsent = 0, kNextArray = -1;

}  // namespace

Words::Words(Call& call) : call_(call) {
  const Napi::Value array = call.value();
  napi_typedarray_type type;
  size_t length = 0;
  void* data = nullptr;
  const napi_status status =
      napi_get_typedarray_info(call.env(), array, &type, &length, &data, nullptr, nullptr);
  if (status != napi_ok || type != napi_float64_array) {
    refuse(ErrorCode::Option, "words", "a Float64Array");
  }
  next_ = static_cast<const double*>(data);
  end_ = next_ + call.integer("the count of words", 0, length);
}

double Words::number(const char* name) {
  if (next_ == end_) refuse(ErrorCode::Option, name, "given");
  return *next_++;
}

Share Words::share(int64_t items) {
  Share share{.count = items};
  if (!flag("a share")) return share;
  share.first = integer("the first item", 0, items - 1);
  share.count = integer("the count of items", 1, items - share.first);
  share.chunkItems = integer("chunkItems");
  share.grain = integer("grain", 1);
  share.fresh = integer("fresh", 0, (1 << kMostPorts) - 1);
  return share;
}

void Words::places(std::span<const Port> ports, std::span<Operand> operands, bool cut) {
  const size_t given = integer("the count of places", 0, ports.size());
  for (size_t at = 0; at < ports.size(); ++at) {
    const Port& port = ports[at];
    const int64_t place = at < given ? integer(port.name, kNextArray) : kAbsent;
    if (place == kAbsent) {
      if (port.bytes > 0 && !port.isOptional) refuse(ErrorCode::Option, port.name, "given");
    } else if (place == kNextArray) {
      if (port.reach == Reach::Device) refuse(ErrorCode::Option, port.name, "a buffer handle");
      operands[at] = call_.hostArray(port.name, port.bytes, port.alignment);
    } else {
      if (port.reach == Reach::Host || (cut && !port.isShared)) {
        refuse(ErrorCode::Option, port.name, "a typed array");
      }
      const size_t offset = integer("an offset");
      operands[at] = call_.inBuffer(port.name, place, offset, port.bytes, port.alignment);
    }
  }
}

void requireApart(Bound inputs, Bound outputs) {
  for (size_t at = 0; at < outputs.ports.size(); ++at) {
    const Operand& output = outputs.operands[at];
    const auto require = [&](const Operand& other, const Port& port) {
      if (!output.overlaps(other)) return;
      if (port.alias == static_cast<int>(at) && output.coincides(other)) return;
      refuse(ErrorCode::Option, outputs.ports[at].name, std::string("disjoint from ") + port.name);
    };
    for (size_t i = 0; i < at; ++i) require(outputs.operands[i], outputs.ports[i]);
    for (size_t i = 0; i < inputs.ports.size(); ++i) require(inputs.operands[i], inputs.ports[i]);
  }
}

}  // namespace batchlin::binding
