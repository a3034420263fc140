// softmax and cumsum, as LineParams lays them out.
#include "native/core/folds.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/strided/methods.h"
#include "native/cpu/strided/spans.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kTermsPerItem = 1 << 15;
constexpr double kCyclesPerTerm = 5;

// Running sums in float64. Those of float64 terms carry their rounding errors beside them.
template <class Stored>
Stored advance(FoldState& sum, Stored term) {
  const FoldState one{convert<double>(term), 0};
  if constexpr (std::is_same_v<Stored, double>) {
    sum = folds::CompensatedSum::merge(sum, one);
    // The rounding error of an infinite sum is NaN.
    return sum.extra == sum.extra ? sum.value + sum.extra : sum.value;
  } else {
    return convert<Stored>(sum.value += one.value);
  }
}

// Up to kBatch neighbouring lines, from their first terms.
template <class Stored>
void sumLines(const LineParams& p, const Stored* x, Stored* out, int64_t columns, double done) {
  FoldState sums[kBatch];
  std::fill_n(sums, columns, folds::Sum::none());
  const int64_t width = p.width, perLook = kTermsPerItem / columns;
  for (int64_t first = 0; first < p.length; first += perLook) {
    if (first > 0) p.watch.reach(done);
    const int64_t end = std::min(first + perLook, p.length);
    if (width == 1) {
      FoldState sum = sums[0];
      for (int64_t k = first; k < end; ++k) out[k] = advance(sum, x[k]);
      sums[0] = sum;
      continue;
    }
    for (int64_t k = first; k < end; ++k) {
      for (int64_t i = 0; i < columns; ++i) out[k * width + i] = advance(sums[i], x[k * width + i]);
    }
  }
}

}  // namespace

void cumsum(Context& context, const LineParams& params) {
  const int64_t across = ceilDiv(params.width, kBatch), groups = params.slabs * across;
  const int64_t terms = params.length * std::min(params.width, kBatch);
  withData({params.x, params.type}, [&]<class Stored>(Stored* x) {
    const auto sumGroups = [&](int64_t begin, int64_t end) {
      const FloatMode mode(Subnormals::Keep);
      for (int64_t group = begin; group < end; ++group) {
        const int64_t slab = across == 1 ? group : group / across;
        const int64_t left = (group - slab * across) * kBatch;
        const int64_t at = slab * params.length * params.width + left;
        sumLines(params, x + at, static_cast<Stored*>(params.out) + at,
                 std::min(kBatch, params.width - left), 1.0 * begin / groups);
      }
    };
    forStretches(context, params.watch, groups, ceilDiv(kTermsPerItem, terms),
                 kCyclesPerTerm * terms, sumGroups);
  });
}

void softmax(Context& context, const LineParams& params) {
  const Workspace<std::byte> scratch(context.memory, SoftmaxSteps::scratchBytes(params));
  const SoftmaxSteps steps(params, scratch.data());
  reduce(context, steps.measure);
  map(context, steps.weigh);
}

}  // namespace batchlin::cpu
