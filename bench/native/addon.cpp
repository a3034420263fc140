// Binds the testkit to Node.js; test/support/testkit.ts gives the types. Each function takes one
// object of named fields and is synchronous. Device addresses are trusted: this is never shipped.
#include <napi.h>

#include <map>
#include <string>
#include <vector>

#include "bench/native/openblas.h"

#ifdef BATCHLIN_WITH_CUDA
#include "bench/native/check.h"
#include "bench/native/cusolver.h"
#include "bench/native/generate.h"
#include "bench/native/memory.h"
#include "bench/native/residual.h"
#endif

namespace testkit {
namespace {

class Fields {
 public:
  explicit Fields(Napi::Value value)
      : object_(value.IsUndefined() ? Napi::Object::New(value.Env()) : value.ToObject()) {}

  Napi::Env env() const { return object_.Env(); }
  Napi::Value operator[](const char* name) const { return object_.Get(name); }
  double number(const char* name) const { return (*this)[name].As<Napi::Number>().DoubleValue(); }
  bool flag(const char* name) const { return (*this)[name].As<Napi::Boolean>().Value(); }
  int64_t count(const char* name) const {
    const int64_t value = (*this)[name].As<Napi::Number>().Int64Value();
    if (value < 1) throw std::runtime_error(std::string(name) + " must be at least 1");
    return value;
  }
  int order() const { return static_cast<int>(count("n")); }

