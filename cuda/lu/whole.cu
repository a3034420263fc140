// The route with a thread block to a matrix, which is then one panel.
#include "cuda/lu/panel.cuh"

namespace batchlin::cuda {

template <class T>
void factorWhole(const Context& context, const LuBatch<T>& batch, const T* a, const T* scales) {
  constexpr int kLargest = kLargestWholeLu<T>;
  requirePlan(batch.n <= kLargest, "route 'block' takes n up to 128, and in float64 up to 64");
  const PanelJob<T> job{batch, a, scales, 0, batch.n, batch.n};
  if (batch.n <= 64) return launchRows<T, 64>(context, job);
  launchRows<T, kLargest>(context, job);
}

template void factorWhole(const Context&, const LuBatch<float>&, const float*, const float*);
template void factorWhole(const Context&, const LuBatch<double>&, const double*, const double*);

}  // namespace batchlin::cuda
