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
  cell_->progress =
      std::max(cell_->progress.load(), static_cast<int32_t>(whole * WatchCell::kDone));
}

Watch Watch::part(double begin, double end) const {
  Watch part = *this;
  part.begin_ = begin_ + length_ * begin;
  part.length_ = length_ * (end - begin);
  return part;
}

}  // namespace batchlin
