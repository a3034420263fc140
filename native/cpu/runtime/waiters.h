// Lets threads wait for a condition on atomics: a short spin, then sleep.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "native/core/spin.h"

namespace batchlin::cpu {

// Conditions must be read and written with sequentially consistent atomics, which is what lets
// `wake` skip the lock when nobody sleeps.
class Waiters {
 public:
  // About the cost of a sleep and a wake-up. Any longer would, on a crowded machine, keep the core
  // from the very thread that is being waited for.
  static constexpr std::chrono::microseconds kSpin{40};

  template <class Condition>
  void waitUntil(Condition holds, std::chrono::microseconds spin = kSpin) {
    if (spinUntil(holds, spin)) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, holds);
    --sleepers_;
  }

  // Call after changing what a condition reads.
  void wake() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int> sleepers_{0};
};

}  // namespace batchlin::cpu
