// The parameters of sums over groups of rows. As in params.h, pointers address the back end's own
// memory, are aligned to their element and no further, and have had their extents checked.
#pragma once

#include <cstdint>

#include "native/core/params.h"
#include "native/core/shared.h"
#include "native/core/watch.h"

namespace batchlin {

// In the order of SEGMENT_ROUTES in lib/plan/segments.ts.
enum class SegmentRoute { Panel, Sum, Tensor, Plain };

// A sum has three levels, which keep its error within matmul's bound. Each run of rows starts from
// zero, so does each chain of runs, and the chains are added in turn.
constexpr int kSegmentRun = 16;
constexpr int kSegmentChain = 32 * kSegmentRun;

struct SegmentPlan {
  SegmentRoute route = SegmentRoute::Panel;
  // A longer group is cut into pieces of this many rows, whose sums are added in a fixed order.
  int pieceRows = 1;
  // Sum: a team of lanes takes a piece. So many of them lie across a row, and so many down.
  int lanesAcross = 1, lanesDown = 1;
  // Tensor and Plain: a warp takes a tile of the result. 8 x 8, 16 x 16, 32 x 32 or 32 x 8.
  int tileRows = 8, tileColumns = 8;
};

// out[g] is the sum of weights[i] x[indices[i]] transpose(y[i]), for i from offsets[g] up to
// offsets[g + 1]. y is x's own row if `square`, or else `other`'s, or else the number 1.
struct SegmentParams {
  int64_t groups = 1, width = 1, otherWidth = 1;  // Each at least 1.
  int rows = 0, xRows = 0;                        // Equal, unless there are indices.
  const void* x = nullptr;                        // [xRows][width]
  const int32_t* offsets = nullptr;               // [groups + 1]
  const void* other = nullptr;                    // [rows][otherWidth], or null.
  const void* weights = nullptr;                  // [rows], or null.
  const int32_t* indices = nullptr;               // [rows], or null.
  void* out = nullptr;                            // [groups][width][otherWidth]
  Dtype dtype = Dtype::Float32;
  bool square = false;  // The result is then exactly symmetric.
  // A square may come with the rest of its normal equations.
  double ridge = 0;               // Added to its diagonal.
  const void* targets = nullptr;  // [rows]
  void* sides = nullptr;          // [groups][width], or null.
  SegmentPlan plan;
  int32_t* fault = nullptr;  // Set to 1 for a bad offset or index, which is never followed.
  Watch watch;

  // The sum of one column that gives `sides`.
  SegmentParams ofSides() const {
    SegmentParams sum = *this;
    sum.square = false, sum.otherWidth = 1;
    sum.other = targets, sum.out = sides, sum.sides = nullptr;
    return sum;
  }

  BATCHLIN_SHARED bool isGroup(int begin, int end) const {
    return 0 <= begin && begin <= end && end <= rows;
  }

  // The row of x that an index names, or -1. A negative one counts from the end.
  BATCHLIN_SHARED int rowOf(int index) const {
    const int row = index < 0 ? index + xRows : index;
    return 0 <= row && row < xRows ? row : -1;
  }
};

}  // namespace batchlin
