// QR on a GPU. native/core/qr_job.h has the contracts, and lib/plan/qr.ts makes the plans.
//
// T is float or double. These only queue work, unless `watch` is active, so a graph can record
// them. With one plan, a member's bits depend neither on the batch nor on its place in it.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/qr_job.h"
#include "native/core/qr_plan.h"

namespace batchlin {
struct QrParams;
}

namespace batchlin::cuda {

template <class T>
void factorQr(const Context& context, const QrJob<T>& job, const QrPlan& plan,
              const Watch& watch = {});

template <class T>
void applyReflectors(const Context& context, const ReflectorJob<T>& job, const ReflectorPlan& plan,
                     const Watch& watch = {});

void qr(const Context& context, const QrParams& params);

}  // namespace batchlin::cuda
