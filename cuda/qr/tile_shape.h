// How the threads of a block share some columns of an item, which they hold in registers.
//
// `down` threads share each quad of adjacent columns, taking its words of rows in turn. With
// `across` quads they make a team, which holds one part of an item. Small teams share a warp.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/qr/steps.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {

// As `Lanes`, it says that several warps share a quad.
constexpr int kSeveralWarps = 64;

struct TileShape {
  int down, across;
  int parts;  // Of an item.
  int teams;  // Of a block.
  int threads;

  template <class T>
  static TileShape of(int64_t rows, int64_t columns, int mostThreads) {
    requirePlan(rows <= kMostTileRows<T>, "a column does not fit one block's registers");
    requirePlan(columns <= 1 << 30, "there are too many columns");
    const int needed = static_cast<int>(ceilDiv(rows, kTileGroups * kWordOf<T>));
    const int quads = static_cast<int>(ceilDiv(columns, kQuad));
    TileShape shape;
    shape.down = needed <= 32 ? std::bit_ceil<unsigned>(needed) : 32 * ceilDiv(needed, 32);
    shape.parts = ceilDiv(quads, std::max(mostThreads / shape.down, 1));
    shape.across = ceilDiv(quads, shape.parts);
    const int team = shape.down * shape.across;
    shape.teams = shape.parts == 1 ? std::max(32 / team, 1) : 1;
    shape.threads = 32 * ceilDiv(team, 32);
    return shape;
  }

  int64_t blocks(int items) const { return int64_t{ceilDiv(items, teams)} * parts; }

  // Calls use<Lanes>().
  template <int Lanes = 1, class Use>
  void withLanes(Use use) const {
    if constexpr (Lanes < kSeveralWarps) {
      if (down > Lanes) return withLanes<2 * Lanes>(use);
    }
    use.template operator()<Lanes>();
  }
};

}  // namespace batchlin::cuda
