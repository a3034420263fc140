// The router of a mixture of experts in one launch, in ordinary float32 arithmetic.
//
// Thread blocks share the experts of a tile of tokens, and the last of them to finish picks the
// winners. x's norm only scales a token's scores, so it is applied then. The softmax over all
// experts, renormalised over the winners, is the softmax over the winners.
#include <algorithm>

#include "cuda/common/divisor.h"
#include "cuda/common/launch.cuh"
#include "cuda/common/operand.cuh"
#include "cuda/experts/experts.h"
#include "cuda/runtime/memory_pool.h"

namespace batchlin::cuda {
namespace {

// Up to here each token has blocks of its own, and each expert's row is one load for each thread.
constexpr int kFewTokens = 4;
// Each of so many can be compared with all the others in a moment.
constexpr int kFewExperts = 256;
constexpr int kBlocksPerMultiprocessor = 8;

// A block sums Side tokens by Side experts at a time, and its threads share d.
template <int Side>
constexpr int kWarps = Side == 1 ? 24 : Side;

struct RouterJob {
  int splits;          // Blocks to a tile of tokens.
  unsigned* finished;  // [tile]
  double* squares;     // [token]
  float* products;     // [token][expert]
};

template <class T>
__device__ __forceinline__ T sumOfLanes(T x) {
#pragma unroll
  for (int apart = 1; apart < kWarpSize; apart *= 2) x += __shfl_xor_sync(kAllLanes, x, apart);
  return x;
}

// Thread i gets the block's sum of values[i].
template <int Warps, class T, int Count>
__device__ __forceinline__ T sumOfBlock(const T (&values)[Count]) {
  __shared__ T ofWarp[Warps][Count];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const T sum = sumOfLanes(values[i]);
    if (laneId() == 0) ofWarp[threadIdx.x / kWarpSize][i] = sum;
  }
  __syncthreads();
  T total = 0;
#pragma unroll
  for (int warp = 0; warp < Warps; ++warp) total += ofWarp[warp][threadIdx.x % Count];
  return total;
}

__device__ __forceinline__ float addScaled(float sum, float4 x, float4 scale, float4 row) {
  sum = fmaf(x.y * scale.y, row.y, fmaf(x.x * scale.x, row.x, sum));
  return fmaf(x.w * scale.w, row.w, fmaf(x.z * scale.z, row.z, sum));
}

// In float64 for its range.
__device__ __forceinline__ double addSquares(double sum, float4 x) {
  for (const double one : {x.x, x.y, x.z, x.w}) sum = fma(one, one, sum);
  return sum;
}

// What turns a token's products into its scores.
__device__ __forceinline__ double factorOf(const RouterParams& p, double squares) {
  return p.normalize ? rsqrt(squares + p.eps * p.d) : 1;
}

// The block with the first experts also sums x's squares.
template <int Side>
__device__ __forceinline__ void sumProducts(const RouterParams& p, const RouterJob& job,
                                            int64_t firstToken, int firstExpert) {
  const MatrixView x(p.x), router(p.router), scale(p.scale);
  float sums[Side * Side] = {};
  double squares[Side] = {};
  for (int64_t column = 4 * threadIdx.x; column < p.d; column += 4 * blockDim.x) {
    float4 rows[Side], tokens[Side];
#pragma unroll
    for (int i = 0; i < Side; ++i) {
      rows[i] = router.four(min(firstExpert + i, p.experts - 1), column, p.d);
      tokens[i] = x.four(min(firstToken + i, p.tokens - 1), column, p.d);
    }
    const float4 s = scale.data ? scale.four(0, column, p.d) : float4{1, 1, 1, 1};
#pragma unroll
    for (int t = 0; t < Side; ++t) {
      const float4 v = tokens[t];
      if (firstExpert == 0 && p.normalize) squares[t] = addSquares(squares[t], v);
#pragma unroll
      for (int e = 0; e < Side; ++e) {
        sums[t * Side + e] = addScaled(sums[t * Side + e], v, s, rows[e]);
      }
    }
  }

  const float product = sumOfBlock<kWarps<Side>>(sums);
  const int own = threadIdx.x, expert = firstExpert + own % Side;
  const int64_t token = firstToken + own / Side;
  if (own < Side * Side && token < p.tokens && expert < p.experts) {
    job.products[token * p.experts + expert] = product;
  }
  if (firstExpert > 0 || !p.normalize) return;
  const double square = sumOfBlock<kWarps<Side>>(squares);
  if (own < Side && firstToken + own < p.tokens) job.squares[firstToken + own] = square;
}

__device__ __forceinline__ bool isLastOf(int blocks, unsigned* finished) {
  __syncthreads();
  if (blocks == 1) return true;
  bool last = false;
  if (threadIdx.x == 0) last = countAround(finished, blocks - 1) == blocks - 1;
  return __syncthreads_or(last);
}

// Greater for a better score, and of equal scores for the lower index. It is never 0.
__device__ __forceinline__ uint64_t rankOf(float score, int expert) {
  const uint32_t bits = __float_as_uint(score + 0.0f);
  const uint32_t order = isnan(score) ? 0 : bits >> 31 ? ~bits : bits | 1u << 31;
  return uint64_t{order} << 32 | ~static_cast<uint32_t>(expert);
}

// By a warp, whose lane i has the i-th winner's score.
__device__ __forceinline__ void weigh(const RouterParams& p, int64_t token, float score,
                                      bool undefined) {
  const bool wins = laneId() < p.topK;
  const float top = __shfl_sync(kAllLanes, score, 0);
  const float share = wins ? expf(score - top) : 0, total = sumOfLanes(share);
  if (wins) p.weights[token * p.topK + laneId()] = undefined ? quietNaN() : share / total;
}

// By a warp, whose lane i keeps the i-th winner.
__device__ __forceinline__ void choose(const RouterParams& p, const RouterJob& job, int64_t token) {
  const float* const products = job.products + token * p.experts;
  float early[4];  // Fetched beside the squares. Each further pass finds the rest in L1.
#pragma unroll
  for (int i = 0; i < 4; ++i) early[i] = products[min(laneId() + i * kWarpSize, p.experts - 1)];
  const double factor = factorOf(p, p.normalize ? job.squares[token] : 0);
  const auto scoreOf = [&](float product) { return static_cast<float>(product * factor); };
  uint64_t ranks[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int expert = laneId() + i * kWarpSize;
    ranks[i] = expert < p.experts ? rankOf(scoreOf(early[i]), expert) : 0;
  }

  uint64_t last = UINT64_MAX, own = 0;
  bool undefined = false;
  for (int place = 0; place < p.topK; ++place) {
    uint64_t best = 0;
    const auto consider = [&](uint64_t rank) {
      undefined |= rank != 0 && rank >> 32 == 0;
      if (rank < last && rank > best) best = rank;
    };
    for (const uint64_t rank : ranks) consider(rank);
    for (int expert = laneId() + 4 * kWarpSize; expert < p.experts; expert += kWarpSize) {
      consider(rankOf(scoreOf(products[expert]), expert));
    }
    const uint32_t order = __reduce_max_sync(kAllLanes, static_cast<uint32_t>(best >> 32));
    const uint32_t index =
        __reduce_max_sync(kAllLanes, best >> 32 == order ? static_cast<uint32_t>(best) : 0);
    last = uint64_t{order} << 32 | index;
    if (place == laneId()) own = last;
  }

  const bool wins = laneId() < p.topK;
  const int expert = wins ? ~static_cast<uint32_t>(own) : 0;
  if (wins) p.ids[token * p.topK + laneId()] = expert;
  weigh(p, token, scoreOf(products[expert]), __any_sync(kAllLanes, undefined));
}

template <int Side>
__global__ void __launch_bounds__(kWarps<Side>* kWarpSize)
    routeTokens(const __grid_constant__ RouterParams p, RouterJob job) {
  const int64_t tile = blockIdx.x / job.splits, firstToken = tile * Side;
  admitNextKernel();
  awaitEarlierKernels();
  for (int first = blockIdx.x % job.splits * Side; first < p.experts; first += job.splits * Side) {
    sumProducts<Side>(p, job, firstToken, first);
  }
  if (!isLastOf(job.splits, job.finished + tile)) return;
  const int warp = warpId();
  if (warp < Side && firstToken + warp < p.tokens) choose(p, job, firstToken + warp);
}

__device__ __forceinline__ void askL2For(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Every thread that `wants` it gets the block's sum. The choice is the same throughout a warp.
template <class T>
__device__ __forceinline__ T sumOfThreads(T x, bool wants) {
  __shared__ T ofWarp[kWarps<1>];
  x = sumOfLanes(x);
  if (laneId() == 0) ofWarp[threadIdx.x / kWarpSize] = x;
  __syncthreads();
  return wants ? sumOfLanes(laneId() < kWarps<1> ? ofWarp[laneId()] : 0) : 0;
}

// A post is a product's bits, inverted. No sum has all of its bits set, so no post is 0.
__device__ __forceinline__ void postProduct(const RouterParams& p, int token, int expert,
                                            unsigned* post) {
  const MatrixView x(p.x), router(p.router), scale(p.scale);
  if (4 * threadIdx.x < p.d) {
    const int64_t index = expert * router.rowStride + 4 * threadIdx.x;
    askL2For(static_cast<const std::byte*>(router.data) + index * sizeOf(router.dtype));
  }
  awaitEarlierKernels();
  float sum = 0;
#pragma unroll 1
  for (int64_t column = 4 * threadIdx.x; column < p.d; column += 4 * blockDim.x) {
    const float4 row = router.four(expert, column, p.d), v = x.four(token, column, p.d);
    sum = addScaled(sum, v, scale.data ? scale.four(0, column, p.d) : float4{1, 1, 1, 1}, row);
  }
  sum = sumOfThreads(sum, warpId() == 0);
  if (threadIdx.x == 0) atomicExch(post, ~__float_as_uint(sum));
}

// Finds the token's norm, then waits for its posts, clears them and picks the winners.
__device__ __forceinline__ void chooseFromPosts(const RouterParams& p, int token, unsigned* posts) {
  __shared__ float scores[kFewExperts], best[kMostChosen];
  __shared__ __align__(16) uint64_t ranks[kFewExperts];
  const int warp = warpId(), padded = ceilDiv(p.experts, 8) * 8;
  if (threadIdx.x < p.experts) askL2For(posts + threadIdx.x);
  awaitEarlierKernels();
  double squares = 0;
#pragma unroll 1
  for (int64_t column = 4 * threadIdx.x; p.normalize && column < p.d; column += 4 * blockDim.x) {
    squares = addSquares(squares, MatrixView(p.x).four(token, column, p.d));
  }
  const bool waits = warp * kWarpSize < padded;
  squares = sumOfThreads(squares, waits);
  bool undefined = false;
  if (const int expert = threadIdx.x; expert < p.experts) {
    const double factor = factorOf(p, squares);
    volatile unsigned* const post = posts + expert;
    unsigned posted;
    while ((posted = *post) == 0) {
    }
    *post = 0;
    const auto score = static_cast<float>(__uint_as_float(~posted) * factor);
    scores[expert] = score, ranks[expert] = rankOf(score, expert), undefined = isnan(score);
  } else if (expert < padded) {
    ranks[expert] = 0;
  }
  undefined = __syncthreads_or(undefined);

  // Four lanes count the experts that rank above one.
#pragma unroll 1
  for (int first = warp * 8; first < padded; first += kWarps<1> * 8) {
    const int expert = first + laneId() / 4;
    const uint64_t own = ranks[expert];
    int place = 0;
#pragma unroll 4
    for (int other = laneId() % 4 * 2; other < padded; other += 8) {
      place += (ranks[other] > own) + (ranks[other + 1] > own);
    }
    place += __shfl_xor_sync(kAllLanes, place, 1);
    place += __shfl_xor_sync(kAllLanes, place, 2);
    if (place >= p.topK || laneId() % 4 != 0) continue;
    p.ids[token * p.topK + place] = expert;
    best[place] = scores[expert];
  }
  __syncthreads();
  if (warp == 0) weigh(p, token, laneId() < p.topK ? best[laneId()] : 0, undefined);
}

// For few tokens among few experts, where the time is all latency. Each product has a block, which
// posts it in a counter, so that no fence is needed. Only the last blocks wait, one to a token.
__global__ void __launch_bounds__(kWarps<1>* kWarpSize, 2)
    routeByPosts(const __grid_constant__ RouterParams p, Divisor experts, unsigned* posts) {
  static_assert(kFewTokens * kFewExperts <= kCounters && kFewExperts <= kWarps<1> * kWarpSize);
  const auto [token, rest] = experts.divide(blockIdx.x);
  admitNextKernel();
  if (token < p.tokens) return postProduct(p, token, rest, posts + blockIdx.x);
  const int own = blockIdx.x - p.tokens * p.experts;
  chooseFromPosts(p, own, posts + own * p.experts);
}

template <int Side>
void routeByTiles(const Context& context, const RouterParams& p) {
  const int64_t tiles = ceilDiv(p.tokens, Side);
  const int wanted = std::min(kBlocksPerMultiprocessor * context.facts.multiprocessors, kCounters);
  const auto splits =
      static_cast<int>(std::clamp<int64_t>(wanted / tiles, 1, ceilDiv(p.experts, Side)));
  const Workspace memory(context.pool, p.tokens * (sizeof(double) + p.experts * sizeof(float)));
  auto* const squares = reinterpret_cast<double*>(memory.data());
  launch<routeTokens<Side>>(
      context, {tiles * splits, kWarps<Side> * kWarpSize}, p,
      RouterJob{splits, context.counters, squares, reinterpret_cast<float*>(squares + p.tokens)});
}

}  // namespace

void route(const Context& context, const RouterParams& params) {
  if (params.tokens <= kFewTokens && params.experts <= kFewExperts) {
    const LaunchShape shape{params.tokens * (params.experts + 1), kWarps<1> * kWarpSize};
    return launch<routeByPosts>(context, shape, params, Divisor(params.experts), context.counters);
  }
  if (params.tokens <= kFewTokens) return routeByTiles<1>(context, params);
  routeByTiles<8>(context, params);
}

}  // namespace batchlin::cuda
