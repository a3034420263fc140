// What lib/plan/eigh-gpu.ts chose. A GPU refuses a plan that does not fit; it never re-routes.
#pragma once

#include <cstdint>

#include "native/core/qr_plan.h"

namespace batchlin {

enum class EighRoute { Tiny, Block, Blocked };

// A stage of the reduction to tridiagonal form.
struct EighStage {
  int steps = 0;   // With none, the stage is left out.
  int blocks = 1;  // To each matrix.
  int threads = 32;
  int64_t members = 1;  // In each launch.

  template <class Source>
  void read(Source& arguments) {
    steps = static_cast<int>(arguments.integer("steps", 0, 1 << 21));
    blocks = static_cast<int>(arguments.integer("blocks", 1, 4096));
    threads = static_cast<int>(arguments.integer("threads", 32, 512));
    members = arguments.integer("members", 1);
  }
};

struct EighPlan {
  EighRoute route = EighRoute::Tiny;
  // The rest is for Blocked.
  int64_t groupSize = 1;  // Members in flight at once, which bounds the workspace.
  // In turn: from global memory, in the shared memory of several blocks, and in that of one.
  EighStage streamed, spread, alone;
  ReflectorPlan reflectors;

  // In the order of eighPlanArguments. `Source` is Arguments, whose header includes this one.
  template <class Source>
  void read(Source& arguments) {
    route = arguments.choice("route", EighRoute::Blocked);
    groupSize = arguments.integer("groupSize", 1);
    streamed.read(arguments);
    spread.read(arguments);
    alone.read(arguments);
    reflectors.read(arguments);
  }
};

}  // namespace batchlin
