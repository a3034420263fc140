// A caller's view of running work: how far it has come, and a way to stop it.
#pragma once

#include <atomic>
#include <cstdint>

namespace batchlin {

// Two words that JavaScript shares with the device's thread: see lib/runtime/watch.ts.
struct WatchCell {
  enum State : int32_t { kQueued, kRunning, kAborted };
  static constexpr int32_t kDone = 1 << 30;

  std::atomic<int32_t> state;
  std::atomic<int32_t> progress;  // From 0 to kDone. It never falls.
};

class Watch {
 public:
  Watch() = default;
  // Either may be null. `ending` turns true when the work's owner is going away.
  Watch(WatchCell* cell, const std::atomic<bool>* ending) : cell_(cell), ending_(ending) {}

  // Whether a caller is looking, so that long work should be cut into steps.
  bool active() const { return cell_ != nullptr; }

  // Call this between steps. Throws ErrorCode::Aborted if the work is to stop.
  void reach(double fraction) const;

  // For a step that spans these fractions of the work.
  Watch part(double begin, double end) const;

 private:
  WatchCell* cell_ = nullptr;
  const std::atomic<bool>* ending_ = nullptr;
  double begin_ = 0, length_ = 1;
};

}  // namespace batchlin
