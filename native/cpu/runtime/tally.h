// Counts the finished steps of work that threads share, for its Watch.
#pragma once

#include <atomic>
#include <cstdint>

#include "native/core/watch.h"

namespace batchlin::cpu {

class Tally {
 public:
  Tally(const Watch& watch, double total) : watch_(watch), total_(total) {}

  // Any thread may call this. Throws ErrorCode::Aborted if the work is to stop.
  void add(int64_t steps) {
    // Unless a caller is looking, threads are spared the shared counter.
    watch_.reach(watch_.active() ? (done_ += steps) / total_ : 0);
  }

 private:
  const Watch watch_;
  const double total_;
  std::atomic<int64_t> done_ = 0;
};

}  // namespace batchlin::cpu
