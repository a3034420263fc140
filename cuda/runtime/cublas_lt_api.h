// The part of cuBLASLt's binary interface that we call, which versions 12 and 13 share.
//
// Some toolkits come without cublasLt.h. Wherever it exists, the build checks this file against it.
#pragma once

#include <cuda_runtime.h>
#include <library_types.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace batchlin::cuda::lt {

struct Session;
struct Operation;
struct Layout;
struct Preference;

enum class Status : int { Success = 0, AllocationFailed = 3, NotSupported = 15 };
enum class Compute : int { Float32 = 68 };
enum class Transpose : int32_t { Yes = 1 };
enum class Reduction : uint32_t { None = 0, SeparatePass = 2 };
enum class OperationKey : int { TransposeA = 3 };
enum class PreferenceKey : int { WorkspaceBytes = 1, Reductions = 3 };
enum class AlgorithmKey : int { Id = 0, Splits = 2 };

struct Algorithm {
  uint64_t opaque[8];
};

struct Suggestion {
  Algorithm algorithm;
  size_t workspaceBytes;
  Status status;
  float waves;
  int reserved[4];
};

// Each member is the library's function of the same name after "cublasLt".
struct Api {
  size_t (*GetVersion)();
  const char* (*GetStatusName)(Status);
  Status (*Create)(Session**);
  Status (*Destroy)(Session*);
  Status (*MatmulDescCreate)(Operation**, Compute, cudaDataType scalars);
  Status (*MatmulDescSetAttribute)(Operation*, OperationKey, const void* value, size_t bytes);
  Status (*MatmulDescDestroy)(Operation*);
  Status (*MatrixLayoutCreate)(Layout**, cudaDataType, uint64_t rows, uint64_t columns, int64_t ld);
  Status (*MatrixLayoutDestroy)(Layout*);
  Status (*MatmulPreferenceCreate)(Preference**);
  Status (*MatmulPreferenceSetAttribute)(Preference*, PreferenceKey, const void* value,
                                         size_t bytes);
  Status (*MatmulPreferenceDestroy)(Preference*);
  Status (*MatmulAlgoGetHeuristic)(Session*, Operation*, Layout* a, Layout* b, Layout* c, Layout* d,
                                   Preference*, int wanted, Suggestion*, int* found);
  Status (*MatmulAlgoConfigGetAttribute)(const Algorithm*, AlgorithmKey, void* value, size_t bytes,
                                         size_t* written);
  Status (*Matmul)(Session*, Operation*, const void* alpha, const void* a, Layout*, const void* b,
                   Layout*, const void* beta, const void* c, Layout*, void* d, Layout*,
                   const Algorithm*, void* workspace, size_t workspaceBytes, cudaStream_t);
};

// clang-format off
#define BATCHLIN_EACH_LT_FUNCTION(apply) \
  apply(GetStatusName) apply(Create) apply(Destroy) apply(MatmulDescCreate) \
  apply(MatmulDescSetAttribute) apply(MatmulDescDestroy) apply(MatrixLayoutCreate) \
  apply(MatrixLayoutDestroy) apply(MatmulPreferenceCreate) apply(MatmulPreferenceSetAttribute) \
  apply(MatmulPreferenceDestroy) apply(MatmulAlgoGetHeuristic) apply(Matmul) \
  apply(GetVersion) apply(MatmulAlgoConfigGetAttribute)
// clang-format on

}  // namespace batchlin::cuda::lt

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>

namespace batchlin::cuda::lt::conformance {

// A type as the calling convention sees it.
template <typename T>
using Passed = std::conditional_t<std::is_pointer_v<T>, void*,
                                  std::conditional_t<std::is_enum_v<T>, char[sizeof(T)], T>>;

template <typename...>
struct Signature {};

template <typename Result, typename... Arguments>
Signature<Passed<Result>, Passed<Arguments>...> signatureOf(Result (*)(Arguments...));

#define BATCHLIN_SAME_SIGNATURE(name) \
  static_assert(                      \
      std::is_same_v<decltype(signatureOf(Api::name)), decltype(signatureOf(cublasLt##name))>);
BATCHLIN_EACH_LT_FUNCTION(BATCHLIN_SAME_SIGNATURE)
#undef BATCHLIN_SAME_SIGNATURE

constexpr bool same(auto ours, auto theirs) {
  return sizeof ours == sizeof theirs && static_cast<int>(ours) == static_cast<int>(theirs);
}

static_assert(same(Status::Success, CUBLAS_STATUS_SUCCESS));
static_assert(same(Status::AllocationFailed, CUBLAS_STATUS_ALLOC_FAILED));
static_assert(same(Status::NotSupported, CUBLAS_STATUS_NOT_SUPPORTED));
static_assert(same(Compute::Float32, CUBLAS_COMPUTE_32F));
static_assert(same(Transpose::Yes, CUBLAS_OP_T));
static_assert(same(Reduction::None, CUBLASLT_REDUCTION_SCHEME_NONE));
static_assert(same(Reduction::SeparatePass, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
static_assert(same(OperationKey::TransposeA, CUBLASLT_MATMUL_DESC_TRANSA));
static_assert(same(PreferenceKey::WorkspaceBytes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES));
static_assert(same(PreferenceKey::Reductions, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK));
static_assert(same(AlgorithmKey::Id, CUBLASLT_ALGO_CONFIG_ID));
static_assert(same(AlgorithmKey::Splits, CUBLASLT_ALGO_CONFIG_SPLITK_NUM));

using Result = cublasLtMatmulHeuristicResult_t;
static_assert(sizeof(Algorithm) == sizeof(cublasLtMatmulAlgo_t));
static_assert(sizeof(Suggestion) == sizeof(Result) && alignof(Suggestion) == alignof(Result));
static_assert(offsetof(Suggestion, algorithm) == offsetof(Result, algo));
static_assert(offsetof(Suggestion, workspaceBytes) == offsetof(Result, workspaceSize));
static_assert(offsetof(Suggestion, status) == offsetof(Result, state));

}  // namespace batchlin::cuda::lt::conformance
#endif
