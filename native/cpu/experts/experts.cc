// A mixture of experts: sorts the tokens' choices by expert, so that each expert's weights are read
// once for all of its rows, and adds up each token's rows in the order of its choices.
#include <algorithm>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "native/core/error.h"
#include "native/cpu/matmul/blocked_product.h"
#include "native/cpu/runtime/float_mode.h"

namespace batchlin::cpu {
namespace {

constexpr double kCyclesPerElement = 2;
constexpr int64_t kStray = -1;

// An expert's rows of the workspace.
struct Share {
  int expert;
  int64_t first, rows;
};

// The choices of a group of tokens, by expert.
struct Sorted {
  Sorted(const ExpertsParams& params, int64_t firstToken, int64_t tokens)
      : ids(params.ids + firstToken * params.topK,
            params.ids + (firstToken + tokens) * params.topK) {
    const auto valid = [&](int32_t id) { return id >= 0 && id < params.experts; };
    std::vector<int64_t> next(params.experts);
    for (const int32_t id : ids) {
      if (valid(id)) ++next[id];
    }
    int64_t first = 0;
    for (int expert = 0; expert < params.experts; ++expert) {
      if (next[expert] > 0) shares.push_back({expert, first, next[expert]});
      first += std::exchange(next[expert], first);
    }
    for (const int32_t id : ids) rows.push_back(valid(id) ? next[id]++ : kStray);
    std::ranges::stable_sort(shares, {}, &Share::rows);
  }

  std::vector<int32_t> ids;   // A copy, since borrowed memory could change after the check.
  std::vector<int64_t> rows;  // Of each choice, or kStray.
  std::vector<Share> shares;  // Those of one height are neighbours.
};

// `left` times the transpose of each expert's matrix [n][k], into `out`.
struct Stage {
  const ExpertStack& stack;
  int64_t n, k;
  Factor left;
  float* out;
  int64_t outPitch;
};

// Experts with equally many rows make one batch, whose patches the threads share.
void multiply(Context& context, const Stage& stage, std::span<const Share> shares) {
  const ExpertStack& stack = stage.stack;
  const WeightsShape shape{stack.format, stage.n, stage.k};
  const auto productOf = [&](const Share& share) {
    const int64_t skipped = share.first * stage.left.values.rowStride;
    const void* const weights =
        static_cast<const std::byte*>(stack.data) + share.expert * stack.stride;
    return Product{.m = share.rows,
                   .n = stage.n,
                   .k = stage.k,
                   .left = {stage.left.values.advanced(skipped), stage.left.gate.advanced(skipped),
                            stage.left.activation},
                   .right = stack.quantised ? Factor{.values = {weights}, .blocks = &shape}
                                            : Factor{{weights, stack.dtype, stage.k, 1}},
                   .residual = {},
                   .out = stage.out + share.first * stage.outPitch,
                   .dtype = Dtype::Float32,
                   .outRowStride = stage.outPitch,
                   .outColumnStride = 1};
  };
  while (!shares.empty()) {
    const int64_t batch =
        std::ranges::upper_bound(shares, shares[0].rows, {}, &Share::rows) - shares.begin();
    multiplyBlocked(
        context, batch, [&](int64_t member) { return productOf(shares[member]); }, Watch());
    shares = shares.subspan(batch);
  }
}

class Layer {
 public:
  Layer(Context& context, const ExpertsParams& params, int64_t mostTokens)
      : context_(context),
        p_(params),
        ends_(context.memory, mostTokens * params.topK * std::max(params.inputs, params.outputs)),
        hidden_(context.memory, mostTokens * params.topK * 2 * params.width) {}

