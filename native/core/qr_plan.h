// What lib/plan/qr.ts chose. A back end refuses a plan that does not fit; it never re-routes.
#pragma once

#include <cstdint>

namespace batchlin {

// The first three are the CPU's.
enum class QrRoute { Interleaved, Panel, Stacked, Tiny, Warp, Block, Wave, Tree };

// How a GPU applies the reflectors of another factorisation.
struct ReflectorPlan {
  int64_t panel = 0;      // Reflectors to each update by products. With 0 they act one at a time.
  int64_t groupSize = 1;  // Members in flight at once, which bounds the workspace.

  // In the order of reflectorPlanArguments. `Source` is Arguments, whose header may include this.
  template <class Source>
  void read(Source& arguments) {
    panel = arguments.integer("panel", 0, 256);
    groupSize = arguments.integer("groupSize", 1);
  }
};

// See cuda/qr/wave.h.
struct WavePlan {
  int strips = 0;  // Of a tile. With 0 there is no wave, and a block holds a whole matrix or run.
  bool tensorCores = true;
};

struct QrPlan {
  QrRoute route = QrRoute::Panel;
  int64_t leafRows = 0;   // Stacked and Tree: the rows of each run that is factored by itself.
  int64_t groupSize = 1;  // GPU: members in flight at once, which bounds the workspace.
  WavePlan wave;

  // In the order of qrPlanArguments.
  template <class Source>
  void read(Source& arguments) {
    route = arguments.choice("route", QrRoute::Tree);
    leafRows = arguments.integer("leafRows", 0, 1 << 30);
    groupSize = arguments.integer("groupSize", 1);
    wave.strips = static_cast<int>(arguments.integer("strips", 0, 8));
    wave.tensorCores = arguments.integer("tensorCores", 0, 1) != 0;
  }
};

}  // namespace batchlin