 private:
  Napi::Object object_;
};

Napi::Value bindOpenblasVersion(const Fields& fields) {
  return Napi::String::New(fields.env(), openblasVersion());
}

template <typename T>
double runOpenblasOn(const OpenblasCall& call, Napi::TypedArray input, Napi::TypedArray work) {
  const size_t bytes = call.batch * call.n * call.n * sizeof(T);
  if (input.ByteLength() != bytes || work.ByteLength() != bytes) {
    throw std::runtime_error("input and work must each hold batch * n * n elements of one type");
  }
  return runOpenblas(call, input.As<Napi::TypedArrayOf<T>>().Data(),
                     work.As<Napi::TypedArrayOf<T>>().Data());
}

Napi::Value bindRunOpenblas(const Fields& fields) {
  OpenblasCall call{fields.count("batch"), fields.order(), fields.flag("upper"),
                    static_cast<int>(fields.count("threads")), fields.flag("spread")};
  if (!fields["routine"].IsUndefined()) call.routine = fields["routine"].ToString();
  const auto input = fields["input"].As<Napi::TypedArray>();
  const auto work = fields["work"].As<Napi::TypedArray>();
  const bool single = input.TypedArrayType() == napi_float32_array;
  return Napi::Number::New(fields.env(), single ? runOpenblasOn<float>(call, input, work)
                                                : runOpenblasOn<double>(call, input, work));
}

#ifdef BATCHLIN_WITH_CUDA

template <typename T>
T* address(Napi::Value value) {
  bool lossless = false;
  return reinterpret_cast<T*>(value.As<Napi::BigInt>().Uint64Value(&lossless));
}

template <typename T>
std::vector<T*> addresses(Napi::Value value) {
  const auto list = value.As<Napi::Array>();
  std::vector<T*> result;
  for (uint32_t i = 0; i < list.Length(); ++i) result.push_back(address<T>(list.Get(i)));
  return result;
}

Recipe recipeOf(const Fields& fields) {
  static const std::map<std::string, Pattern> patterns = {
      {"covariance", Pattern::Covariance},
      {"lowRank", Pattern::LowRank},
      {"spectrum", Pattern::Spectrum},
      {"kernel", Pattern::Kernel},
      {"sortedKernel", Pattern::SortedKernel},
      {"diagonal", Pattern::Diagonal},
      {"tridiagonal", Pattern::Tridiagonal},
      {"equicorrelated", Pattern::Equicorrelated},
      {"arrow", Pattern::Arrow},
  };
  const std::string name = fields["pattern"].ToString();
  if (!patterns.contains(name)) throw std::runtime_error("unknown pattern " + name);
  return {patterns.at(name), fields.number("parameter"), fields.number("noise"),
          fields.number("scale"), fields.number("decades")};
}

template <typename T>
Napi::Value bindGenerate(const Fields& fields) {
  generate(address<T>(fields["a"]), fields.count("batch"), fields.order(),
           recipeOf(Fields(fields["recipe"])), static_cast<uint64_t>(fields.number("seed")));
  return fields.env().Undefined();
}

template <typename T>
Napi::Value bindInspect(const Fields& fields) {
  const int64_t batch = fields.count("batch");
  auto rho = Napi::Float32Array::New(fields.env(), batch);
  auto forms = Napi::Uint8Array::New(fields.env(), batch);
  inspect(address<T>(fields["a"]), address<T>(fields["factor"]), batch, fields.order(),
          fields.flag("upper"), rho.Data(), reinterpret_cast<Form*>(forms.Data()));
  auto result = Napi::Object::New(fields.env());
  result.Set("rho", rho);
  result.Set("forms", forms);
  return result;
}

template <typename T>
Napi::Value bindBackwardError(const Fields& fields) {
  const double error =
      backwardError(address<T>(fields["a"]), address<T>(fields["x"]), address<T>(fields["b"]),
                    fields.count("batch"), fields.order(), static_cast<int>(fields.count("k")));
  return Napi::Number::New(fields.env(), error);
}

template <typename T>
Napi::Value bindFill(const Fields& fields) {
  fill(address<T>(fields["data"]), fields.count("count"), static_cast<T>(fields.number("value")));
  return fields.env().Undefined();
}

template <typename T>
Napi::Value bindPoisonUnread(const Fields& fields) {
  poisonUnread(address<T>(fields["a"]), fields.count("batch"), fields.order(),
               fields.flag("upper"));
  return fields.env().Undefined();
}

template <typename T>
Napi::Value bindFingerprint(const Fields& fields) {
  const int64_t words = fields.count("count") * sizeof(T) / sizeof(uint32_t);
  const uint64_t hash = fingerprint(address<uint32_t>(fields["data"]), words);
  return Napi::BigInt::New(fields.env(), hash);
}

Napi::Value bindFlushCache(const Fields& fields) {
  flushCache();
  return fields.env().Undefined();
}

template <typename T>
Napi::Value bindTimeCopy(const Fields& fields) {
  const double time = timeCopy(address<T>(fields["to"]), address<T>(fields["from"]),
                               fields.count("count") * sizeof(T));
  return Napi::Number::New(fields.env(), time);
}

Napi::Value bindCusolverVersion(const Fields& fields) {
  return Napi::String::New(fields.env(), cusolverVersion());
}

template <typename T>
Napi::Value bindRunCusolver(const Fields& fields) {
  const CusolverCall call{fields.count("batch"), fields.order(), fields.flag("upper"),
                          fields.count("perCall")};
  const std::vector<T*> inputs = addresses<T>(fields["inputs"]);
  const std::vector<T*> work = addresses<T>(fields["work"]);
  if (inputs.empty() || inputs.size() != work.size()) {
    throw std::runtime_error("inputs and work must be lists of one length, at least 1");
  }
  auto info = Napi::Int32Array::New(fields.env(), call.batch);
  auto result = Napi::Object::New(fields.env());
  result.Set("milliseconds", runCusolver(call, inputs, work, info.Data()));
  result.Set("info", info);
  return result;
}

template <typename T>
Napi::Value bindSolveWithCusolver(const Fields& fields) {
  const double time = solveWithCusolver(address<T>(fields["a"]), address<T>(fields["b"]),
                                        address<T>(fields["work"]), address<T>(fields["x"]),
                                        fields.order(), fields.flag("upper"));
  return Napi::Number::New(fields.env(), time);
}

using Binding = Napi::Value(const Fields&);

template <Binding* forFloat32, Binding* forFloat64>
Napi::Value byDtype(const Fields& fields) {
  const std::string dtype = fields["dtype"].ToString();
  if (dtype == "float32") return forFloat32(fields);
  if (dtype == "float64") return forFloat64(fields);
  throw std::runtime_error("dtype must be float32 or float64, not " + dtype);
}

#endif

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  const auto define = [&](const char* name, Napi::Value (*body)(const Fields&)) {
    const auto call = [body](const Napi::CallbackInfo& info) {
      try {
        return body(Fields(info[0]));
      } catch (const std::runtime_error& error) {
        throw Napi::Error::New(info.Env(), error.what());
      }
    };
    exports.Set(name, Napi::Function::New(env, call, name));
  };
  define("openblasVersion", bindOpenblasVersion);
  define("runOpenblas", bindRunOpenblas);
#ifdef BATCHLIN_WITH_CUDA
  define("generate", byDtype<bindGenerate<float>, bindGenerate<double>>);
  define("inspect", byDtype<bindInspect<float>, bindInspect<double>>);
  define("backwardError", byDtype<bindBackwardError<float>, bindBackwardError<double>>);
  define("fill", byDtype<bindFill<float>, bindFill<double>>);
  define("poisonUnread", byDtype<bindPoisonUnread<float>, bindPoisonUnread<double>>);
  define("fingerprint", byDtype<bindFingerprint<float>, bindFingerprint<double>>);
  define("flushCache", bindFlushCache);
  define("timeCopy", byDtype<bindTimeCopy<float>, bindTimeCopy<double>>);
  define("cusolverVersion", bindCusolverVersion);
  define("runCusolver", byDtype<bindRunCusolver<float>, bindRunCusolver<double>>);
  define("solveWithCusolver", byDtype<bindSolveWithCusolver<float>, bindSolveWithCusolver<double>>);
#endif
  return exports;
}

}  // namespace

NODE_API_MODULE(batchlin_testkit, initialize)

}  // namespace testkit
