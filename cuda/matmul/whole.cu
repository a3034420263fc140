// Products whose k is so short, or whose members are so small, that a thread block holds whole rows
// of both operands in shared memory: for a tile of any size, or for a run of members.
//
// So operands and result all move in long runs, whatever their sides. In between, the warps take
// turns at the tile's patches.
#include "cuda/matmul/doubt.cuh"
#include "cuda/matmul/image.cuh"
#include "cuda/matmul/stretch.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 128, kWarps = kThreads / kWarpSize;
constexpr int kMostTerms = 1 << 14, kMostSide = 1 << 14;

template <class T>
using SumOf = std::conditional_t<sizeof(T) == 8, double, float>;

// A block's rows of one operand.
template <class T>
struct Held {
  Held() = default;
  Held(const MatmulParams& p, const LinedOperand& operand, int tileRows, int run) {
    const int rows = static_cast<int>(std::min<int64_t>(operand.rows, tileRows));
    const int k = static_cast<int>(p.k), lines = operand.alongRows ? rows : k;
    const bool many = run > 1 && !isShared(operand);
    stretch =
        Stretch<T>(lines * (many ? run : 1), operand.alongRows ? k : rows,
                   many && lines == 1 ? operand.batchStrides[0] : operand.pitch, operand.alongRows);
    memberLines = many ? lines : 0;
  }

  // Whether the lines of all members are equally far apart.
  static bool runsOn(const MatmulParams& p, const LinedOperand& operand) {
    const int64_t lines = operand.alongRows ? operand.rows : p.k;
    return isShared(operand) ||
           (p.batchRank == 1 && (lines == 1 || operand.batchStrides[0] == lines * operand.pitch));
  }

  // Gives the place of the first element.
  __device__ const T* fetch(T* to, const T* from, const LinedOperand& operand, int members,
                            int rows, int k) const {
    const int lines = (operand.alongRows ? rows : k) + (members - 1) * memberLines;
    stretch.template fetch<kThreads>(to, from, lines, operand.alongRows ? k : rows,
                                     operand.keptInL1);
    return to + stretch.shiftOf(from);
  }

  // In elements.
  __device__ int placeOf(const LinedOperand& operand, int member, int row, int term = 0) const {
    return (member * memberLines + (operand.alongRows ? row : term)) * stretch.pitch +
           (operand.alongRows ? term : row);
  }

  Stretch<T> stretch;
  int memberLines;
};

template <class T>
struct WholeJob {
  Held<T> left, right;
  int run;                         // Members to a block.
  int rightOffset, imageOffset;    // In elements.
  Divisor patches, patchesAcross;  // Of a member's tile.
  Divisor m;
  int chain;  // In steps of 16 terms.
  bool bare;  // The sums go to a result of type T as they are.
  // Only the lower patches of a symmetric product are made. Where float16 comes by whole words,
  // making the others is the cheaper, and tensor cores give them the same bits.
  bool mirrors;
};

// A warp's part of a member's tile.
struct Patch {
  int member, top, start;
  int rows, columns;  // Of the tile, from there on.
};

template <class T, class Tile>
class PatchProduct {
  using Sums = typename Tile::Sums;
  using Left = Picker<T, 2 * Tile::kDown>;
  using Right = Picker<T, Tile::kAcross>;

 public:
  __device__ PatchProduct(const Portions& all, const WholeJob<T>& job, const T* a, const T* b,
                          const Patch& patch)
      : left_(a + job.left.placeOf(all.left, patch.member, patch.top), job.left.stretch.pitch,
              all.left.alongRows, patch.rows),
        right_(b + job.right.placeOf(all.right, patch.member, patch.start), job.right.stretch.pitch,
               all.right.alongRows, patch.columns) {}

