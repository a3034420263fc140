// One call from JavaScript: reads its arguments in order, trusting none, and queues its work.
#pragma once

#include <napi.h>

#include <array>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include "native/binding/connection.h"
#include "native/core/arguments.h"
#include "native/core/buffer.h"
#include "native/core/host_block.h"

namespace batchlin::binding {

class Call final : public Arguments {
 public:
  Call(Connection& connection, const Napi::CallbackInfo& info)
      : connection_(connection), info_(info) {}

  Connection& connection() const { return connection_; }
  Napi::Env env() const { return info_.Env(); }

  Napi::Value value() { return info_[next_++]; }  // Unchecked.
  const Backend& backend() const override { return connection_.backend(); }
  bool flag(const char* name) override;
  double number(const char* name) override;

  // A range of a buffer. It is two arguments: the buffer's handle, and a byte offset.
  Operand operand(const char* name, size_t bytes, size_t alignment = 1);
  Operand inBuffer(const char* name, Handle handle, size_t offset, size_t bytes, size_t alignment);
  // The whole of a typed array.
  Operand hostArray(const char* name);
  // A typed array of exactly this size, on any back end.
  Operand hostArray(const char* name, size_t bytes, size_t alignment);
  // A WatchCell as an Int32Array, or undefined. If the cell is aborted before the task starts, the
  // task touches nothing.
  Watch watch();

  // Queues work(backend) and returns its ticket. A result of the work becomes the outcome's value.
  // Ledger::run says what becomes of a failure. While a graph is open, work that writes a buffer is
  // recorded instead, so it must bear being run many times.
  template <size_t Reads, size_t Writes, class Work>
  Napi::Value enqueue(bool reported, std::array<Operand, Reads> reads,
                      std::array<Operand, Writes> writes, Work work) {
    return enqueue(reported, std::move(reads), std::move(writes), std::nullopt,
                   [work = std::move(work)](Backend& backend, int32_t*) { return work(backend); });
  }

  // Queues work(backend, flag), for a fault that only the device can find. The flag is a word that
  // holds 0. If the device sets it, the work counts as having failed with `fault`. A reported task
  // waits to learn that; any other does not.
  template <size_t Reads, size_t Writes, class Work>
  Napi::Value enqueue(bool reported, std::array<Operand, Reads> reads,
                      std::array<Operand, Writes> writes, std::optional<Failure> fault, Work work) {
    auto valued = [work = std::move(work)](Backend& backend, int32_t* flag) -> double {
      if constexpr (std::is_void_v<decltype(work(backend, flag))>) {
        work(backend, flag);
        return 0;
      } else {
        return work(backend, flag);
      }
    };
    if (Writes > 0 && recording()) {
      return record(reported, {{reads.begin(), reads.end()},
                               {writes.begin(), writes.end()},
                               std::move(fault),
                               std::move(valued)});
    }
    Task task{.run = [&ledger = connection_.ledger(), reported, cell = cell_,
                      reads = std::move(reads), writes = std::move(writes),
                      fault = std::move(fault), valued = std::move(valued)] {
      if (cell) begin(*cell);
      return ledger.run({reads, writes, fault ? &*fault : nullptr}, reported, std::cref(valued));
    }};
    task.reported = reported;
    return submit(std::move(task));
  }

 private:
  static void begin(WatchCell& cell);
  bool recording() const { return connection_.graphs().open && !connection_.graphs().paused; }
  Napi::Value record(bool reported, Graph::Step step);
  Napi::Value submit(Task task);

  Connection& connection_;
  const Napi::CallbackInfo& info_;
  size_t next_ = 0;
  Loans loans_;
  WatchCell* cell_ = nullptr;
  // A loan does not keep these alive, because releasing a lease detaches its array.
  std::vector<std::shared_ptr<HostBlock>> blocks_;
};

// The operands of Call::enqueue.
template <class... Operands>
std::array<Operand, sizeof...(Operands)> these(const Operands&... operands) {
  return {operands...};
}

}  // namespace batchlin::binding
