// Chooses a product's method, and the sizes of its patches and spans.
#include "native/cpu/matmul/layout.h"

#include <bit>

namespace batchlin::cpu {
namespace {

// Any other left factor than a plain one is packed whole, and stays in level 2 while the right one
// streams past.
constexpr int kMostPackedRows = 4 * kPatchUnit;
// Few rows use each packed column so briefly that those had better stay in level 2 as well.
constexpr int kColumnsPerRow = 4, kLeastPackedColumns = 4 * kPatchUnit;
// Under a plain left factor, the right one stays in level 2.
constexpr int64_t kMostRightBytes = 384 << 10;
constexpr int64_t kMostArea = kMostPackedRows * kMostPatchColumns;

// A longer k is cut into spans that are summed apart. That bounds the chain of roundings, and gives
// threads something to share. A small output has little else to share, and copies of it are cheap.
constexpr int64_t kLongestSpan = 32768, kShortestSpan = 2048, kMostShortSpans = 128;
constexpr int64_t kTermsPerSide = 32;  // So that the copies stay far smaller than the factors.

// Below this, adding up the lanes of a dot product costs more than packing.
constexpr int64_t kLeastDotDepth = 64;
// Up to this, the right factor costs less to pack than to go through once for each of several rows.
constexpr int64_t kSmallFactor = 4096;
// Below this, writing the mirror image costs more than summing it.
constexpr int64_t kLeastMirroredDepth = 48;

constexpr int kPatchesPerThread = 4, kSpansPerThread = 3;
constexpr double kProductsPerCycle = 16, kCyclesPerPatch = 500;

constexpr int64_t roundUp(int64_t a, int64_t unit) { return ceilDiv(a, unit) * unit; }

Method methodFor(const Product& p) {
  if (p.m > kFewRows || p.term != Term::Product) return Method::Panels;
  const View& right = p.right.values;
  if (p.right.blocks || right.columnStride == 1) {
    return p.k < kLeastDotDepth ? Method::Panels : Method::Dots;
  }
  if (2 * p.m > kFewRows && p.n * p.k <= kSmallFactor) return Method::Panels;
  return right.rowStride == 1 && p.n >= kMostLanes ? Method::Rows : Method::Panels;
}

int64_t stepFor(const Product& p, Method method) {
  if (method == Method::Dots) return kDotDepth;
  if (p.right.blocks || p.k <= kPanelDepth || p.k > 4 * kPanelDepth) return kPanelDepth;
  // A step prefetches the next, which a short last one would have no time for.
  return roundUp(ceilDiv(p.k, ceilDiv(p.k, kPanelDepth)), 32);
}

int64_t spanFor(const Product& p) {
  if (p.right.blocks) return kLongestSpan;
  const uint64_t least = std::max(2 * p.k / kMostShortSpans, kTermsPerSide * std::max(p.m, p.n));
  return std::clamp<int64_t>(std::bit_floor(least), kShortestSpan, kLongestSpan);
}

// The rows and columns of the largest patch that the caches allow.
std::pair<int64_t, int64_t> largestPatch(const Product& p, Method method, bool mirrors) {
  if (method != Method::Panels) return {kMostPackedRows, kMostPatchColumns};
  if (mirrors) return {kMostPackedRows, kMostPackedRows};
  const int64_t used =
      std::max<int64_t>(roundUp(kColumnsPerRow * p.m, kPatchUnit), kLeastPackedColumns);
  const int64_t columns = std::min<int64_t>(used, kMostPatchColumns);
  if (!p.left.isPlain(p.sumType())) return {kMostPackedRows, columns};
  const int64_t columnBytes = std::clamp<int64_t>(p.k, 1, stepFor(p, method)) * sizeOf(p.sumType());
  const int64_t fitting =
      std::min(columns, kMostRightBytes / columnBytes / kPatchUnit * kPatchUnit);
  const int64_t rows = kMostArea / std::min(fitting, roundUp(p.n, kPatchUnit));
  return {std::min<int64_t>(rows / kPatchUnit * kPatchUnit, kMostPatchColumns), fitting};
}

}  // namespace

Cut::Cut(int64_t length, int64_t most)
    : size(std::min(roundUp(ceilDiv(length, ceilDiv(length, most)), kPatchUnit),
                    roundUp(length, kMostLanes))),
      count(ceilDiv(length, size)) {}

Layout::Layout(const Product& p, int64_t batch, int threads)
    : method(methodFor(p)),
      mirrors(p.symmetric && !p.left.gate.data && method == Method::Panels && p.m > kFewRows &&
              p.k >= kLeastMirroredDepth),
      step(stepFor(p, method)),
      span(spanFor(p)),
      spans(std::max<int64_t>(ceilDiv(p.k, span), 1)),
      rows(p.m, largestPatch(p, method, mirrors).first),
      columns(p.n, largestPatch(p, method, mirrors).second) {
  // Smaller patches read and pack the factors more often, which spans do not. Those of a single
  // patch are all alike, so they share out evenly.
  const int64_t enough = patches() == 1 ? threads : kSpansPerThread * threads;
  const bool spansSuffice = spans > 1 && batch * spans * patches() >= enough;
  const int64_t wanted =
      threads == 1 || spansSuffice ? 1 : ceilDiv(threads * kPatchesPerThread, batch * spans);
  while (patches() < wanted && std::max(rows.size, columns.size) > kPatchUnit) {
    if (columns.size >= rows.size) {
      columns = {p.n, roundUp(columns.size / 2, kPatchUnit)};
      if (mirrors) rows = columns;
    } else {
      rows = {p.m, roundUp(rows.size / 2, kPatchUnit)};
    }
  }

  // See Kernels. A patch's mirror image passes through the scratch too.
  const int64_t depth = std::min(step, p.k);
  const int64_t packedRows =
      p.left.isPlain(p.sumType()) ? std::min<int64_t>(rows.size, kPatchUnit) : rows.size;
  area = std::min(rows.size, p.m) * columns.size;
  scratch = method == Method::Dots   ? roundUp(p.m * depth, kMostLanes)
            : method == Method::Rows ? (p.m + kRowBand) * columns.size
                                     : (packedRows + columns.size) * (depth + 1);
  if (mirrors) scratch = std::max(scratch, area);
}

Patch Layout::patch(const Product& p, int64_t index) const {
  int64_t row = 0, column = 0;
  if (mirrors) {
    row = static_cast<int64_t>((std::sqrt(8.0 * index + 1) - 1) / 2);
    column = index - row * (row + 1) / 2;
  } else if (index > 0 && p.m > p.n) {
    // Patches that follow each other share a part of the larger factor.
    row = index / columns.count, column = index % columns.count;
  } else if (index > 0) {
    row = index % rows.count, column = index / rows.count;
  }
  const int64_t top = row * rows.size, left = column * columns.size;
  return {top, left, static_cast<int>(std::min(rows.size, p.m - top)),
          static_cast<int>(std::min(columns.size, p.n - left)), static_cast<int>(columns.size)};
}

double cyclesOf(const Product& p) {
  return kCyclesPerPatch + (p.m + kFewRows) / kProductsPerCycle * p.n * (p.k + kMostLanes);
}

}  // namespace batchlin::cpu