  // Says whether the warp saw a reason to doubt the sums.
  __device__ bool sum(Sums& sums, int terms, int chain, float* totals) {
    Chains<Tile> chains(totals);
#pragma unroll 1
    for (; terms >= kBlock; terms -= kBlock) {
      add<true, 2>(sums, kBlock);
      if (terms > kBlock) chains.advance(sums, chain);
    }
    if (terms > (sizeof(T) == 2 ? 0 : 8)) {
      add<false, 2>(sums, terms);
    } else if (sizeof(T) > 2 && terms > 0) {
      add<false, 1>(sums, terms);
    }
    chains.addTo(sums);
    if constexpr (sizeof(T) > 2) {
      // The core subtracts. From zero, which keeps a zero's sign positive.
#pragma unroll
      for (int i = 0; i < Tile::kSums; ++i) Tile::at(sums, i) = 0 - Tile::at(sums, i);
    }
    if constexpr (sizeof(T) == 4) {
      return __any_sync(kAllLanes, faint_.sawOne() || !areFinite<Tile>(sums));
    }
    return false;
  }

 private:
  // Up to Steps times eight terms.
  template <bool Whole, int Steps>
  __device__ void add(Sums& sums, int terms) {
    if constexpr (sizeof(T) == 2) {
      addPicked<Whole>(sums, left_, right_, terms);
    } else {
      Pair<T> a[Steps][2 * Tile::kDown], b[Steps][Tile::kAcross];
#pragma unroll
      for (int s = 0; s < Steps; ++s) {
        left_.template next<Whole>(a[s], terms - 8 * s);
        right_.template next<Whole>(b[s], terms - 8 * s);
        watch(a[s]), watch(b[s]);
      }
#pragma unroll
      for (int r = 0; r < Tile::kDown; ++r) {
        if (!left_.has(2 * r)) break;
        Multiplier<T> rows[Steps];
#pragma unroll
        for (int s = 0; s < Steps; ++s) {
          rows[s].set({a[s][2 * r].x, a[s][2 * r].y, a[s][2 * r + 1].x, a[s][2 * r + 1].y});
        }
#pragma unroll
        for (int c = 0; c < Tile::kAcross; ++c) {
          if (!right_.has(c)) break;
          Pair<T> column[Steps];
#pragma unroll
          for (int s = 0; s < Steps; ++s) column[s] = b[s][c];
          sums[r][c] = minusProduct(sums[r][c], rows, column);
        }
      }
    }
  }

  template <int Groups>
  __device__ void watch(const Pair<T> (&picked)[Groups]) {
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (int g = 0; g < Groups; g += 2) {
        faint_(bitCast<uint4>(float4{picked[g].x, picked[g].y, picked[g + 1].x, picked[g + 1].y}));
      }
    }
  }

  Left left_;
  Right right_;
  FaintWatch faint_;
};

// `first` is the member's first sum in the image. With `mirrors`, only the lower triangle is used.
template <class Tile, class U>
__device__ __forceinline__ void putPatch(U* first, int pitch, const Patch& patch,
                                         const typename Tile::Sums& sums, bool mirrors) {
  const int row = mmaRow(), column = 2 * quadLane();
  const int below = mirrors ? patch.top + row - patch.start - column : Tile::kColumns;
  const auto put = [&]<int Width>(int down, int across) {
    const uint32_t own =
        sharedAddress(first + (patch.top + row) * down + (patch.start + column) * across);
#pragma unroll
    for (int line = 0; line < 2 * Tile::kDown; ++line) {
      if (line > 0 && 8 * line >= patch.rows) break;
      const int end =
          row + 8 * line < patch.rows ? min(patch.columns - column, below + 8 * line + 1) : 0;
#pragma unroll
      for (int c = 0; c < 2 * Tile::kAcross; c += Width) {
        const int at = c / 2 * kMmaColumns + c % 2;
        const auto* const sum = sums[line / 2][c / 2].v + line % 2 * 2 + c % 2;
        const uint32_t to = own + (8 * line * down + at * across) * sizeof(U);
        if constexpr (Width == 1) {
          storeSharedIf(at < end, to, static_cast<U>(sum[0]));
        } else {
          storeSharedIf(at < end, to, __floats2half2_rn(sum[0], sum[1]));
        }
      }
    }
  };
  if constexpr (sizeof(U) == 2) {
    const bool byPairs = (sharedAddress(first) / sizeof(U) | pitch | patch.columns) % 2 == 0;
    if (byPairs && !mirrors) return put.template operator()<2>(pitch, 1);
  }
  put.template operator()<1>(pitch, 1);
  if (mirrors) put.template operator()<1>(1, pitch);
}

