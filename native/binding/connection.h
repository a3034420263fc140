// One JavaScript thread's link to one device: its queue, its buffer handles and what it has lent.
#pragma once

#include <napi.h>

#include <atomic>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "native/core/backend.h"
#include "native/core/buffer.h"
#include "native/core/graph.h"
#include "native/core/ledger.h"
#include "native/core/work_queue.h"

namespace batchlin::binding {

using Handle = uint64_t;
// Host arrays that a task uses, kept from the garbage collector until its outcome is collected.
using Loans = std::vector<Napi::ObjectReference>;

struct Graphs {
  std::unordered_map<Handle, std::shared_ptr<Graph>> finished;
  std::shared_ptr<Graph> open;  // It takes the tasks that write a buffer, unless it is paused.
  bool paused = false;
  Handle lastHandle = 0;
};

class Connection : public Napi::ObjectWrap<Connection> {
 public:
  // new Connection(onOutcomes, makeError)
  explicit Connection(const Napi::CallbackInfo& info);
  ~Connection() override;

  // Each throws once the connection is closed.
  WorkQueue& queue();
  Backend& backend();  // Also throws until open() has succeeded.
  Ledger& ledger();    // As does this.

  // The device's thread starts the back end; `ordinal` is that of a CUDA card, or -1 for the CPU.
  Ticket open(int ordinal);
  Ticket listCuda();
  // What open() or listCuda() found; throws until that has succeeded.
  const std::vector<DeviceFacts>& facts() const;

  Handle createBuffer(size_t bytes);
  const std::shared_ptr<Buffer>& buffer(Handle handle) const;
  void releaseBuffer(Handle handle);
  Graphs& graphs() { return graphs_; }

  // A reported task keeps the event loop alive until its outcome is collected.
  Ticket submit(Task task, Loans loans = {});
  std::vector<Outcome> collect();

  // For process.exit(), which tears down the CUDA runtime without closing anything first.
  void park();
  void close();

  // Runs Function(Call&) as a method, and turns what it throws into a BatchlinError.
  template <auto Function>
  Napi::Value dispatch(const Napi::CallbackInfo& info);

 private:
  // Written by the device's thread, which then sets `ready`.
  struct Discovery {
    std::unique_ptr<Backend> backend;
    std::unique_ptr<Ledger> ledger;
    std::vector<DeviceFacts> facts;
    std::atomic<bool> ready = false;
  };

  static void onTeardown(void* connection);
  Ticket discover(bool usesCuda, std::function<void(Discovery&)> find);
  void stop();
  Napi::Error toJavaScript(const Failure& failure) const;

  std::shared_ptr<WorkQueue> queue_;  // Null once closed.
  std::shared_ptr<Discovery> discovery_;
  WorkQueue::Grace grace_{0};
  std::unordered_map<Handle, std::shared_ptr<Buffer>> buffers_;
  Handle lastHandle_ = 0;
  Graphs graphs_;
  std::map<Ticket, Loans> outstanding_;
  napi_threadsafe_function announcer_ = nullptr;
  Napi::FunctionReference makeError_;
};

// The `code` of the BatchlinError.
const char* codeName(ErrorCode code);

}  // namespace batchlin::binding
