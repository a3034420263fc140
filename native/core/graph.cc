// Either way of replaying gives each step's results the verdict that the task itself would have.
#include "native/core/graph.h"

#include <utility>

namespace batchlin {

void Graph::finish(bool asOne) {
  const Failure early{ErrorCode::Option,
                      "Expected a tensor with content, but it was made in device.capture(), which "
                      "only records. Call replay() on its graph first."};
  for (const Step& step : steps_) {
    for (const Operand& result : step.writes) {
      if (result.buffer && !result.buffer->allocated()) spoil({&result, 1}, early);
    }
  }
  needsBuilding_ = asOne;
  // If this fails, a replay tries again, and its results keep the error.
  if (needsBuilding_) build();
}

void Graph::replay() {
  try {
    if (needsBuilding_) build();
    if (built_) return launch();
  } catch (...) {
    const Failure failure = currentFailure();
    for (const Step& step : steps_) spoil(step.writes, failure);
    throw;
  }
  runSteps();
}

void Graph::build() {
  alarms_.resize(steps_.size());
  for (size_t i = 0; i < steps_.size(); ++i) {
    // Allocated now, so that no operand gets memory that an earlier step uses as workspace.
    for (const Operand& operand : steps_[i].reads) operand.address();
    for (const Operand& operand : steps_[i].writes) operand.address();
    if (steps_[i].fault) alarms_[i].flag = ledger_.takeFlag();
  }
  built_ = backend_.capture([&] {
    for (size_t i = 0; i < steps_.size(); ++i) steps_[i].work(backend_, alarms_[i].flag.get());
  });
  needsBuilding_ = false;
}

void Graph::launch() {
  clearFlags();
  built_->launch();
  for (size_t i = 0; i < steps_.size(); ++i) {
    Alarm& alarm = alarms_[i];
    const auto verdict = ledger_.enter(steps_[i].footprint(), alarm.flag);
    if (alarm.flag) alarm.latest = verdict;
  }
}

// Settling a verdict clears its flag, so this has work only if nobody waited for the last replay.
void Graph::clearFlags() {
  std::vector<FlagMove> moves;
  std::vector<std::pair<Verdict*, Flag>> moved;
  for (const auto& [flag, latest] : alarms_) {
    if (!latest || latest->flag != flag) continue;
    moved.emplace_back(latest.get(), ledger_.takeFlag());
    moves.push_back({flag.get(), moved.back().second.get()});
  }
  built_->moveFlags(moves);
  for (auto& [verdict, flag] : moved) ledger_.redirect(*verdict, std::move(flag));
}

void Graph::runSteps() {
  for (const Step& step : steps_) {
    try {
      ledger_.run(step.footprint(), false, step.work);
    } catch (...) {
      if (currentFailure().code == ErrorCode::DeviceLost) throw;
    }
  }
}

}  // namespace batchlin
