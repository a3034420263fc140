// The route with a thread to a matrix.
#include "cuda/lu/thread.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {

void luByThreads(const Context& context, const LuParams& p) {
  withFloatType(p.dtype, [&]<class T>() {
    if (p.n <= 8) return launchThreads<T, 1, 8>(context, p);
    requirePlan(p.n <= 12 && sizeof(T) == 4, "route 'thread' takes n up to 12, or in float64 8");
    launchThreads<float, 9, 12>(context, p);
  });
}

}  // namespace batchlin::cuda
