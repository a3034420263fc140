// The threads of the CPU back end. They start on first need, and the caller works beside them.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "native/cpu/runtime/waiters.h"

namespace batchlin::cpu {

class Pool {
 public:
  // `slot` is below the job's width and belongs to one thread, so it can index workspace.
  using Body = std::function<void(int64_t item, int slot)>;

  // Idle threads stay awake for `spin`.
  explicit Pool(int threads, std::chrono::microseconds spin = Waiters::kSpin)
      : threads_(threads), spin_(spin) {}
  ~Pool();

  // Between jobs. Threads beyond this number stay asleep.
  void setThreads(int threads) { threads_ = threads; }

  // How many threads a job deserves, given its items and a rough count of its cycles on one core.
  int widthFor(int64_t items, double cycles) const;

  // Runs items 0 to count - 1 on at most `width` threads, and rethrows the first exception.
  // Items start in order, so one may wait for an earlier one that cannot throw. No thread is
  // counted on: if none can be started or scheduled, the caller does it all.
  void forEach(int64_t count, int width, const Body& body);

 private:
  struct Worker {
    std::thread thread;
    Waiters idle;
    std::atomic<bool> called{false};
  };

  void grow(int workers);
  void call(int worker);
  void serve(Worker& self, int index);
  void drain(int slot);

  int threads_;
  const std::chrono::microseconds spin_;
  std::deque<Worker> workers_;
  std::atomic<bool> stopping_{false};

  // The job. The plain fields change only while `helpers_` is 0 and no worker is `inside_`.
  const Body* body_ = nullptr;
  int64_t count_ = 0;
  std::atomic<int> helpers_{0};
  std::atomic<int> inside_{0};
  alignas(64) std::atomic<int64_t> next_{0};
  alignas(64) Waiters leaving_;
  std::mutex failureMutex_;
  std::exception_ptr failure_;
};

}  // namespace batchlin::cpu
