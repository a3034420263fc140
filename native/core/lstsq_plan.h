// What lib/plan/lstsq-gpu.ts chose. A GPU refuses a plan that does not fit; it never re-routes.
#pragma once

#include <cstdint>

#include "native/core/qr_plan.h"
#include "native/core/solve.h"
#include "native/core/svd_plan.h"

namespace batchlin {

// All on chip; QR, and then R on chip; or QR, and then R by solves and products.
enum class LstsqRoute { Small, Tall, Blocked };

struct LstsqPlan {
  LstsqRoute route = LstsqRoute::Small;
  int64_t groupSize = 1;  // Distinct matrices in flight at once, which bounds the workspace.
  ChipPlan chip;
  QrPlan qr;
  // On route Blocked: of R's inverse, of the substitution, and of R's SVD.
  SolveRoute inverse = SolveRoute::Tiled, substitution = SolveRoute::Tiled;
  SvdPlan svd;
  QrPlan dampedQr;  // There too, of R with the ridge's rows.

  // In the order of lstsqPlanArguments. `Source` is Arguments, whose header includes this one.
  template <class Source>
  void read(Source& arguments) {
    route = arguments.choice("route", LstsqRoute::Blocked);
    groupSize = arguments.integer("groupSize", 1);
    chip.read(arguments);
    qr.read(arguments);
    inverse = arguments.choice("inverse", SolveRoute::Vector);
    substitution = arguments.choice("substitution", SolveRoute::Vector);
    svd.read(arguments);
    dampedQr.read(arguments);
  }
};

// The pseudo-inverse is the least-norm solution for the identity.
using PinvPlan = LstsqPlan;

}  // namespace batchlin
