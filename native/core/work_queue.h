// A thread that runs tasks in order. One other thread, the owner, calls every public method.
//
// Handing over a task takes no lock and no system call while the thread is awake, and each side
// spins briefly before it sleeps, because a small GPU call is shorter than a wake-up.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "native/core/failure.h"

namespace batchlin {

// Tasks are numbered from 1 in the order pushed.
using Ticket = uint64_t;

struct Task {
  std::function<double()> run;  // Called and destroyed on the queue's thread. It may throw.
  bool reported = false;        // The owner wants an Outcome.
  bool borrows = false;         // It touches memory that goes away with the owner.
};

struct Outcome {
  Ticket ticket = 0;
  double value = 0;
  std::optional<Failure> failure;
};

class WorkQueue {
 public:
  using Grace = std::chrono::milliseconds;

  // The queue's thread calls `announce` when outcomes are ready, but never once stop() has begun.
  static std::shared_ptr<WorkQueue> start(std::function<void()> announce);

  Ticket push(Task task);
  std::vector<Outcome> takeOutcomes();
  bool hasOutcomes() const { return hasOutcomes_; }
  // While the owner polls for outcomes they are not announced, which saves the thread a system
  // call. The owner must look once more after it has turned this off.
  void setPolling(bool polling) { polling_ = polling; }

  // Null until a task fails with ErrorCode::DeviceLost. Later tasks fail with it and do not run.
  const Failure* loss() const { return lost_ ? &loss_ : nullptr; }
  // For a Watch: true after park() or stop(), so that a long task gives up.
  const std::atomic<bool>& ending() const { return ending_; }

  // Blocks until the task has run, or for `patience`. A hold gives way as far as that task.
  void waitFor(Ticket ticket, std::optional<Grace> patience = {});
  // Blocks while the owner is far ahead, which bounds the memory of a long synchronous loop.
  void throttle();

  // Tasks pushed from now on do not start until resume().
  void hold();
  void resume();

  // Starts no further task, and waits at most `grace` for the one that is running.
  void park(Grace grace);
  // Drops the tasks that have not started; the thread runs `last` and ends. Waits for a running
  // task that borrows, then at most `grace`. The queue outlives its owner if it has to.
  void stop(std::function<void()> last, Grace grace);

 private:
  struct Node {
    Task task;
    std::atomic<Node*> next = nullptr;
  };
  enum class Activity { Idle, Running, Borrowing, Ended };
  static constexpr Ticket kNoLimit = std::numeric_limits<Ticket>::max();
  static constexpr size_t kCacheLine = 64;

  void serve();
  bool runnable() const;
  void awaitWork();
  void runNext();
  void setActivity(Activity activity);
  void setLimit(Ticket limit);
  void wakeThread();
  void end();

  // A linked list whose first node is spent. The thread owns the head and the owner the tail.
  alignas(kCacheLine) std::unique_ptr<Node> head_ = std::make_unique<Node>();
  std::atomic<Ticket> finished_ = 0;
  std::atomic<Activity> activity_ = Activity::Idle;

  alignas(kCacheLine) Node* tail_ = head_.get();
  Ticket pushed_ = 0;
  Ticket nextThrottle_ = 0;

  alignas(kCacheLine) std::atomic<Ticket> limit_ = kNoLimit;  // The last task that may start.
  std::atomic<Ticket> awaited_ = kNoLimit;  // The owner sleeps until this task has finished.
  std::atomic<bool> asleep_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> ending_ = false;
  std::atomic<bool> lost_ = false;
  Failure loss_{};  // Written once, before `lost_`.

  alignas(kCacheLine) std::atomic<bool> hasOutcomes_ = false;
  std::atomic<bool> polling_ = false;

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable work_;
  std::condition_variable progress_;
  std::vector<Outcome> outcomes_;
  std::function<void()> announce_;
  std::function<void()> last_;
};

}  // namespace batchlin
