// The driver's side of the interleaved route: groups of members, and their way in and out of lanes.
#pragma once

#include <string>

#include "native/core/error.h"
#include "native/cpu/spectra/work.h"

namespace batchlin::cpu::spectra {

inline void requireFitsLanes(int64_t elements) {
  if (elements <= kLargestSpectralLanes) return;
  throw Error(ErrorCode::Option, "route 'interleaved': expected matrices of at most " +
                                     std::to_string(kLargestSpectralLanes) + " elements, got " +
                                     std::to_string(elements));
}

// A thread's memory for one group at a time.
template <class T>
class LaneGroup {
 public:
  LaneGroup(Context& context, int64_t vectors)
      : kernels_(context.kernels.of<T>()), memory_(context.memory, vectors * kernels_.lanes) {}

  void begin(int64_t group, int64_t batch) {
    first = group * kernels_.lanes;
    count = static_cast<int>(std::min<int64_t>(kernels_.lanes, batch - first));
    next_ = memory_.data();
  }

  // Room for this many elements of each member.
  T* take(int64_t elements) { return std::exchange(next_, next_ + elements * kernels_.lanes); }

  // Takes room, and fills it from a dense batch. Idle lanes get zeros.
  T* load(int elements, const void* dense) {
    T* const lanes = take(elements);
    if (count < kernels_.lanes) std::fill(lanes, next_, T{0});
    const T* const from = static_cast<const T*>(dense) + first * elements;
    kernels_.transposeBlock(from, elements, count, elements, lanes, kernels_.lanes);
    return lanes;
  }

  // The same from the members at `memberAt(index)`.
  template <class MemberAt>
  T* gather(int elements, MemberAt memberAt) {
    T* const lanes = take(elements);
    for (int lane = 0; lane < kernels_.lanes; ++lane) {
      const T* const from = memberAt(first + std::min(lane, count - 1));
      for (int at = 0; at < elements; ++at) lanes[at * kernels_.lanes + lane] = from[at];
    }
    return lanes;
  }

  // Does nothing without `dense`.
  void store(const T* lanes, int elements, void* dense) const {
    if (!dense) return;
    T* const to = static_cast<T*>(dense) + first * elements;
    kernels_.transposeBlock(lanes, kernels_.lanes, elements, count, to, elements);
  }

  int64_t first = 0;
  int count = 0;

 private:
  const Kernels<T>& kernels_;
  const Workspace<T> memory_;
  T* next_ = nullptr;
};

}  // namespace batchlin::cpu::spectra