// The blocks that a multiprocessor has registers for.
template <class T, class Tile>
constexpr int kResident = Tile::kSums * sizeof(T) > 64   ? 4
                          : Tile::kSums * sizeof(T) > 32 ? 5
                                                         : 7;

template <class T, class Tile>
__global__ void __launch_bounds__(kThreads, kResident<T, Tile>)
    multiplyHeld(const __grid_constant__ MatmulParams p, const __grid_constant__ Portions all,
                 const __grid_constant__ WholeJob<T> job) {
  using Sum = SumOf<T>;
  extern __shared__ __align__(128) std::byte bytes[];
  T* const memory = reinterpret_cast<T*>(bytes);
  const Cut cut(p, all, blockIdx.x * job.run);
  const int members = min(all.members.count - cut.index, int64_t{job.run}), k = cut.terms;
  awaitEarlierKernels();
  const T* const a =
      job.left.fetch(memory, firstOf<T>(p, all, cut, Side::Left), all.left, members, cut.rows, k);
  const T* const b =
      p.symmetric ? a
                  : job.right.fetch(memory + job.rightOffset, firstOf<T>(p, all, cut, Side::Right),
                                    all.right, members, cut.columns, k);
  const auto imageOf = [&]<class U>(U) {
    return Image<U>(p, all.out, memory + job.imageOffset, all.members.first + cut.index, cut.top,
                    cut.start, members * cut.rows, cut.columns, job.bare);
  };
  const Image<T> image = imageOf(T{});
  awaitCopies();
  __syncthreads();

  alignas(16) float room[Tile::kSums];  // As in tiled.cuh.
#pragma unroll 1
  for (int number = warpId(); number < members * job.patches.value(); number += kWarps) {
    const auto [member, ofMember] = job.patches.divide(number);
    const auto [down, across] = job.patchesAcross.divide(ofMember);
    const int top = down * Tile::kRows, start = across * Tile::kColumns;
    const Patch patch{member, top, start, cut.rows - top, cut.columns - start};
    if (patch.rows <= 0 || patch.columns <= 0 || (job.mirrors && start >= top + Tile::kRows))
      continue;
    typename Tile::Sums sums{};
    const bool doubtful = PatchProduct<T, Tile>(all, job, a, b, patch)
                              .sum(sums, k, job.chain, room + 4 * (job.chain == 0));
    if constexpr (sizeof(T) == 4) {
      if (doubtful) {
        Portion<Tile> own(cut);
        own.index += member, own.warpTop = top, own.warpStart = start, own.diagonal = false;
        sumPlainly<kFloatRun>(p, all, own, job.chain, room + 4 * (job.chain == 0), sums);
      }
    }
    const auto putInto = [&](const auto& to) {
      putPatch<Tile>(to.line(member * cut.rows), to.pitch(), patch, sums, job.mirrors);
    };
    if (sizeof(T) > 2 || job.bare) {
      putInto(image);
    } else {
      putInto(imageOf(Sum{}));
    }
  }
  __syncthreads();

  if (job.bare) return image.template copy<kThreads>(all.overlap);
  const Image<Sum> sums = imageOf(Sum{});
  const int laneBits = 32 - __clz(min(cut.columns, kThreads) - 1);
#pragma unroll 1
  for (int line = threadIdx.x >> laneBits; line < members * cut.rows;
       line += kThreads >> laneBits) {
    const auto [member, row] = job.m.divide(line);
    const Epilogue epilogue(p, all.members.first + cut.index + member);
#pragma unroll 1
    for (int at = threadIdx.x & (1 << laneBits) - 1; at < cut.columns; at += 1 << laneBits) {
      epilogue.store(cut.top + row, cut.start + at, sums.line(line)[at]);
    }
  }
}

