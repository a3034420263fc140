// What an operation tells the binding: its sizes, its inputs and outputs, and how it runs.
//
// An operation derives from Operation, reads its sizes and plan from Arguments in its constructor,
// and has two methods, inputs() and outputs(), that each give a std::array of Ports. It never sees
// where its operands are. Every run works on a copy of it.
#pragma once

#include <array>
#include <cstring>
#include <list>
#include <optional>

#include "native/core/arguments.h"
#include "native/core/buffer.h"
#include "native/core/failure.h"

namespace batchlin {

// The memory that an operand may lie in. With Host, the operation moves it to the device itself.
enum class Reach { Any, Device, Host };

// An input or output: a pointer among the operation's parameters, and the extent behind it. By
// default it has one equal, consecutive part for each item. An empty one is a null pointer.
struct Port {
  template <class T>
  Port(const char* name, T*& pointer, size_t elements, size_t elementBytes)
      : name(name),
        pointer(&pointer),
        bytes(extent(elements, elementBytes)),
        alignment(elementBytes) {}

  // Every item needs all of it.
  Port& shared(bool holds = true) { return isShared = holds, *this; }
  // The caller may leave it out.
  Port& optional() { return isOptional = true, *this; }
  // This input may be the very memory of that output.
  Port& mayBe(int output, bool holds = true) { return alias = holds ? output : -1, *this; }
  // The same, and a copy of it on the device always is.
  Port& copiedInto(int output) { return joinsAlias = true, mayBe(output); }
  // Where an item is one matrix, only this triangle of it need cross to or from a GPU.
  Port& triangle(bool upper, int64_t n) {
    return region = upper ? Region::Upper : Region::Lower, order = n, *this;
  }
  Port& within(Reach memory, size_t aligned) { return reach = memory, alignment = aligned, *this; }

  void pointAt(const void* memory) const { std::memcpy(pointer, &memory, sizeof memory); }
  const void* address() const {
    const void* memory;
    std::memcpy(&memory, pointer, sizeof memory);
    return memory;
  }

  const char* name;
  void* pointer;
  size_t bytes, alignment;
  bool isShared = false, isOptional = false, joinsAlias = false;
  int alias = -1;
  Reach reach = Reach::Any;
  Region region = Region::Whole;
  int64_t order = 1;
};

// One run of an operation, on the back end's thread.
struct Stage {
  Backend& backend;
  Watch watch;
  int32_t* flag;  // See Operation::fault.
  bool streams;   // The operands are host data that goes through Backend::stream.
  std::list<Buffer> held = {};

  // Memory of the back end that lasts until the run ends.
  std::byte* hold(size_t bytes) { return held.emplace_back(backend, bytes).memory(); }
};

struct Operation {
  // The parts into which the work can be cut, and the means to make it that of `count` of them.
  virtual int64_t items() const { return 1; }
  virtual void setItems(int64_t /*count*/) {}

  // Once, before any run(). Shared operands are in the back end's memory by then.
  virtual void prepare(Stage&) {}
  // Queues the work: of all items, or in a stream of each chunk in turn.
  virtual void run(Backend& backend, const Watch& watch) = 0;
  // After a stream through a GPU, with the pointers back on the host's arrays.
  virtual void mendOnHost() {}

  // For a fault that only the device can find: what it means if a kernel sets Stage::flag.
  virtual std::optional<Failure> fault() const { return std::nullopt; }

 protected:
  ~Operation() = default;
};

// An operation that is one call of the back end. `Items` is the parameter that counts its items.
template <class Params, void (Backend::*Run)(const Params&), int64_t Params::*Items = nullptr>
struct OneCall : Operation {
  Params p;

  int64_t items() const override { return Items == nullptr ? 1 : p.*Items; }
  void setItems(int64_t count) override {
    if (Items != nullptr) p.*Items = count;
  }
  void run(Backend& backend, [[maybe_unused]] const Watch& watch) override {
    if constexpr (requires { p.watch; }) p.watch = watch;
    (backend.*Run)(p);
  }
};

}  // namespace batchlin
