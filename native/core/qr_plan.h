// What lib/plan/qr.ts chose. A back end refuses a plan that does not fit; it never re-routes.
#pragma once

#include <cstdint>

namespace batchlin {

// The first three are the CPU's.
enum class QrRoute { Interleaved, Panel, Stacked, Tiny, Block, Chain, Blocked, Tree };

// How reflectors are made or applied.
struct ReflectorPlan {
  int64_t panel = 0;      // Reflectors to each update by products. With 0 they act one at a time.
  int64_t threads = 512;  // GPU: the most in a block that holds columns in registers.
  int64_t groupSize = 1;  // GPU: members in flight at once, which bounds the workspace.

  // In the order of reflectorPlanArguments. `Source` is Arguments, whose header may include this.
  template <class Source>
  void read(Source& arguments) {
    panel = arguments.integer("panel", 0, 256);
    threads = arguments.integer("threads", 32, 512);
    groupSize = arguments.integer("groupSize", 1);
  }
};

struct QrPlan {
  QrRoute route = QrRoute::Panel;
  int64_t leafRows = 0;  // Stacked and Tree: the rows of each run that is factored by itself.
  ReflectorPlan reflectors;

  // In the order of qrPlanArguments.
  template <class Source>
  void read(Source& arguments) {
    route = arguments.choice("route", QrRoute::Tree);
    leafRows = arguments.integer("leafRows", 0, 1 << 24);
    reflectors.read(arguments);
  }
};

}  // namespace batchlin
