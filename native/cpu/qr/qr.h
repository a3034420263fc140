// QR on the CPU. native/core/qr_job.h has the contracts, and lib/plan/qr.ts makes the plans.
//
// T is float or double. With one plan, a member's bits depend neither on the batch nor on the
// number of threads.
#pragma once

#include "native/core/qr_job.h"
#include "native/core/qr_plan.h"
#include "native/cpu/context.h"

namespace batchlin {
struct QrParams;
}

namespace batchlin::cpu {

template <class T>
void factorQr(Context& context, const QrJob<T>& job, const QrPlan& plan, const Watch& watch = {});

template <class T>
void applyReflectors(Context& context, const ReflectorJob<T>& job, const Watch& watch = {});

void qr(Context& context, const QrParams& params);

}  // namespace batchlin::cpu
