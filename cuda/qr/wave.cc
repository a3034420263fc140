// The memory and the launches of a wave: see wave.h.
#include "cuda/qr/wave.h"

#include "cuda/runtime/checkpoint.h"

namespace batchlin::cuda {
namespace {

template <class T>
class RelayStore {
 public:
  RelayStore(const Context& context, int64_t items, const Panels<T>& panels, int strips)
      : passing_(panels.bands > 1 ? items * strips * kBlock : 0),
        zeroed_(items * (panels.bands * (int64_t{strips} + 1) + 1)),
        memory_(context.pool,
                passing_ * panels.count * kBlock * sizeof(T) + (passing_ + zeroed_) * sizeof(int)) {
    view.strips = strips;
    view.heads = reinterpret_cast<T*>(memory_.data());
    view.magnitudes = reinterpret_cast<unsigned*>(view.heads + passing_ * panels.count * kBlock);
    view.spoilt = reinterpret_cast<int*>(view.magnitudes + passing_);
    view.flags = view.spoilt + items;
    check(cudaMemsetAsync(view.spoilt, 0, zeroed_ * sizeof(int), context.stream), "clearing flags");
  }

  Relay<T> view;

 private:
  const int64_t passing_, zeroed_;
  Workspace memory_;
};

int stripsOf(int64_t columns) {
  requirePlan(columns <= 1 << 30, "there are too many columns");
  return static_cast<int>(ceilDiv(columns, kBlock));
}

// Calls launch(wave) for all tickets at once, or for a few at a time if work goes in steps.
template <class T, class Launch>
void forTickets(const Context& context, WaveLaunch<T> wave, const Watch& watch, Launch launch) {
  requirePlan(wave.order.tickets() <= INT32_MAX, "a group has too many tiles");
  const auto tickets = static_cast<int64_t>(wave.order.tickets());
  const double flopsEach =
      4.0 * kBandRows * kBlock * kBlock * wave.stripsOfTile * wave.panels.count;
  const auto inOneStep = static_cast<int64_t>(stepFlops(context, sizeof(T)) / flopsEach) + 1;
  const auto atOnce = inSteps(context, watch) ? inOneStep : tickets;
  forGroups(context, watch, tickets, atOnce, [&](int64_t first, int64_t count, const Watch&) {
    wave.order.first = first, wave.blocks = count;
    launch(wave);
  });
}

}  // namespace

template <class T>
Wave<T>::Wave(const Context& context, const FactorStep<T>& step, const WavePlan& plan, bool keeps,
              const Watch& watch)
    : context_(context), plan_(plan) {
  requirePlan(plan.strips >= 1 && plan.strips <= kMostStrips, "a tile has 1 to 8 strips");
  requirePlan(step.source.runs.rows <= kMostWaveRows, "there are too many rows");
  const int bands = ceilDiv(step.source.runs.rows, kBandRows);
  const int strips = stripsOf(step.source.columns), tiles = ceilDiv(strips, plan.strips);
  panels_ = {nullptr, bands, stripsOf(step.count)};
  const int64_t member = int64_t{bands} * panels_.count * kPanelElements;
  if (keeps || tiles > 1) {
    memory_.emplace(context.pool, step.items * member * sizeof(T));
    panels_.first = reinterpret_cast<T*>(memory_->data());
  }
  const RelayStore<T> relay(context, step.items, panels_, strips);
  const WaveOrder order(step.items, bands, tiles, true);
  forTickets<T>(context, {panels_, relay.view, order, 0, ceilDiv(strips, tiles), keeps}, watch,
                [&](const WaveLaunch<T>& wave) {
                  (plan.tensorCores ? factorWave<T, true> : factorWave<T, false>)(context, step,
                                                                                  wave);
                });
  T* const firstTau = keeps ? panels_.at(0, bands - 1, 0) : nullptr;
  spoil(context, step, relay.view.spoilt, firstTau, member);
}

template <class T>
void Wave<T>::formQ(const ReflectStep<T>& step, const Watch& watch) const {
  const int strips = stripsOf(step.columns), tiles = ceilDiv(strips, plan_.strips);
  const RelayStore<T> relay(context_, step.items, panels_, strips);
  // The tiles of a band go together, as they read the same panels.
  const WaveOrder order(step.items, panels_.bands, tiles, false);
  forTickets<T>(context_, {panels_, relay.view, order, 0, ceilDiv(strips, tiles), true}, watch,
                [&](const WaveLaunch<T>& wave) {
                  (plan_.tensorCores ? reflectWave<T, true> : reflectWave<T, false>)(context_, step,
                                                                                     wave);
                });
}

template class Wave<float>;
template class Wave<double>;

}  // namespace batchlin::cuda
