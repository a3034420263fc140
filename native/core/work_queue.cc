// The queue's thread and its hand-over with the owner.
//
// Sleeping uses one pattern both ways: the sleeper raises a flag and then tests its condition, the
// waker changes the condition and then tests the flag. Sequentially consistent atomics ensure that
// one of them sees the other.
#include "native/core/work_queue.h"

#include <thread>
#include <utility>

#include "native/core/spin.h"

namespace batchlin {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(100);
// The owner takes longer than that between two calls on host data.
constexpr auto kSpinTimeAfterBorrowing = std::chrono::microseconds(250);
constexpr Ticket kMostUnfinished = 16384;

}  // namespace

std::shared_ptr<WorkQueue> WorkQueue::start(std::function<void()> announce) {
  auto queue = std::make_shared<WorkQueue>();
  queue->announce_ = std::move(announce);
  std::thread([queue] { queue->serve(); }).detach();
  return queue;
}

Ticket WorkQueue::push(Task task) {
  Node* node = new Node{std::move(task)};
  std::exchange(tail_, node)->next = node;
  ++pushed_;
  if (pushed_ <= limit_) wakeThread();
  return pushed_;
}

std::vector<Outcome> WorkQueue::takeOutcomes() {
  std::lock_guard lock(mutex_);
  hasOutcomes_ = false;
  return std::exchange(outcomes_, {});
}

void WorkQueue::waitFor(Ticket ticket, std::optional<Grace> patience) {
  if (ticket > pushed_) throw Error(ErrorCode::Option, "Expected the ticket of a queued task.");
  ending_ = false;  // An exit handler may still make synchronous calls.
  if (limit_ < ticket) setLimit(ticket);
  const auto done = [&] { return finished_ >= ticket; };
  if (spinUntil(done, kSpinTime)) return;
  std::unique_lock lock(mutex_);
  awaited_ = ticket;
  if (patience) {
    progress_.wait_for(lock, *patience, done);
  } else {
    progress_.wait(lock, done);
  }
  awaited_ = kNoLimit;
}

void WorkQueue::throttle() {
  // Looking only now and then keeps the thread's cache line out of most calls.
  constexpr Ticket kInterval = 256;
  if (pushed_ < nextThrottle_) return;
  nextThrottle_ = pushed_ + kInterval;
  if (pushed_ > finished_ + kMostUnfinished) waitFor(pushed_ - kMostUnfinished);
}

void WorkQueue::hold() {
  if (limit_ == kNoLimit) setLimit(pushed_);
}

void WorkQueue::resume() { setLimit(kNoLimit); }

void WorkQueue::park(Grace grace) {
  limit_ = 0;
  ending_ = true;
  std::unique_lock lock(mutex_);
  awaited_ = 0;
  progress_.wait_for(lock, grace, [&] { return activity_ == Activity::Idle; });
  awaited_ = kNoLimit;
}

void WorkQueue::stop(std::function<void()> last, Grace grace) {
  std::unique_lock lock(mutex_);
  last_ = std::exchange(last, nullptr);
  limit_ = 0;
  awaited_ = 0;
  stopping_ = true;
  ending_ = true;
  work_.notify_one();
  progress_.wait(lock, [&] { return activity_ != Activity::Borrowing; });
  progress_.wait_for(lock, grace, [&] { return activity_ == Activity::Ended; });
}

void WorkQueue::setLimit(Ticket limit) {
  limit_ = limit;
  wakeThread();
}

void WorkQueue::wakeThread() {
  // Lowering the flag spares the pushes that follow while the thread is waking.
  if (!asleep_ || !asleep_.exchange(false)) return;
  std::lock_guard lock(mutex_);
  work_.notify_one();
}

void WorkQueue::serve() {
  for (awaitWork(); !stopping_; awaitWork()) {
    setActivity(head_->next.load()->task.borrows ? Activity::Borrowing : Activity::Running);
    // Tested again now that park() and stop() can see the activity.
    if (runnable()) runNext();
    setActivity(Activity::Idle);
  }
  end();
}

bool WorkQueue::runnable() const { return head_->next != nullptr && finished_ < limit_; }

void WorkQueue::awaitWork() {
  const auto ready = [&] { return runnable() || stopping_; };
  if (spinUntil(ready, head_->task.borrows ? kSpinTimeAfterBorrowing : kSpinTime)) return;
  std::unique_lock lock(mutex_);
  for (asleep_ = true; !ready(); asleep_ = true) work_.wait(lock);
  asleep_ = false;
}

void WorkQueue::runNext() {
  head_.reset(head_->next);
  Task& task = head_->task;
  Outcome outcome;
  outcome.ticket = finished_ + 1;
  try {
    try {
      if (lost_) throw Error(loss_.code, loss_.message);
      outcome.value = task.run();
    } catch (...) {
      outcome.failure = currentFailure();
      if (outcome.failure->code == ErrorCode::DeviceLost && !lost_) {
        loss_ = *outcome.failure;
        lost_ = true;
      }
    }
  } catch (const std::bad_alloc&) {
    outcome.failure = Failure{ErrorCode::OutOfMemory, {}};
  }
  task.run = nullptr;

  const Ticket ticket = outcome.ticket;
  if (task.reported) {
    std::lock_guard lock(mutex_);
    outcomes_.push_back(std::move(outcome));
    hasOutcomes_ = true;
    if (!stopping_ && !polling_) announce_();
  }
  finished_ = ticket;
}

void WorkQueue::setActivity(Activity activity) {
  activity_ = activity;
  if (finished_ < awaited_) return;
  std::lock_guard lock(mutex_);
  progress_.notify_one();
}

void WorkQueue::end() {
  while (head_) head_.reset(head_->next);
  std::unique_lock lock(mutex_);
  std::function<void()> last = std::exchange(last_, nullptr);
  lock.unlock();
  last();
  last = nullptr;
  setActivity(Activity::Ended);
}

}  // namespace batchlin
