// Work that runs beside that of a context's stream.
#pragma once

#include <functional>
#include <utility>

#include "cuda/runtime/handle.h"

namespace batchlin::cuda {

// Between fork and join, the context's own work may use neither its pool nor its counters.
class SideStream {
 public:
  explicit SideStream(const Context& context) : context_(context) {}

  // `work` needs all that is queued so far. It is queued only by join, so that what the context
  // queues meanwhile gets the multiprocessors first.
  void fork(std::function<void(const Context&)> work) {
    check(cudaEventRecord(handles().event.get(), context_.stream), "recording an event");
    work_ = std::move(work);
  }

  void join() {
    if (!work_) return;
    const cudaEvent_t event = handles().event.get();
    Context side = context_;
    side.stream = handles().stream.get();
    check(cudaStreamWaitEvent(side.stream, event, 0), "forking a stream");
    std::exchange(work_, nullptr)(side);
    check(cudaEventRecord(event, side.stream), "recording an event");
    check(cudaStreamWaitEvent(context_.stream, event, 0), "joining a stream");
  }

 private:
  struct Handles {
    Stream stream = makeStream();
    Event event = makeEvent(cudaEventDisableTiming);
  };

  // A thread serves one device for life.
  static const Handles& handles() {
    static thread_local const Handles own;
    return own;
  }

  const Context& context_;
  std::function<void(const Context&)> work_;
};

}  // namespace batchlin::cuda
