// The generic reduction along one axis, as ReduceParams defines it.
//
// The axis is cut into segments of a length that the shape fixes, whose states are merged in order,
// so the bits do not depend on the number of threads.
#include <functional>

#include "native/core/folds.h"
#include "native/cpu/context.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/strided/dense_fold.h"
#include "native/cpu/strided/spans.h"
#include "native/cpu/strided/special.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kSegment = 8 * kBatch;
constexpr int64_t kShortRun = 32;  // A loop over fewer elements costs more to start than to run.
constexpr int kChains = 4;         // Independent states, which hide the latency of a merge.
constexpr int64_t kTermsPerItem = 16 * kSegment;
constexpr double kCyclesPerTerm = 4;

// Reads a batch of terms: the values of one input, or the squared differences of two.
class TermReader {
 public:
  explicit TermReader(ReduceOp op) : paired_(inputsOf(op) == 2) {}

  const double* read(const Span& span, const Strided (&inputs)[2], int64_t shiftA, int64_t shiftB) {
    const double* a = readSpan(span, inputs[0], shiftA, a_);
    if (!paired_) return a;
    const double* b = readSpan(span, inputs[1], shiftB, b_);
    for (int64_t i = 0; i < span.count; ++i) a_[i] = (a[i] - b[i]) * (a[i] - b[i]);
    return a_;
  }

 private:
  const bool paired_;
  double a_[kBatch], b_[kBatch];
};

// Folds terms [begin, end) of one output after another.
template <class Fold>
void foldAlong(const ReduceParams& params, const Span& outputs, int64_t begin, int64_t end,
               FoldState* states) {
  const Axes axis{.sizes = {params.length}, .count = params.length};
  Strided rows[2] = {params.inputs[0], params.inputs[1]};
  for (int at = 0; at < 2; ++at) rows[at].strides[0] = params.steps[at];
  TermReader reader(params.op);
  for (int64_t output = 0; output < outputs.count; ++output) {
    const int64_t a = offsetOf(params.axes, params.inputs[0], outputs.first + output);
    const int64_t b = offsetOf(params.axes, params.inputs[1], outputs.first + output);
    FoldState chains[kChains];
    std::fill_n(chains, kChains, Fold::none());
    for (int64_t first = begin; first < end; first += kBatch) {
      const int64_t count = std::min(kBatch, end - first);
      const double* terms = reader.read({axis, first, count}, rows, a, b);
      const auto add = [&](FoldState& chain, int64_t i) {
        chain = Fold::merge(chain, Fold::one(terms[i], first + i));
      };
      int64_t i = 0;
      for (; i + kChains <= count; i += kChains) {
        for (int chain = 0; chain < kChains; ++chain) add(chains[chain], i + chain);
      }
      for (; i < count; ++i) add(chains[0], i);
    }
    for (int chain = 1; chain < kChains; ++chain) chains[0] = Fold::merge(chains[0], chains[chain]);
    states[output] = chains[0];
  }
}

// Folds one term after another of all the outputs.
template <class Fold>
void foldAcross(const ReduceParams& params, const Span& outputs, int64_t begin, int64_t end,
                FoldState* states) {
  TermReader reader(params.op);
  std::fill_n(states, outputs.count, Fold::none());
  for (int64_t k = begin; k < end; ++k) {
    const double* terms =
        reader.read(outputs, params.inputs, k * params.steps[0], k * params.steps[1]);
    for (int64_t i = 0; i < outputs.count; ++i) {
      states[i] = Fold::merge(states[i], Fold::one(terms[i], k));
    }
  }
}

void writeResults(const ReduceParams& params, const Span& outputs, const FoldState* states) {
  if (outputs.count < 1) return;
  double results[kBatch];
  for (int64_t i = 0; i < outputs.count; ++i)
    results[i] = resultOf(params, states[i], outputs.first + i);
  writeSpan(outputs, results, params.out);
  if (!params.sums) return;
  for (int64_t i = 0; i < outputs.count; ++i) {
    results[i] = std::isfinite(states[i].value) ? 1 + states[i].extra : NAN;
  }
  Strided sums = params.out;
  sums.data = params.sums;
  writeSpan(outputs, results, sums);
}

// Calls fold(outputs, begin, end, states) for groups of `perGroup` outputs and segments of terms.
template <class Fold, class FoldSegment>
void reduceInSegments(Context& context, const ReduceParams& params, int64_t perGroup,
                      int64_t perSegment, FoldSegment fold) {
  const Axes& axes = params.axes;
  const int64_t length = params.length;
  const int64_t groups = ceilDiv(axes.count, perGroup);
  const int64_t segments = std::max<int64_t>(ceilDiv(length, perSegment), 1);
  const auto outputsOf = [&](int64_t group) {
    return Span{axes, group * perGroup, std::min(perGroup, axes.count - group * perGroup)};
  };
  const auto forEach = [&](int64_t items, double termsPerOutput, auto body) {
    const int width = context.pool.widthFor(items, kCyclesPerTerm * termsPerOutput * axes.count);
    context.pool.forEach(items, width, [&](int64_t item, int) {
      const FloatMode mode(Subnormals::Keep);
      params.watch.reach(1.0 * item / items);
      body(item);
    });
  };

  if (segments == 1) {
    return forEach(groups, length + 1, [&](int64_t group) {
      FoldState states[kBatch];
      fold(outputsOf(group), 0, length, states);
      writeResults(params, outputsOf(group), states);
    });
  }
  const Workspace<FoldState> partial(context.memory, segments * axes.count);
  forEach(segments * groups, length, [&](int64_t item) {
    const int64_t segment = item / groups, begin = segment * perSegment;
    const Span outputs = outputsOf(item % groups);
    fold(outputs, begin, std::min(begin + perSegment, length),
         partial.data() + segment * axes.count + outputs.first);
  });
  forEach(groups, segments, [&](int64_t group) {
    const Span outputs = outputsOf(group);
    FoldState* states = partial.data() + outputs.first;
    for (int64_t segment = 1; segment < segments; ++segment) {
      for (int64_t i = 0; i < outputs.count; ++i) {
        states[i] = Fold::merge(states[i], states[segment * axes.count + i]);
      }
    }
    writeResults(params, outputs, states);
  });
}

template <class Fold>
void reduceBy(Context& context, const ReduceParams& params) {
  if constexpr (kHasKernel<Fold>) {
    if (DenseFold<Fold>::takes(params)) {
      const DenseFold<Fold> fold(context.kernels, params);
      return reduceInSegments<Fold>(context, params, fold.perGroup(), fold.perSegment(), fold);
    }
  }
  const Axes& axes = params.axes;
  const int64_t length = params.length;
  const bool along =
      length >= kShortRun && (params.steps[0] == 1 || axes.sizes[axes.rank - 1] < kShortRun / 4);
  const int64_t perGroup =
      along ? std::min(kBatch, kTermsPerItem / std::min(length, kSegment)) : kBatch;
  reduceInSegments<Fold>(
      context, params, perGroup, kSegment,
      std::bind_front(along ? foldAlong<Fold> : foldAcross<Fold>, std::cref(params)));
}

}  // namespace

void reduce(Context& context, const ReduceParams& params) {
  if (reduceAsDistances(context, params)) return;
  withFold(params, [&]<class Fold>() { reduceBy<Fold>(context, params); });
}

}  // namespace batchlin::cpu
