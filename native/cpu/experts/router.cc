// The router of a mixture of experts: normalises tokens if asked, scores them by a blocked product,
// and keeps the best experts of each.
#include <algorithm>
#include <cmath>
#include <limits>

#include "native/cpu/matmul/blocked_product.h"
#include "native/cpu/runtime/float_mode.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kGroupTokens = 1024;  // Bounds the workspace.
constexpr double kCyclesPerElement = 6;

void normalise(const RouterParams& params, int64_t token, float* to) {
  const View x = viewOf(params.x), scale = viewOf(params.scale);
  double squares = 0;
  for (int64_t i = 0; i < params.d; ++i) {
    to[i] = x.asFloat(token, i);
    squares += static_cast<double>(to[i]) * to[i];
  }
  const double factor = params.normalize ? 1 / std::sqrt(squares + params.eps * params.d) : 1;
  for (int64_t i = 0; i < params.d; ++i) {
    to[i] = static_cast<float>(to[i] * factor * (scale.data ? scale.asFloat(0, i) : 1));
  }
}

bool outranks(float a, float b) { return a > b || (std::isnan(b) && !std::isnan(a)); }

// An insertion sort into topK places, which is stable, so a tie goes to the lower index.
void choose(const RouterParams& params, const float* scores, int32_t* ids) {
  for (int expert = 0; expert < params.experts; ++expert) {
    int place = std::min(expert, params.topK);
    for (; place > 0 && outranks(scores[expert], scores[ids[place - 1]]); --place) {
      if (place < params.topK) ids[place] = ids[place - 1];
    }
    if (place < params.topK) ids[place] = expert;
  }
}

// The softmax's sum over all experts cancels when the chosen weights are renormalised.
void weigh(const RouterParams& params, const float* scores, const int32_t* ids, float* weights) {
  const bool spoiled =
      std::any_of(scores, scores + params.experts, [](float score) { return std::isnan(score); });
  double sum = spoiled ? std::numeric_limits<double>::quiet_NaN() : 0, terms[kMostChosen];
  for (int i = 0; i < params.topK; ++i) {
    sum += terms[i] = std::exp(static_cast<double>(scores[ids[i]]) - scores[ids[0]]);
  }
  for (int i = 0; i < params.topK; ++i) weights[i] = static_cast<float>(terms[i] / sum);
}

void routeGroup(Context& context, const RouterParams& params, int64_t first, int64_t tokens) {
  const int64_t d = params.d;
  const Workspace<float> normalised(context.memory, tokens * d);
  const Workspace<float> scores(context.memory, tokens * params.experts);
  const auto forTokens = [&](int64_t elements, auto body) {
    const int width = context.pool.widthFor(tokens, kCyclesPerElement * tokens * elements);
    context.pool.forEach(tokens, width, [&](int64_t token, int) {
      const FloatMode mode(Subnormals::Keep);
      body(token);
    });
  };
  forTokens(d, [&](int64_t at) { normalise(params, first + at, normalised.data() + at * d); });
  const Product product{.m = tokens,
                        .n = params.experts,
                        .k = d,
                        .left = {{normalised.data(), Dtype::Float32, d, 1}},
                        .right = {viewOf(params.router)},
                        .residual = {},
                        .out = scores.data(),
                        .dtype = Dtype::Float32,
                        .outRowStride = params.experts,
                        .outColumnStride = 1};
  multiplyBlocked(
      context, 1, [&](int64_t) { return product; }, Watch());
  forTokens(params.experts, [&](int64_t at) {
    const float* const own = scores.data() + at * params.experts;
    int32_t ids[kMostChosen];
    choose(params, own, ids);
    weigh(params, own, ids, params.weights + (first + at) * params.topK);
    std::copy_n(ids, params.topK, params.ids + (first + at) * params.topK);
  });
}

// Halves a group for which memory is short. Above kFewRows tokens that changes no bit.
void routeFitting(Context& context, const RouterParams& params, int64_t first, int64_t tokens) {
  try {
    return routeGroup(context, params, first, tokens);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory || tokens / 2 <= kFewRows) throw;
  }
  routeFitting(context, params, first, tokens / 2);
  routeFitting(context, params, first + tokens / 2, tokens - tokens / 2);
}

}  // namespace

void route(Context& context, const RouterParams& params) {
  for (int64_t first = 0; first < params.tokens; first += kGroupTokens) {
    routeFitting(context, params, first, std::min(kGroupTokens, params.tokens - first));
  }
}

}  // namespace batchlin::cpu
