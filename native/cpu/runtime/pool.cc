// Starting, waking and stopping the pool's threads.
#include "native/cpu/runtime/pool.h"

#include <algorithm>
#include <utility>

namespace batchlin::cpu {
namespace {

// A smaller share is finished before a sleeping thread has woken up to take it.
constexpr double kLeastCyclesPerThread = 1e5;

// A job that is started from within another stays on its thread, as the others are taken.
thread_local bool insideJob = false;

}  // namespace

Pool::~Pool() {
  stopping_ = true;
  for (Worker& worker : workers_) worker.idle.wake();
  for (Worker& worker : workers_) worker.thread.join();
}

int Pool::widthFor(int64_t items, double cycles) const {
  if (insideJob) return 1;
  const double useful = std::min(static_cast<double>(items), cycles / kLeastCyclesPerThread);
  return static_cast<int>(std::clamp<double>(useful, 1, threads_));
}

void Pool::forEach(int64_t count, int width, const Body& body) {
  if (insideJob) {
    for (int64_t item = 0; item < count; ++item) body(item, 0);
    return;
  }
  const int wanted = static_cast<int>(std::min<int64_t>(std::min(width, threads_), count)) - 1;
  grow(wanted);
  const int helpers = std::clamp(wanted, 0, static_cast<int>(workers_.size()));

  body_ = &body;
  count_ = count;
  next_ = 0;
  helpers_ = helpers;
  if (helpers > 0) call(0);
  drain(0);
  helpers_ = 0;
  leaving_.waitUntil([&] { return inside_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Pool::grow(int workers) {
  try {
    for (int index = static_cast<int>(workers_.size()); index < workers; ++index) {
      Worker& worker = workers_.emplace_back();
      worker.thread = std::thread([this, &worker, index] { serve(worker, index); });
    }
  } catch (const std::exception&) {
    // Out of threads or memory. Results do not depend on the thread count, so go on with fewer.
    if (!workers_.empty() && !workers_.back().thread.joinable()) workers_.pop_back();
  }
}

void Pool::call(int worker) {
  workers_[worker].called = true;
  workers_[worker].idle.wake();
}

void Pool::serve(Worker& self, int index) {
  while (true) {
    self.idle.waitUntil([&] { return self.called || stopping_; }, spin_);
    if (stopping_) return;
    self.called = false;
    // Entering before looking means that either the caller waits for this thread, or this thread
    // sees that the job is over.
    ++inside_;
    if (const int helpers = helpers_; index < helpers) {
      // Workers wake each other in a tree, so no thread pays for more than two system calls.
      for (int child = 2 * index + 1; child < std::min(2 * index + 3, helpers); ++child) {
        call(child);
      }
      drain(index + 1);
    }
    if (--inside_ == 0) leaving_.wake();
  }
}

void Pool::drain(int slot) {
  insideJob = true;
  try {
    for (int64_t item = next_++; item < count_; item = next_++) (*body_)(item, slot);
  } catch (...) {
    next_ = count_;
    const std::lock_guard lock(failureMutex_);
    if (!failure_) failure_ = std::current_exception();
  }
  insideJob = false;
}

}  // namespace batchlin::cpu
