// Each handle and each external ArrayBuffer holds one reference to its block.
#include "native/binding/blocks.h"

#include <memory>
#include <utility>

#include "native/core/host_block.h"

namespace batchlin::binding {
namespace {

constexpr napi_type_tag kBlockTag = {0x6261746368'6c696e, 0x686f7374'626c6f63};

struct BlockHandle {
  std::shared_ptr<HostBlock> block;  // Null once dropped.
  bool committed = false;
};

struct View {
  std::shared_ptr<HostBlock> block;
  Napi::FunctionReference onGone;  // May be empty.
};

BlockHandle& handleOf(Napi::Value value) {
  bool tagged = false;
  if (value.IsExternal()) napi_check_object_type_tag(value.Env(), value, &kBlockTag, &tagged);
  if (!tagged) throw Napi::TypeError::New(value.Env(), "Expected block to be a block's handle.");
  return *value.As<Napi::External<BlockHandle>>().Data();
}

// Runs once no ArrayBuffer has the memory: not even one that it was transferred to.
void finalizeView(napi_env env, void*, void* hint) {
  const std::unique_ptr<View> view(static_cast<View*>(hint));
  view->block.reset();
  napi_value callback = nullptr, receiver = nullptr;
  if (view->onGone.IsEmpty()) return;
  if (napi_get_reference_value(env, view->onGone, &callback) != napi_ok || !callback) return;
  napi_get_undefined(env, &receiver);
  // This fails while the environment is being torn down, when nobody is left to tell.
  napi_call_function(env, receiver, callback, 0, nullptr, nullptr);
}

Napi::Value viewBlock(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  auto view = std::make_unique<View>();
  view->block = handleOf(info[0]).block;
  const int64_t bytes = info[1].As<Napi::Number>().Int64Value();
  if (!view->block || bytes < 0 || static_cast<uint64_t>(bytes) > view->block->bytes()) {
    throw Napi::RangeError::New(env, "Expected a live block that is large enough for the view.");
  }
  if (info[2].IsFunction()) view->onGone = Napi::Persistent(info[2].As<Napi::Function>());

  napi_value buffer = nullptr;
  const napi_status status = napi_create_external_arraybuffer(env, view->block->data(), bytes,
                                                              finalizeView, view.get(), &buffer);
  if (status == napi_no_external_buffers_allowed) return env.Undefined();
  // From here the finalizer owns the view: Node runs it even when it refuses the length.
  static_cast<void>(view.release());
  NAPI_THROW_IF_FAILED(env, status, Napi::Value());
  return Napi::Value(env, buffer);
}

void dropBlock(const Napi::CallbackInfo& info) { handleOf(info[0]).block.reset(); }

Napi::Value detach(const Napi::CallbackInfo& info) {
  auto buffer = info[0].As<Napi::ArrayBuffer>();
  const bool attached = !buffer.IsDetached();
  if (attached) buffer.Detach();
  return Napi::Boolean::New(info.Env(), attached);
}

Napi::Value pinnedBytes(const Napi::CallbackInfo& info) {
  return Napi::Number::New(info.Env(), static_cast<double>(HostBlock::liveBytes()));
}

}  // namespace

Napi::Value reserveBlock(Call& call) {
  const size_t bytes = call.integer("bytes");
  auto handle = std::make_unique<BlockHandle>();
  handle->block = HostBlock::reserve(bytes, call.integer("limit"));
  const auto external = Napi::External<BlockHandle>::New(
      call.env(), handle.get(), [](Napi::Env, BlockHandle* dead) { delete dead; });
  static_cast<void>(handle.release());
  external.TypeTag(&kBlockTag);
  return external;
}

Napi::Value commitBlock(Call& call) {
  const bool reported = call.flag("reported");
  BlockHandle& handle = handleOf(call.value());
  if (!handle.block || std::exchange(handle.committed, true)) {
    throw Error(ErrorCode::Option, "Expected a live block that has not been committed.");
  }
  return call.enqueue(reported, these(), these(),
                      [block = handle.block](Backend& backend) { block->commit(backend); });
}

void exportBlockFunctions(Napi::Env env, Napi::Object exports) {
  exports["viewBlock"] = Napi::Function::New<viewBlock>(env);
  exports["dropBlock"] = Napi::Function::New<dropBlock>(env);
  exports["detach"] = Napi::Function::New<detach>(env);
  exports["pinnedBytes"] = Napi::Function::New<pinnedBytes>(env);
}

}  // namespace batchlin::binding