  void run(int64_t first, int64_t tokens) {
    const Sorted sorted(p_, first, tokens);
    if (std::ranges::count(sorted.rows, kStray) > 0) *p_.fault = 1;
    forTokens(tokens, p_.inputs, [&](int64_t at) { spread(sorted, at, first + at); });

    float *const ends = ends_.data(), *const gate = hidden_.data(), *const up = gate + p_.width;
    const int64_t pitch = 2 * p_.width;
    const Factor x{{ends, Dtype::Float32, p_.inputs, 1}};
    const Factor gated{
        {up, Dtype::Float32, pitch, 1}, {gate, Dtype::Float32, pitch, 1}, p_.activation};
    const auto apply = [&](const Stage& stage) { multiply(context_, stage, sorted.shares); };
    apply({p_.gate, p_.up.data ? p_.width : pitch, p_.inputs, x, gate, pitch});
    if (p_.up.data) apply({p_.up, p_.width, p_.inputs, x, up, pitch});
    apply({p_.down, p_.outputs, p_.width, gated, ends, p_.outputs});

    forTokens(tokens, p_.outputs, [&](int64_t at) { combine(sorted, at, first + at); });
  }

 private:
  template <class Body>
  void forTokens(int64_t tokens, int64_t columns, Body body) {
    const int width =
        context_.pool.widthFor(tokens, kCyclesPerElement * tokens * p_.topK * columns);
    context_.pool.forEach(tokens, width, [&](int64_t at, int) {
      const FloatMode mode(Subnormals::Keep);
      body(at);
    });
  }

  // `at` counts from the group's first token.
  void spread(const Sorted& sorted, int64_t at, int64_t token) const {
    const View x = viewOf(p_.x);
    for (int choice = 0; choice < p_.topK; ++choice) {
      const int64_t row = sorted.rows[at * p_.topK + choice];
      if (row == kStray) continue;
      float* const to = ends_.data() + row * p_.inputs;
      for (int64_t i = 0; i < p_.inputs; ++i) to[i] = x.asFloat(token, i);
    }
  }

  void combine(const Sorted& sorted, int64_t at, int64_t token) const {
    constexpr int64_t kRun = 256;
    for (int64_t left = 0; left < p_.outputs; left += kRun) {
      const int64_t count = std::min(kRun, p_.outputs - left);
      float sums[kRun] = {};
      for (int choice = 0; choice < p_.topK; ++choice) {
        const int64_t index = at * p_.topK + choice, row = sorted.rows[index];
        if (row == kStray) {
          std::fill_n(sums, count, std::numeric_limits<float>::quiet_NaN());
          break;
        }
        const float factor = p_.weights[token * p_.topK + choice] *
                             (p_.expertScale ? p_.expertScale[sorted.ids[index]] : 1);
        const float* const from = ends_.data() + row * p_.outputs + left;
        for (int64_t i = 0; i < count; ++i) sums[i] += factor * from[i];
      }
      if (const View residual = viewOf(p_.residual); residual.data) {
        for (int64_t i = 0; i < count; ++i) sums[i] += residual.asFloat(token, left + i);
      }
      const int64_t to = token * p_.outputs + left;
      if (p_.dtype == Dtype::Float32) {
        std::copy_n(sums, count, static_cast<float*>(p_.out) + to);
      } else {
        std::transform(sums, sums + count, static_cast<uint16_t*>(p_.out) + to, toHalf);
      }
    }
  }

  Context& context_;
  const ExpertsParams& p_;
  const Workspace<float> ends_;    // Each choice's row of x, and later its row of the result.
  const Workspace<float> hidden_;  // Each choice's gate, then its up.
};

}  // namespace

void experts(Context& context, const ExpertsParams& params) {
  if (params.plan.route != LinearRoute::Rows) {
    throw Error(ErrorCode::Option, "route: expected 'rows' on the CPU, got a GPU route");
  }
  const int64_t most = std::min(params.plan.groupSize, params.tokens);
  Layer layer(context, params, most);
  for (int64_t first = 0; first < params.tokens; first += most) {
    layer.run(first, std::min(most, params.tokens - first));
  }
}

}  // namespace batchlin::cpu
