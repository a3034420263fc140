// The one way from JavaScript to an operation of native/ops. lib/runtime/operations.ts is its other
// end.
//
// A call is (reported, words, count, watch, ...host arrays). The words are `count` numbers in a
// Float64Array: the operation's own arguments, its share, and the places of its outputs and inputs.
#pragma once

#include "native/binding/call.h"
#include "native/ops/perform.h"

namespace batchlin::binding {

class Words final : public Arguments {
 public:
  explicit Words(Call& call);

  const Backend& backend() const override { return call_.backend(); }
  bool flag(const char* name) override { return integer(name, 0, 1); }
  double number(const char* name) override;

  Share share(int64_t items);
  // Reads the place of each port, and checks that it has the port's extent.
  void places(std::span<const Port> ports, std::span<Operand> operands, bool cut);

 private:
  Call& call_;
  const double *next_, *end_;
};

// Refuses an output that overlaps another, or an input that is not allowed to be it.
void requireApart(Bound inputs, Bound outputs);

template <class Op>
Napi::Value bind(Call& call) {
  const bool reported = call.flag("reported");
  Words words(call);
  const Watch watch = call.watch();
  Op op(words);
  const Share share = words.share(op.items());
  const bool streams = share.chunkItems > 0;

  const auto inputs = op.inputs();
  const auto outputs = op.outputs();
  std::array<Operand, std::tuple_size_v<decltype(inputs)>> reads;
  std::array<Operand, std::tuple_size_v<decltype(outputs)>> writes;
  static_assert(reads.size() <= kMostPorts && writes.size() <= kMostPorts);
  words.places(outputs, writes, streams);
  words.places(inputs, reads, streams && op.items() > 1);
  requireApart({inputs, reads}, {outputs, writes});

  return call.enqueue(reported, reads, writes, op.fault(), [=](Backend& backend, int32_t* flag) {
    Op own = op;
    Stage stage{backend, watch, flag, streams};
    perform(stage, own, share, {own.inputs(), reads}, {own.outputs(), writes});
  });
}

}  // namespace batchlin::binding
