// Describes our row-major product to cuBLASLt, and remembers its choice of algorithm by shape.
//
// cuBLASLt is column-major, so it is asked for Cᵀ = B Aᵀ. To it, our B is [depth × columns] and
// needs transposing, and our A is [depth × rows] and does not: the one form that FP8 supports.
#include "cuda/runtime/cublas_lt.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>

#include "cuda/runtime/cublas_lt_api.h"
#include "cuda/runtime/cublas_lt_loader.h"
#include "cuda/runtime/diagnosis.h"
#include "cuda/runtime/handle.h"
#include "cuda/runtime/memory_pool.h"
#include "native/core/error.h"

namespace batchlin::cuda {
namespace {

constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20;  // What Hopper's kernels can make use of.
constexpr size_t kMostRecipes = 4096;
constexpr int kSuggestions = 8;
constexpr int64_t kExtentMultiple = 128;
constexpr uintptr_t kAlignment = 256;  // What the heuristic assumes unless told otherwise.

template <typename Object, lt::Status (*lt::Api::*entry)(Object*)>
void destroy(Object* object) {
  (lt::api().*entry)(object);
}

template <typename Object, auto entry>
using Owned = Handle<Object*, destroy<Object, entry>>;
using Layout = Owned<lt::Layout, &lt::Api::MatrixLayoutDestroy>;

void check(lt::Status status, const char* action) {
  if (status == lt::Status::Success) return;
  // cuBLASLt has no status for a dead context.
  if (const cudaError_t cause = cudaDeviceSynchronize(); isFatal(cause)) cuda::check(cause, action);
  throw Error(status == lt::Status::AllocationFailed ? ErrorCode::OutOfMemory : ErrorCode::Device,
              std::string("cuBLASLt failed (") + action + "): " + lt::api().GetStatusName(status));
}

std::string describe(const Gemm& gemm) {
  return std::string(gemm.operand == Operand::Float16 ? "FP16" : "FP8") + " product of " +
         std::to_string(gemm.rows) + " x " + std::to_string(gemm.columns) + " x " +
         std::to_string(gemm.depth);
}

void requireAligned(const Gemm& gemm) {
  bool aligned = true;
  for (const int64_t extent : {gemm.rows, gemm.columns, gemm.depth, gemm.lda, gemm.ldb, gemm.ldc}) {
    aligned &= extent > 0 && extent % kExtentMultiple == 0;
  }
  for (const void* operand : {gemm.a, gemm.b, static_cast<const void*>(gemm.c)}) {
    aligned &= reinterpret_cast<uintptr_t>(operand) % kAlignment == 0;
  }
  if (aligned) return;
  throw Error(ErrorCode::Shape, "The " + describe(gemm) +
                                    " needs extents that are positive multiples of 128 and "
                                    "operands aligned to 256 bytes.");
}

Layout rowMajor(cudaDataType type, int64_t rows, int64_t columns, int64_t ld) {
  Layout layout;
  check(lt::api().MatrixLayoutCreate(layout.receive(), type, columns, rows, ld),
        "describing a matrix");
  return layout;
}

int32_t attributeOf(const lt::Algorithm& algorithm, lt::AlgorithmKey key) {
  int32_t value = 0;
  size_t written = 0;
  check(lt::api().MatmulAlgoConfigGetAttribute(&algorithm, key, &value, sizeof value, &written),
        "looking at an algorithm");
  return value;
}

// From version 12.6.3, algorithm 66 can give wrong results with split-K (NVIDIA's issue 6580689).
bool isSound(const lt::Algorithm& algorithm) {
  if (lt::library().version < 120603 || attributeOf(algorithm, lt::AlgorithmKey::Id) != 66)
    return true;
  const int32_t splits = attributeOf(algorithm, lt::AlgorithmKey::Splits);
  return splits == 0 || splits == 1;
}

// All that a product of one shape needs but its pointers.
struct Recipe {
  Layout a, b, c;
  std::optional<lt::Algorithm> algorithm;  // None if no sound one is offered.
};

auto shapeOf(const Gemm& gemm) {
  return std::tuple(gemm.operand, gemm.rows, gemm.columns, gemm.depth, gemm.lda, gemm.ldb, gemm.ldc,
                    std::max(gemm.plannedRows, gemm.rows));
}

}  // namespace

class CublasLt::State {
 public:
  State() {
    check(api_.Create(session_.receive()), "starting");

    // The defaults are what we want of the rest: no scales, no fast FP8 accumulation, no epilogue.
    check(api_.MatmulDescCreate(operation_.receive(), lt::Compute::Float32, CUDA_R_32F),
          "describing the product");
    const lt::Transpose transpose = lt::Transpose::Yes;
    check(api_.MatmulDescSetAttribute(operation_.get(), lt::OperationKey::TransposeA, &transpose,
                                      sizeof transpose),
          "describing the product");

    check(api_.MatmulPreferenceCreate(preference_.receive()), "stating preferences");
    prefer(lt::PreferenceKey::WorkspaceBytes, kWorkspaceBytes);
  }

