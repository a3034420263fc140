// Sums over groups of rows. Threads share tasks of about equal length: a stretch of short groups,
// or a piece of a long one. The bits depend on the plan, and not on the number of threads.
#include "native/cpu/segments/segments.h"

#include <vector>

#include "native/cpu/runtime/tally.h"
#include "native/cpu/segments/kernels.h"

namespace batchlin::cpu {
namespace {

using namespace segments;

// Storing a group's result takes about as long as adding this many rows to it.
constexpr int kRowsPerResult = 8;
// A stretch of short groups has about this many terms, over all the elements of a tile.
constexpr double kTermsPerTask = 1 << 19;
constexpr double kTermsPerCycle = 8, kCyclesPerRow = 8;
// The pieces of a group are added in runs of this many, for accuracy.
constexpr int kPiecesPerRun = 128;

struct Task {
  int64_t group, groups;  // A piece has one.
  int32_t piece[2];       // Its offsets.
  int64_t slot;           // Where a piece's sum goes; -1 for whole groups.
};

struct LongGroup {
  int64_t group, firstSlot, pieces;
};

struct Division {
  std::vector<Task> tasks;
  std::vector<LongGroup> longGroups;
  int64_t slots = 0;
};

// The kernels trust offsets and indices, so all are checked first.
bool isSound(const SegmentParams& p) {
  for (int64_t g = 0; g < p.groups; ++g) {
    if (!p.isGroup(p.offsets[g], p.offsets[g + 1])) return false;
  }
  if (!p.indices) return true;
  int32_t least = INT32_MAX, most = INT32_MIN;
  for (int64_t i = p.offsets[0]; i < p.offsets[p.groups]; ++i) {
    least = std::min(least, p.indices[i]), most = std::max(most, p.indices[i]);
  }
  return least > most || (p.rowOf(least) >= 0 && p.rowOf(most) >= 0);
}

Division divide(const SegmentParams& p, double rowsPerTask) {
  Division all;
  double filled = rowsPerTask;
  for (int64_t g = 0; g < p.groups; ++g) {
    const int64_t begin = p.offsets[g], end = p.offsets[g + 1], step = p.plan.pieceRows;
    if (end - begin > step) {
      all.longGroups.push_back({g, all.slots, ceilDiv(end - begin, step)});
      for (int64_t at = begin; at < end; at += step) {
        all.tasks.push_back({g, 1, {int32_t(at), int32_t(std::min(at + step, end))}, all.slots++});
      }
      filled = rowsPerTask;
      continue;
    }
    if (filled >= rowsPerTask) all.tasks.push_back({g, 0, {}, -1}), filled = 0;
    ++all.tasks.back().groups;
    filled += end - begin + kRowsPerResult;
  }
  return all;
}

// Adds `count` elements of each of `pieces` sums that lie `size` apart.
template <class T>
void addPieces(const T* sums, int64_t pieces, int64_t size, int count, T* out) {
  std::fill_n(out, count, T{0});
  for (int64_t first = 0; first < pieces; first += kPiecesPerRun) {
    T run[kSide] = {};
    for (int64_t piece = first; piece < std::min(first + kPiecesPerRun, pieces); ++piece) {
      for (int i = 0; i < count; ++i) run[i] += sums[piece * size + i];
    }
    for (int i = 0; i < count; ++i) out[i] += run[i];
  }
}

template <class T>
void sumAll(Context& context, const SegmentParams& p) {
  const bool isSum = p.otherWidth == 1 && !p.square;
  const int64_t size = p.width * p.otherWidth, height = isSum ? kSide * kSide : kSide;
  const int64_t across = ceilDiv(p.otherWidth, kSide), tiles = ceilDiv(p.width, height) * across;
  const double rowCycles = kCyclesPerRow + size / tiles / kTermsPerCycle;
  const Division all = divide(p, kTermsPerTask / kTermsPerCycle / rowCycles);

  const int64_t count = all.tasks.size() * tiles;
  const double rows = p.offsets[p.groups] - p.offsets[0] + kRowsPerResult * p.groups;
  const int width = context.pool.widthFor(count, rows * rowCycles * tiles);
  const Workspace<T> scratch(context.memory, width * kScratch);
  const Workspace<T> pieces(context.memory, std::max<int64_t>(all.slots * size, 1));
  T* const out = static_cast<T*>(p.out);
  Tally tally(p.watch, count);

  context.pool.forEach(count, width, [&](int64_t item, int slot) {
    const Task& task = all.tasks[item / tiles];
    const int64_t top = item % tiles / across * height, left = item % across * kSide;
    const bool whole = task.slot < 0;
    const RowRun<T> stretch{
        whole ? p.offsets + task.group : task.piece,
        task.groups,
        whole ? out + task.group * size : pieces.data() + task.slot * size,
        top,
        left,
        static_cast<int>(std::min(height, p.width - top)),
        static_cast<int>(std::min<int64_t>(kSide, p.otherWidth - left)),
        static_cast<T>(whole || task.piece[0] == p.offsets[task.group] ? p.ridge : 0)};
    T* const own = scratch.data() + slot * kScratch;
    if (isSum) {
      runWidest<SumKernel<T>>(context, p, stretch, own);
    } else if (!p.square || left <= top) {
      runWidest<GramKernel<T>>(context, p, stretch, own);
    }
    tally.add(1);
  });

  const int64_t parts = ceilDiv(size, kSide), joins = all.longGroups.size() * parts;
  if (joins == 0) return;
  context.pool.forEach(
      joins, context.pool.widthFor(joins, all.slots * size), [&](int64_t item, int) {
        const LongGroup& group = all.longGroups[item / parts];
        const int64_t at = item % parts * kSide;
        addPieces(pieces.data() + group.firstSlot * size + at, group.pieces, size,
                  std::min<int64_t>(kSide, size - at), out + group.group * size + at);
      });
}

}  // namespace

void sumSegments(Context& context, const SegmentParams& p) {
  if (p.plan.route != SegmentRoute::Panel) {
    throw Error(ErrorCode::Option, "route: expected 'panel' on the CPU, got a GPU route");
  }
  const bool sound = isSound(p);
  if (!sound) *p.fault = 1;
  const auto sum = [&](const SegmentParams& own) {
    if (!sound) {
      std::memset(own.out, 0, own.groups * own.width * own.otherWidth * sizeOf(own.dtype));
    } else {
      own.dtype == Dtype::Float32 ? sumAll<float>(context, own) : sumAll<double>(context, own);
    }
  };
  sum(p);
  if (p.sides) sum(p.ofSides());
}

}  // namespace batchlin::cpu
