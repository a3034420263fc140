// What lib/plan/eigh-gpu.ts chose. A GPU refuses a plan that does not fit; it never re-routes.
#pragma once

#include <cstdint>
#include <span>

#include "native/core/qr_plan.h"

namespace batchlin {

enum class EighRoute { Tiny, Block, Blocked };

// The first steps of the reduction to tridiagonal form, while a matrix is too large for the chip.
struct StreamedStage {
  int steps = 0;
  int blocks = 1;     // To each matrix.
  int keptBytes = 0;  // Of the matrix, in each block's shared memory.
};

// Further steps, with each matrix held by side² blocks.
struct HeldStage {
  int steps = 1, side = 1;
  int64_t members = 1;  // In each launch.
};

struct EighPlan {
  static constexpr int kMostHeld = 12;

  EighRoute route = EighRoute::Tiny;
  // The rest is for Blocked.
  int64_t groupSize = 1;  // Members in flight at once, which bounds the workspace.
  StreamedStage streamed;
  int heldCount = 0;
  HeldStage held[kMostHeld];
  ReflectorPlan reflectors;

  std::span<const HeldStage> heldStages() const { return {held, held + heldCount}; }

  // In the order of eighPlanArguments. `Source` is Arguments, whose header includes this one.
  template <class Source>
  void read(Source& arguments) {
    const auto small = [&](const char* name, int least, int most) {
      return static_cast<int>(arguments.integer(name, least, most));
    };
    route = arguments.choice("route", EighRoute::Blocked);
    groupSize = arguments.integer("groupSize", 1);
    streamed = {small("steps", 0, 1 << 21), small("blocks", 1, 4096),
                small("keptBytes", 0, 1 << 20)};
    heldCount = small("stages", 0, kMostHeld);
    for (int i = 0; i < heldCount; ++i) {
      held[i] = {small("steps", 1, 1 << 21), small("side", 1, 64), arguments.integer("members", 1)};
    }
    reflectors.read(arguments);
  }
};

}  // namespace batchlin
