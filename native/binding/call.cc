// Checks of the arguments that come from JavaScript: types, ranges, handles and byte extents.
#include "native/binding/call.h"

#include <string>

namespace batchlin::binding {
namespace {

void requireAligned(const Operand& operand, const char* name, size_t alignment) {
  if ((reinterpret_cast<uintptr_t>(operand.host) + operand.offset) % alignment != 0) {
    refuse(ErrorCode::Shape, name, "aligned to " + std::to_string(alignment) + " bytes");
  }
}

}  // namespace

bool Call::flag(const char* name) {
  bool value = false;
  if (napi_get_value_bool(env(), info_[next_++], &value) != napi_ok) {
    refuse(ErrorCode::Option, name, "a boolean");
  }
  return value;
}

double Call::number(const char* name) {
  double value = 0;
  if (napi_get_value_double(env(), info_[next_++], &value) != napi_ok) {
    refuse(ErrorCode::Option, name, "a number");
  }
  return value;
}

Operand Call::hostArray(const char* name) {
  const Napi::Value value = info_[next_++];
  if (!value.IsTypedArray()) refuse(ErrorCode::Option, name, "a typed array");
  const auto array = value.As<Napi::TypedArray>();
  void* data = nullptr;
  if (napi_get_typedarray_info(env(), array, nullptr, nullptr, &data, nullptr, nullptr) !=
      napi_ok) {
    throw Napi::Error::New(env());
  }
  loans_.push_back(Napi::Persistent(array.As<Napi::Object>()));
  if (auto block = HostBlock::containing(data)) blocks_.push_back(std::move(block));
  return {.buffer = nullptr, .host = static_cast<std::byte*>(data), .bytes = array.ByteLength()};
}

Operand Call::hostArray(const char* name, size_t bytes, size_t alignment) {
  const Operand operand = hostArray(name);
  if (operand.bytes != bytes) {
    refuse(ErrorCode::Shape, name,
           "of " + std::to_string(bytes) + " bytes, but it has " + std::to_string(operand.bytes));
  }
  requireAligned(operand, name, alignment);
  return operand;
}

Watch Call::watch() {
  if (info_[next_].IsUndefined()) {
    ++next_;
  } else {
    cell_ = static_cast<WatchCell*>(
        hostArray("watch", sizeof(WatchCell), alignof(WatchCell)).address());
  }
  return {cell_, &connection_.queue().ending()};
}

Operand Call::operand(const char* name, size_t bytes, size_t alignment) {
  const Handle handle = integer(name);
  return inBuffer(name, handle, integer("an offset"), bytes, alignment);
}

Operand Call::inBuffer(const char* name, Handle handle, size_t offset, size_t bytes,
                       size_t alignment) {
  Operand operand{.buffer = connection_.buffer(handle), .offset = offset, .bytes = bytes};
  const size_t capacity = operand.buffer->bytes();
  if (offset > capacity || bytes > capacity - offset) {
    refuse(ErrorCode::Shape, name,
           "large enough for " + std::to_string(bytes) + " bytes at offset " +
               std::to_string(operand.offset) + ", but it has " + std::to_string(capacity));
  }
  requireAligned(operand, name, alignment);
  return operand;
}

void Call::begin(WatchCell& cell) {
  int32_t expected = WatchCell::kQueued;
  if (!cell.state.compare_exchange_strong(expected, WatchCell::kRunning)) {
    throw Error(ErrorCode::Aborted, "The call was aborted before it started.");
  }
}

Napi::Value Call::record(bool reported, Graph::Step step) {
  if (reported || !loans_.empty()) {
    throw Error(ErrorCode::Option, "A graph cannot record work that involves the host.");
  }
  connection_.graphs().open->add(std::move(step));
  return Napi::Number::New(env(), 0);
}

Napi::Value Call::submit(Task task) {
  const bool reported = task.reported;
  if (!blocks_.empty()) {
    task.run = [run = std::move(task.run), blocks = std::move(blocks_)] { return run(); };
  }
  const Ticket ticket = connection_.submit(std::move(task), std::move(loans_));
  // A reported task belongs to a call that may be asynchronous, and must not block.
  if (!reported) connection_.queue().throttle();
  return Napi::Number::New(env(), static_cast<double>(ticket));
}

}  // namespace batchlin::binding
