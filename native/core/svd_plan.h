// What lib/plan/svd-gpu.ts chose. A GPU refuses a plan that does not fit; it never re-routes.
#pragma once

namespace batchlin {

struct SvdPlan {
  int route = 0;

  // In the order of svdPlanArguments. `Source` is Arguments, whose header includes this one.
  template <class Source>
  void read(Source& arguments) {
    route = static_cast<int>(arguments.integer("route", 0, 15));
  }
};

}  // namespace batchlin