template <class T, int Rows, int Columns>
void multiplyByPatches(const Context& context, const MatmulParams& p, Members members) {
  using Tile = SumTile<SumOf<T>, Rows, Columns, Rows, Columns>;
  const Portions all(p, members, OutStrides::dense(p), kBlock, false);
  const int rows = static_cast<int>(std::min(p.m, p.plan.tileRows));
  const int columns = static_cast<int>(std::min(p.n, p.plan.tileColumns));
  const bool several =
      all.tiles.value() == 1 && Held<T>::runsOn(p, all.left) && Held<T>::runsOn(p, all.right);
  WholeJob<T> job;
  job.run = several ? static_cast<int>(p.plan.tileRows / p.m) : 1;
  job.left = Held<T>(p, all.left, rows, job.run);
  job.right = p.symmetric ? job.left : Held<T>(p, all.right, columns, job.run);
  job.rightOffset = ceilDiv(job.left.stretch.elements, kBlock) * kBlock;
  job.imageOffset = job.rightOffset + (p.symmetric ? 0 : job.right.stretch.elements);
  job.patchesAcross = Divisor(ceilDiv(columns, Columns));
  job.patches = Divisor(ceilDiv(rows, Rows) * ceilDiv(columns, Columns));
  job.m = Divisor(rows);
  job.chain = chainOf<T>(p.k, kBlock);
  job.bare = Epilogue::changesNothing(p) && sizeOf(p.dtype) == sizeof(T);
  job.mirrors = p.symmetric && (sizeof(T) > 2 || all.left.pitch % Stretch<T>::kWord != 0);
  const size_t image = job.bare ? Image<T>::bytesOf(job.run * rows, columns, p.n, true)
                                : Image<SumOf<T>>::bytesOf(job.run * rows, columns, p.n, false);
  launch<multiplyHeld<T, Tile>>(
      context, {ceilDiv(all.blocks(), job.run), kThreads, job.imageOffset * sizeof(T) + image}, p,
      all, job);
}

template <class T>
void multiplyAs(const Context& context, const MatmulParams& p, Members members) {
  constexpr int kMostColumns = sizeof(T) == 8 ? 16 : 32;
  const int64_t rows = std::min(p.m, p.plan.tileRows), columns = std::min(p.n, p.plan.tileColumns);
  // Each warp should have a patch.
  const int64_t patches =
      ceilDiv(p.plan.tileRows / rows * ceilDiv(rows, 32) * columns, kMostColumns);
  if (std::max(rows, columns) <= kBlock || patches < kWarps) {
    return multiplyByPatches<T, 16, 16>(context, p, members);
  }
  if (rows <= kBlock) return multiplyByPatches<T, 16, 32>(context, p, members);
  if (columns <= kBlock) return multiplyByPatches<T, 32, 16>(context, p, members);
  multiplyByPatches<T, 32, kMostColumns>(context, p, members);
}

}  // namespace

void multiplyWhole(const Context& context, const MatmulParams& p, Members members) {
  const MatmulPlan& plan = p.plan;
  requirePlan(p.k >= 1 && p.k <= kMostTerms && plan.splits == 1,
              "the whole route takes k from 1 to 16384, in one part");
  const auto [least, most] = std::minmax(plan.tileRows, plan.tileColumns);
  requirePlan(least >= 1 && most <= kMostSide, "there is no such tile");
  requirePlan(!p.symmetric || p.n <= least,
              "the whole route takes a symmetric product in one tile");
  if (p.a.dtype == Dtype::Float16) multiplyAs<__half>(context, p, members);
  if (p.a.dtype == Dtype::Float32) multiplyAs<float>(context, p, members);
  if (p.a.dtype == Dtype::Float64) multiplyAs<double>(context, p, members);
}

}  // namespace batchlin::cuda
