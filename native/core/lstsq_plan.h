// What lib/plan/lstsq-gpu.ts chose. A GPU refuses a plan that does not fit; it never re-routes.
#pragma once

namespace batchlin {

struct LstsqPlan {
  int route = 0;

  // In the order of lstsqPlanArguments. `Source` is Arguments, whose header includes this one.
  template <class Source>
  void read(Source& arguments) {
    route = static_cast<int>(arguments.integer("route", 0, 15));
  }
};

struct PinvPlan {
  int route = 0;

  // In the order of pinvPlanArguments. `Source` is Arguments, whose header includes this one.
  template <class Source>
  void read(Source& arguments) {
    route = static_cast<int>(arguments.integer("route", 0, 15));
  }
};

}  // namespace batchlin
