// Parameter structs of the mixture-of-experts layer. As in params.h, pointers address the back
// end's own memory, are aligned to their element and no further, and have had their extents
// checked. Every size is at least 1, and results are disjoint from operands.
#pragma once

#include <cstddef>
#include <cstdint>

#include "native/core/product.h"

namespace batchlin {

constexpr int kMostExperts = 4096;
constexpr int kMostChosen = 32;

// Scores are summed in float32. A NaN ranks below every number. A token's weights are NaN if any of
// its scores is NaN, or its greatest is infinite.
struct RouterParams {
  int64_t tokens = 1, d = 1;
  int experts = 1, topK = 1;  // topK is at most experts.
  // Each float32 or float16, with a columnStride of 1. Batch strides are unused.
  Matrices x;       // [tokens][d]
  Matrices router;  // [experts][d]
  Matrices scale;   // [1][d], or left out.
  double eps = 0;
  bool normalize = true;     // Divide each token by sqrt(its sum of squares + eps d).
  int32_t* ids = nullptr;    // [tokens][topK]
  float* weights = nullptr;  // [tokens][topK]
};

// A matrix [n][k] for each expert.
struct ExpertStack {
  const void* data = nullptr;
  size_t stride = 0;  // Bytes from one expert to the next.
  // Each is then packed as a matrix of its own, by Backend::packWeights, and `stride` is a multiple
  // of 16. Otherwise each is row-major.
  bool quantised = false;
  BlockFormat format = BlockFormat::Q4_K;
  Dtype dtype = Dtype::Float32;  // If not quantised: Float32 or Float16.
};

struct ExpertsPlan {
  // Naive and Gemv take each choice of each token alone. TensorCore groups them by expert.
  LinearRoute route = LinearRoute::Rows;
  bool hopper = false;
  bool fused = true;      // Gate and up share a launch, if they have one quantised format.
  int64_t tokens = 16;    // TensorCore: rows to a tile. 16, 64, or with hopper 128.
  int64_t groupSize = 1;  // Tokens in flight at once, which bounds the workspace.
};

// out = the sum over a token's choices, in a fixed order, of
// weight * expertScale[id] * down[id] (act(gate[id] x) . up[id] x), plus the residual.
struct ExpertsParams {
  int64_t tokens = 1;
  int experts = 1, topK = 1;
  int64_t inputs = 1, width = 1, outputs = 1;
  Matrices x;                          // [tokens][inputs], float32 or float16.
  const int32_t* ids = nullptr;        // [tokens][topK]. A token may name an expert twice.
  const float* weights = nullptr;      // [tokens][topK]
  const float* expertScale = nullptr;  // [experts], or null.
  // [width][inputs] each. Without `up`, `gate` is [2 width][inputs]: the gate's rows, then up's.
  ExpertStack gate, up;
  ExpertStack down;     // [outputs][width]
  Matrices residual;    // [tokens][outputs], or left out; either `out` itself or disjoint from it.
  void* out = nullptr;  // [tokens][outputs]
  Dtype dtype = Dtype::Float32;  // Of out: Float32 or Float16.
  Activation activation = Activation::Silu;
  // An id out of range is never followed. It makes its token's result NaN, and sets this word,
  // which the device can write and is otherwise left alone, to 1.
  int32_t* fault = nullptr;
  ExpertsPlan plan;
};

}  // namespace batchlin