  void multiply(const Context& context, const Gemm& gemm) {
    const Recipe& recipe = recipeFor(gemm);
    if (!recipe.algorithm) return multiplyByHalves(context, gemm);
    const Workspace workspace(context.pool, kWorkspaceBytes);
    const float beta = gemm.accumulate ? 1 : 0;
    check(api_.Matmul(session_.get(), operation_.get(), &gemm.scale, gemm.b, recipe.b.get(), gemm.a,
                      recipe.a.get(), &beta, gemm.c, recipe.c.get(), gemm.c, recipe.c.get(),
                      &*recipe.algorithm, workspace.data(), kWorkspaceBytes, context.stream),
          "multiplying");
  }

 private:
  // A small result of a long sum may be offered only split-K. Shorter sums are not.
  void multiplyByHalves(const Context& context, const Gemm& gemm) {
    constexpr int64_t kUnit = kAlignment;  // Of terms, so that the second half is aligned too.
    if (gemm.depth <= kUnit) {
      throw Error(ErrorCode::Device,
                  "cuBLASLt has no algorithm for the " + describe(gemm) +
                      " on this card. Install a newer one, or turn the cublasLt switch off.");
    }
    Gemm first = gemm, second = gemm;
    first.depth = (gemm.depth / 2 + kUnit - 1) / kUnit * kUnit;
    const int64_t skipped = first.depth * (gemm.operand == Operand::Float16 ? 2 : 1);
    second.depth -= first.depth;
    second.a = static_cast<const std::byte*>(gemm.a) + skipped;
    second.b = static_cast<const std::byte*>(gemm.b) + skipped;
    second.accumulate = true;
    multiply(context, first);
    multiply(context, second);
  }

  template <typename Value>
  void prefer(lt::PreferenceKey key, Value value) {
    check(api_.MatmulPreferenceSetAttribute(preference_.get(), key, &value, sizeof value),
          "stating preferences");
  }

  const Recipe& recipeFor(const Gemm& gemm) {
    const auto shape = shapeOf(gemm);
    if (const auto found = recipes_.find(shape); found != recipes_.end()) return found->second;
    // Queued products no longer need their descriptors, and the heuristic will choose alike again.
    if (recipes_.size() == kMostRecipes) recipes_.clear();
    return recipes_.emplace(shape, makeRecipe(gemm)).first->second;
  }

  Recipe makeRecipe(const Gemm& gemm) {
    const cudaDataType type = gemm.operand == Operand::Float16 ? CUDA_R_16F : CUDA_R_8F_E4M3;
    Layout a = rowMajor(type, gemm.rows, gemm.depth, gemm.lda);
    Layout b = rowMajor(type, gemm.columns, gemm.depth, gemm.ldb);
    Layout c = rowMajor(CUDA_R_32F, gemm.rows, gemm.columns, gemm.ldc);
    const int64_t planned = std::max(gemm.plannedRows, gemm.rows);
    const Layout wholeA = rowMajor(type, planned, gemm.depth, gemm.lda);
    const Layout wholeC = rowMajor(CUDA_R_32F, planned, gemm.columns, gemm.ldc);
    // Split-K is allowed only where a second pass adds up the parts, with no atomics.
    for (const lt::Reduction reduction : {lt::Reduction::SeparatePass, lt::Reduction::None}) {
      prefer(lt::PreferenceKey::Reductions, reduction);
      lt::Suggestion best[kSuggestions]{};
      int found = 0;
      const lt::Status status = api_.MatmulAlgoGetHeuristic(
          session_.get(), operation_.get(), b.get(), wholeA.get(), wholeC.get(), wholeC.get(),
          preference_.get(), kSuggestions, best, &found);
      if (status != lt::Status::NotSupported) check(status, "choosing an algorithm");
      for (const lt::Suggestion& one : std::span(best, found)) {
        if (one.status != lt::Status::Success || !isSound(one.algorithm)) continue;
        return {std::move(a), std::move(b), std::move(c), one.algorithm};
      }
    }
    return {std::move(a), std::move(b), std::move(c), std::nullopt};
  }

  const lt::Api& api_ = lt::api();
  Owned<lt::Session, &lt::Api::Destroy> session_;
  Owned<lt::Operation, &lt::Api::MatmulDescDestroy> operation_;
  Owned<lt::Preference, &lt::Api::MatmulPreferenceDestroy> preference_;
  std::map<decltype(shapeOf(Gemm{})), Recipe> recipes_;
};

CublasLt::CublasLt() = default;
CublasLt::~CublasLt() = default;

void CublasLt::multiply(const Context& context, const Gemm& gemm) {
  requireAligned(gemm);
  if (!state_) state_ = std::make_unique<State>();
  state_->multiply(context, gemm);
}

}  // namespace batchlin::cuda
