// The reclaimer's thread, and its stop at exit.
#include "native/core/reclaimer.h"

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace batchlin::reclaimer {
namespace {

constexpr std::chrono::seconds kExitGrace{3};

struct State {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> jobs;
  bool started = false;
  bool busy = false;
  bool exiting = false;
};

// Never destroyed: the thread is detached, and outlives static destructors.
State& state() {
  static State& instance = *new State;
  return instance;
}

void serve() {
  State& shared = state();
  std::unique_lock lock(shared.mutex);
  for (;;) {
    shared.changed.wait(lock, [&] { return !shared.jobs.empty() && !shared.exiting; });
    const std::function<void()> job = std::move(shared.jobs.front());
    shared.jobs.pop_front();
    shared.busy = true;
    lock.unlock();
    job();
    lock.lock();
    shared.busy = false;
    shared.changed.notify_all();
  }
}

void stop() {
  State& shared = state();
  std::unique_lock lock(shared.mutex);
  shared.exiting = true;
  shared.changed.wait_for(lock, kExitGrace, [&] { return !shared.busy; });
}

}  // namespace

void start() {
  const std::lock_guard lock(state().mutex);
  if (state().started) return;
  std::thread(serve).detach();
  state().started = true;
}

void stopBeforeCudaEnds() { [[maybe_unused]] static const int registered = std::atexit(stop); }

void post(std::function<void()> job) {
  const std::lock_guard lock(state().mutex);
  state().jobs.push_back(std::move(job));
  state().changed.notify_all();
}

}  // namespace batchlin::reclaimer
