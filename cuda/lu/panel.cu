// The panels of the blocked route that fit in registers.
#include "cuda/lu/panel.cuh"

namespace batchlin::cuda {
namespace {

template <class T>
PanelJob<T> jobFor(const LuBatch<T>& batch, int left, int blockRows) {
  return {batch, batch.factor, nullptr, left, std::min(batch.n - left, kPanelWidth), blockRows};
}

}  // namespace

template <class T>
void factorPanel(const Context& context, const LuBatch<T>& batch, int left) {
  launchRows<T, kPanelWidth>(context, jobFor(batch, left, batch.n - left));
}

template <class T>
void factorSharedPanel(const Context& context, const LuBatch<T>& batch, int left, int blockRows,
                       void* mail) {
  PanelJob<T> job = jobFor(batch, left, blockRows);
  job.blocks = ceilDiv(batch.n - left, blockRows);
  job.mailPitch = ceilDiv(batch.n, blockRows) * mailBytes<T>() / sizeof(uint64_t);
  job.mail = static_cast<uint64_t*>(mail);
  job.tickets = context.counters;
  launchRows<T, kPanelWidth, true>(context, job);
}

template void factorPanel(const Context&, const LuBatch<float>&, int);
template void factorPanel(const Context&, const LuBatch<double>&, int);
template void factorSharedPanel(const Context&, const LuBatch<float>&, int, int, void*);
template void factorSharedPanel(const Context&, const LuBatch<double>&, int, int, void*);

}  // namespace batchlin::cuda
