#include "native/core/watch.h"

#include <algorithm>

#include "native/core/error.h"

namespace batchlin {

void Watch::reach(double fraction) const {
  if ((ending_ && *ending_) || (cell_ && cell_->state == WatchCell::kAborted)) {
    throw Error(ErrorCode::Aborted, "The call that was writing this was aborted.");
  }
  if (!cell_) return;
  const double whole = std::clamp(begin_ + length_ * fraction, 0.0, 1.0);
  const auto reached = static_cast<int32_t>(whole * WatchCell::kDone);
  // Several threads may report at once.
  int32_t seen = cell_->progress;
  while (seen < reached && !cell_->progress.compare_exchange_weak(seen, reached)) continue;
}

Watch Watch::part(double begin, double end) const {
  Watch part = *this;
  part.begin_ = begin_ + length_ * begin;
  part.length_ = length_ * (end - begin);
  return part;
}

}  // namespace batchlin
