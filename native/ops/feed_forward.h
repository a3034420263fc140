// feedForward: gate and up into workspace, then down, which applies the gate as it loads. An item
// is one of down's, and so a token or an equal run of them.
#pragma once

#include <variant>
#include <vector>

#include "native/ops/linear.h"
#include "native/ops/matmul.h"

namespace batchlin::ops {

class FeedForward final : public Operation {
 public:
  explicit FeedForward(Arguments& arguments) {
    const int64_t count = arguments.flag("fused") ? 2 : 3;
    gap_ = arguments.integer("gap");
    tokensPerItem_ = arguments.integer("tokensPerItem", 1);
    products_.reserve(count);
    for (int at = 0; at < count; ++at) {
      if (arguments.flag("quantised")) {
        products_.push_back({Linear(arguments, at == count - 1 ? gap_ : 0)});
      } else {
        products_.push_back({Matmul(arguments)});
      }
    }
    items_ = products_.back().operation().items();
    const int64_t tokens = extent(items_, tokensPerItem_);
    requireFit(products_[0].operation().items() == tokens);
  }

  auto inputs() {
    const auto gate = products_[0].inputs(), down = products_.back().inputs();
    const Port up = products_.size() == 2 ? gate[kSecond] : products_[1].inputs()[kWeights];
    requireFit(up.isShared);
    return std::array{gate[kX], gate[kWeights], up, down[kWeights], down[kResidual]};
  }
  auto outputs() { return std::array{products_.back().output()}; }

  int64_t items() const override { return items_; }
  void setItems(int64_t count) override {
    for (Product& product : products_) {
      product.operation().setItems(&product == &products_.back() ? count : count * tokensPerItem_);
    }
  }

  void run(Backend& backend, const Watch& watch) override {
    const size_t count = products_.size();
    const bool fused = count == 2;
    const Port gateOut = products_[0].output(), upOut = products_[count - 2].output();
    const size_t gapBytes = extent(gap_, gateOut.alignment);
    // A dense product counts the gap after its last row too.
    Buffer gates(backend, gateOut.bytes + gapBytes), ups(backend, fused ? 0 : upOut.bytes);
    gateOut.pointAt(gates.memory());
    if (!fused) upOut.pointAt(ups.memory());
    const Port x = products_[0].inputs()[kX];
    readFrom(products_[count - 2].inputs()[kX], x.address(), x.bytes);
    const auto down = products_.back().inputs();
    readFrom(down[kGate], gates.memory(), gates.bytes());
    // In one workspace, up's results follow the gate's: in each row, or else all together.
    const size_t upFrom = !fused ? 0 : gap_ > 0 ? gapBytes : gateOut.bytes / 2;
    Buffer& withUps = fused ? gates : ups;
    readFrom(down[kX], withUps.memory() + upFrom, withUps.bytes() - upFrom);
    for (size_t at = 0; at < count; ++at) {
      for (const Port& port : products_[at].inputs()) requireFit(port.address() || port.bytes == 0);
      products_[at].operation().run(backend, watch.part(1.0 * at / count, (at + 1.0) / count));
    }
  }

 private:
  enum { kX, kGate, kWeights, kSecond, kResidual };

  struct Product {
    std::variant<Linear, Matmul> of;

    Operation& operation() {
      return std::visit([](auto& own) -> Operation& { return own; }, of);
    }
    std::array<Port, 5> inputs() {
      return std::visit([](auto& own) { return own.inputs(); }, of);
    }
    Port output() {
      return std::visit([](auto& own) { return own.outputs()[0]; }, of);
    }
  };

  static void requireFit(bool holds) {
    if (!holds) refuse(ErrorCode::Shape, "the products of a layer", "of sizes that fit together");
  }

  static void readFrom(const Port& port, const void* memory, size_t bytes) {
    requireFit(port.bytes <= bytes && reinterpret_cast<uintptr_t>(memory) % port.alignment == 0);
    if (port.bytes > 0) port.pointAt(memory);
  }

  std::vector<Product> products_;  // Gate and up, as one or two; then down.
  int64_t gap_;                    // Elements between the rows that down reads.
  int64_t items_, tokensPerItem_;
};

}  // namespace batchlin::ops
