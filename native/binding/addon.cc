// What the addon exports. lib/runtime/addon.ts holds the matching types.
#include <napi.h>

#include <algorithm>
#include <climits>

#include "native/binding/bind.h"
#include "native/binding/blocks.h"
#include "native/binding/call.h"
#include "native/binding/connection.h"
#include "native/binding/graphs.h"
#include "native/binding/operations.h"
#include "native/core/crossings.h"
#include "native/ops/cholesky.h"
#include "native/ops/experts.h"
#include "native/ops/factors.h"
#include "native/ops/feed_forward.h"
#include "native/ops/gather.h"
#include "native/ops/join.h"
#include "native/ops/linear.h"
#include "native/ops/lines.h"
#include "native/ops/lu.h"
#include "native/ops/matmul.h"
#include "native/ops/pivoted.h"
#include "native/ops/qr.h"
#include "native/ops/segments.h"
#include "native/ops/solve.h"
#include "native/ops/spectra.h"
#include "native/ops/strided.h"
#include "native/ops/top_k.h"
#include "native/ops/weights.h"

namespace batchlin::binding {
namespace {

Napi::Value toNumber(Napi::Env env, uint64_t value) {
  return Napi::Number::New(env, static_cast<double>(value));
}

Napi::Value toObject(Napi::Env env, const DeviceFacts& facts) {
  Napi::Object object = Napi::Object::New(env);
  object["name"] = facts.name;
  object["totalMemory"] = toNumber(env, facts.totalMemory);
  object["threads"] = facts.threads;
  object["simd"] = facts.simd;
  object["computeCapability"] = facts.computeCapability;
  object["multiprocessors"] = facts.multiprocessors;
  object["sharedMemoryPerBlock"] = facts.sharedMemoryPerBlock;
  object["hopper"] = facts.hopper;
  object["float64Slowdown"] = facts.float64Slowdown;
  object["timeLimit"] = facts.timeLimit;
  object["cublasLt"] = facts.cublasLt;
  object["cublasLtVersion"] = facts.cublasLtVersion;
  object["cublasLtFault"] = facts.cublasLtFault;
  object["unusable"] = facts.unusable;
  return object;
}

Napi::Value toObject(Napi::Env env, const Outcome& outcome) {
  Napi::Object object = Napi::Object::New(env);
  object["ticket"] = toNumber(env, outcome.ticket);
  object["value"] = outcome.value;
  if (outcome.failure) {
    object["code"] = codeName(outcome.failure->code);
    object["message"] = outcome.failure->message;
  }
  return object;
}

template <class Item>
Napi::Value toArray(Napi::Env env, const std::vector<Item>& items) {
  Napi::Array array = Napi::Array::New(env, items.size());
  for (uint32_t i = 0; i < items.size(); ++i) array[i] = toObject(env, items[i]);
  return array;
}

Napi::Value open(Call& call) {
  const auto ordinal = static_cast<int>(call.integer("ordinal", -1, INT_MAX));
  return toNumber(call.env(), call.connection().open(ordinal));
}

Napi::Value listCards(Call& call) { return toNumber(call.env(), call.connection().listCuda()); }

Napi::Value facts(Call& call) { return toArray(call.env(), call.connection().facts()); }

Napi::Value sharesHostMemory(Call& call) {
  return Napi::Boolean::New(call.env(), call.connection().backend().sharesHostMemory());
}

Napi::Value memory(Call& call) {
  const MemoryUse use = call.connection().backend().memory();
  Napi::Object object = Napi::Object::New(call.env());
  object["live"] = toNumber(call.env(), use.live);
  object["peak"] = toNumber(call.env(), use.peak);
  object["cached"] = toNumber(call.env(), use.cached);
  return object;
}

Napi::Value createBuffer(Call& call) {
  return toNumber(call.env(), call.connection().createBuffer(call.integer("bytes")));
}

Napi::Value collect(Call& call) { return toArray(call.env(), call.connection().collect()); }

Napi::Value hasOutcomes(Call& call) {
  return Napi::Boolean::New(call.env(), call.connection().queue().hasOutcomes());
}

Napi::Value loss(Call& call) {
  const Failure* const failure = call.connection().queue().loss();
  return failure ? Napi::String::New(call.env(), failure->message) : call.env().Undefined();
}

void waitFor(Call& call) {
  const Ticket ticket = call.integer("ticket");
  const WorkQueue::Grace patience{call.integer("milliseconds", 0, INT_MAX)};
  call.connection().queue().waitFor(ticket,
                                    patience.count() ? std::optional(patience) : std::nullopt);
}

void releaseBuffer(Call& call) { call.connection().releaseBuffer(call.integer("handle")); }
void setPolling(Call& call) { call.connection().queue().setPolling(call.flag("polling")); }
void hold(Call& call) { call.connection().queue().hold(); }
void resume(Call& call) { call.connection().queue().resume(); }
void park(Call& call) { call.connection().park(); }
void close(Call& call) { call.connection().close(); }

template <auto Function>
Connection::PropertyDescriptor method(const char* name) {
  return Connection::InstanceMethod<&Connection::dispatch<Function>>(name);
}

Napi::Value countCrossings(const Napi::CallbackInfo& info) {
  Napi::Object counts = Napi::Object::New(info.Env());
  counts["copies"] = static_cast<double>(crossings.copies);
  counts["waits"] = static_cast<double>(crossings.waits);
  return counts;
}

void adjustExternalMemory(const Napi::CallbackInfo& info) {
  // Recent versions of V8 treat a single step of tens of gigabytes as a fatal mistake.
  constexpr int64_t kLargestStep = int64_t{1} << 34;
  int64_t left = std::clamp(info[0].As<Napi::Number>().Int64Value(), -kMostExact, kMostExact);
  while (left != 0) {
    const int64_t step = std::clamp(left, -kLargestStep, kLargestStep);
    Napi::MemoryManagement::AdjustExternalMemory(info.Env(), step);
    left -= step;
  }
}

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  const std::vector<Connection::PropertyDescriptor> methods = {
      method<open>("open"),
      method<listCards>("listCuda"),
      method<facts>("facts"),
      method<sharesHostMemory>("sharesHostMemory"),
      method<memory>("memory"),
      method<createBuffer>("createBuffer"),
      method<releaseBuffer>("releaseBuffer"),
      method<reserveBlock>("reserveBlock"),
      method<commitBlock>("commitBlock"),
      method<collect>("collect"),
      method<hasOutcomes>("hasOutcomes"),
      method<setPolling>("setPolling"),
      method<loss>("loss"),
      method<waitFor>("waitFor"),
      method<hold>("hold"),
      method<resume>("resume"),
      method<park>("park"),
      method<close>("close"),
      method<beginGraph>("beginGraph"),
      method<pauseGraph>("pauseGraph"),
      method<endGraph>("endGraph"),
      method<replayGraph>("replayGraph"),
      method<releaseGraph>("releaseGraph"),
      method<synchronize>("synchronize"),
      method<command<&Backend::resetPeak>>("resetPeak"),
      method<command<&Backend::startTimer>>("startTimer"),
      method<command<&Backend::stopTimer>>("stopTimer"),
      method<command<&Backend::crash>>("crash"),
      method<limitMemory>("limitMemory"),
      method<setThreads>("setThreads"),
      method<upload>("upload"),
      method<download>("download"),
      method<copy>("copy"),
      method<zero>("zero"),
      method<address>("address"),
      method<packedBytes>("packedBytes"),
      method<bind<ops::CheckSymmetric>>("checkSymmetric"),
      method<bind<ops::Cholesky>>("cholesky"),
      method<bind<ops::ConvertBlocks>>("convertBlocks"),
      method<bind<ops::Eigh>>("eigh"),
      method<bind<ops::Experts>>("experts"),
      method<bind<ops::FeedForward>>("feedForward"),
      method<bind<ops::Linear>>("linear"),
      method<bind<ops::LogDet>>("logDet"),
      method<bind<ops::Lstsq>>("lstsq"),
      method<bind<ops::Lu>>("lu"),
      method<bind<ops::LuSolve>>("luSolve"),
      method<bind<ops::General>>("general"),
      method<bind<ops::Map>>("map"),
      method<bind<ops::Matmul>>("matmul"),
      method<bind<ops::PackWeights>>("packWeights"),
      method<bind<ops::Pinv>>("pinv"),
      method<bind<ops::Pivoted>>("pivoted"),
      method<bind<ops::Reduce>>("reduce"),
      method<bind<ops::Gather>>("gather"),
      method<bind<ops::Join>>("join"),
      method<bind<ops::Softmax>>("softmax"),
      method<bind<ops::Cumsum>>("cumsum"),
      method<bind<ops::Router>>("router"),
      method<bind<ops::Segments>>("segments"),
      method<bind<ops::Solve>>("solve"),
      method<bind<ops::Svd>>("svd"),
      method<bind<ops::Qr>>("qr"),
      method<bind<ops::TopK>>("topK"),
      method<bind<ops::Update>>("update"),
  };
  exports["Connection"] = Connection::DefineClass(env, "Connection", methods);
  exports["adjustExternalMemory"] = Napi::Function::New<adjustExternalMemory>(env);
  exports["crossings"] = Napi::Function::New<countCrossings>(env);
  exportBlockFunctions(env, exports);
  return exports;
}

}  // namespace

template <auto Function>
Napi::Value Connection::dispatch(const Napi::CallbackInfo& info) {
  try {
    Call call(*this, info);
    if constexpr (std::is_void_v<decltype(Function(call))>) {
      Function(call);
      return info.Env().Undefined();
    } else {
      return Function(call);
    }
  } catch (const Napi::Error&) {
    throw;
  } catch (...) {
    throw toJavaScript(currentFailure());
  }
}

NODE_API_MODULE(batchlin, initialize)

}  // namespace batchlin::binding
