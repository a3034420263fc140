// What lib/plan/svd-gpu.ts chose. A GPU refuses a plan that does not fit; it never re-routes.
//
// Each `read` goes in the order of svdPlanArguments. `Source` is Arguments, whose header includes
// this one.
#pragma once

#include <cstdint>

#include "native/core/qr_plan.h"

namespace batchlin {

// Matrices in shared memory.
struct ChipPlan {
  int members = 0;  // To a block: a power of two.
  int workers = 0;  // Threads to a matrix.

  int threads() const { return members * workers; }

  template <class Source>
  void read(Source& arguments) {
    members = static_cast<int>(arguments.integer("members", 0, 256));
    workers = static_cast<int>(arguments.integer("workers", 0, 256));
  }
};

// A reduction to a bidiagonal by panels, and then divide and conquer.
struct DividedPlan {
  int threads = 0;          // Of a block that reduces.
  int mostParts = 1;        // Blocks that share one matrix's reduction,
  int64_t partBytes = 1;    // each with at least this much of what is left of it.
  int residentOrder = 0;    // From which on the rest is reduced in shared memory,
  int residentThreads = 0;  // by this many.
  int levels = 0;           // Of merges.
  int termsPerLane = 1;     // Of the sums over a merge's poles.
  ChipPlan leaves;
  ReflectorPlan left, right;

  template <class Source>
  void read(Source& arguments) {
    threads = static_cast<int>(arguments.integer("threads", 0, 1024));
    mostParts = static_cast<int>(arguments.integer("mostParts", 1, 1024));
    partBytes = arguments.integer("partBytes", 1);
    residentOrder = static_cast<int>(arguments.integer("residentOrder", 0, 1024));
    residentThreads = static_cast<int>(arguments.integer("residentThreads", 0, 1024));
    levels = static_cast<int>(arguments.integer("levels", 0, 20));
    termsPerLane = static_cast<int>(arguments.integer("termsPerLane", 1, 1024));
    leaves.read(arguments);
    left.read(arguments);
    right.read(arguments);
  }
};

enum class SvdRoute { Tiny, Small, Divided, Tall };

struct SvdPlan {
  SvdRoute route = SvdRoute::Small;
  int64_t groupSize = 1;  // Members in flight at once, which bounds the workspace.
  // On route Tall, that of R. The next two belong to it.
  SvdRoute core = SvdRoute::Small;
  ChipPlan chip;
  DividedPlan divided;
  QrPlan qr;

  template <class Source>
  void read(Source& arguments) {
    route = arguments.choice("route", SvdRoute::Tall);
    groupSize = arguments.integer("groupSize", 1);
    core = arguments.choice("core", SvdRoute::Divided);
    chip.read(arguments);
    divided.read(arguments);
    qr.read(arguments);
  }
};

}  // namespace batchlin
