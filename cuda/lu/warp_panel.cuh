// LU of eight columns in shared memory by one warp, whose lanes hold a few rows each.
//
// Rows never change lanes: an exchange trades two places. A pivot row is finished, so it goes to
// its place at once, and the other lanes read it there.
#pragma once

#include "cuda/lu/claim.cuh"

namespace batchlin::cuda {

constexpr int kThinWidth = 8;

template <class T>
struct alignas(16) Eight {
  T v[kThinWidth];
};

template <class T>
__device__ __forceinline__ Eight<T>& eightAt(T* first) {
  return *reinterpret_cast<Eight<T>*>(first);
}

template <class T>
struct WarpPanel {
  T* corner;
  int* order;  // The permutation from the corner's row on, which is kept up to date.
  int pitch, rows, left;
};

struct alignas(16) PanelPivots {
  int places[kThinWidth];  // The row that each of the latest panel's in turn was exchanged with.
  int failed, exchanges;   // Of all panels so far.
};

// Of a row that has been a pivot row, or does not exist.
constexpr uint32_t kNoPlace = ~0u;

// The place of the largest entry of column q, and of equals the first.
template <class T, int Rows>
__device__ __forceinline__ uint32_t findPivot(const Eight<T> (&a)[Rows],
                                              const uint32_t (&places)[Rows], int q) {
  uint32_t leaders[Rows];
  const auto keepLargest = [&](const uint32_t(&among)[Rows], auto sizeOf) {
    uint32_t largest = 0;
#pragma unroll
    for (int r = 0; r < Rows; ++r) largest = max(largest, among[r] != kNoPlace ? sizeOf(r) : 0);
    largest = __reduce_max_sync(kAllLanes, largest);
#pragma unroll
    for (int r = 0; r < Rows; ++r) leaders[r] = sizeOf(r) == largest ? among[r] : kNoPlace;
  };
  keepLargest(places, [&](int r) { return Claim::of(a[r].v[q], 0).high; });
  if constexpr (sizeof(T) == 8)
    keepLargest(leaders, [&](int r) { return Claim::of(a[r].v[q], 0).low; });
  uint32_t first = leaders[0];
#pragma unroll
  for (int r = 1; r < Rows; ++r) first = min(first, leaders[r]);
  return __reduce_min_sync(kAllLanes, first);
}

// A lane holds at most `Rows` rows: fewer, as soon as those are enough.
template <int Rows, class T>
__device__ __forceinline__ void factorWarpPanel(const WarpPanel<T>& panel, PanelPivots& pivots) {
  if constexpr (Rows > 1) {
    constexpr int kFewer = Rows > 4 ? 4 : Rows - 1;
    if (panel.rows <= kFewer * kWarpSize) return factorWarpPanel<kFewer>(panel, pivots);
  }
  const int lane = laneId();
  Eight<T> a[Rows];
  uint32_t places[Rows];
  int origins[Rows];
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
    const int row = r * kWarpSize + lane, nearest = min(row, panel.rows - 1);
    places[r] = row < panel.rows ? row : kNoPlace;
    a[r] = eightAt(panel.corner + nearest * panel.pitch);
    origins[r] = panel.order[nearest];
  }
  __syncwarp();

  int ownPlace = lane;  // Lane q keeps what step q found.
#pragma unroll
  for (int q = 0; q < kThinWidth; ++q) {
    if (q >= panel.rows) break;
    const uint32_t chosen = findPivot(a, places, q);
    Eight<T>& line = eightAt(panel.corner + q * panel.pitch);
    if (lane == q) ownPlace = chosen;
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      if (places[r] == chosen) line = a[r], panel.order[q] = origins[r];
      places[r] = places[r] == chosen ? kNoPlace : places[r] == q ? chosen : places[r];
    }
    __syncwarp();
    const Eight<T> u = line;
    const PivotDivider<T> divide(u.v[q]);
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      const T multiplier = a[r].v[q] = divide(a[r].v[q]);
#pragma unroll
      for (int c = q + 1; c < kThinWidth; ++c) a[r].v[c] = fma(-multiplier, u.v[c], a[r].v[c]);
    }
  }

#pragma unroll
  for (int r = 0; r < Rows; ++r) {
    if (places[r] == kNoPlace) continue;
    eightAt(panel.corner + places[r] * panel.pitch) = a[r];
    panel.order[places[r]] = origins[r];
  }
  const bool hasPivot = lane < min(panel.rows, kThinWidth);
  const bool fails = hasPivot && failsAsPivot(panel.corner[lane * (panel.pitch + 1)]);
  const int failed = __ffs(__ballot_sync(kAllLanes, fails));
  const int exchanges = __popc(__ballot_sync(kAllLanes, ownPlace != lane));
  if (lane < kThinWidth) pivots.places[lane] = ownPlace;
  if (lane != 0) return;
  if (failed != 0 && pivots.failed == 0) pivots.failed = panel.left + failed;
  pivots.exchanges += exchanges;
}

}  // namespace batchlin::cuda
