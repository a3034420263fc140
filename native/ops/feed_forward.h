// feedForward: gate and up into workspace, then down, which applies the gate as it loads. An item
// is a token if all the weights are quantised, and otherwise the whole call.
#pragma once

#include <algorithm>
#include <variant>
#include <vector>

#include "native/ops/linear.h"
#include "native/ops/matmul.h"

namespace batchlin::ops {

class FeedForward final : public Operation {
 public:
  explicit FeedForward(Arguments& arguments) {
    const int64_t count = arguments.flag("fused") ? 2 : 3;
    upFrom_ = arguments.integer("upFrom");
    const int64_t gap = arguments.integer("gap");
    products_.reserve(count);
    for (int at = 0; at < count; ++at) {
      if (arguments.flag("quantised")) {
        products_.push_back({Linear(arguments, at == count - 1 ? gap : 0)});
      } else {
        products_.push_back({Matmul(arguments)});
      }
    }
    divisible_ = std::ranges::all_of(products_, [&](const Product& product) {
      const Linear *own = std::get_if<Linear>(&product.of),
                   *first = std::get_if<0>(&products_[0].of);
      return own && first && own->p.m == first->p.m;
    });
    if (divisible_) tokens_ = products_[0].operation().items();

    const Ports gate = products_[0].inputs(), up = products_[count - 2].inputs();
    const bool sameX = gate[kX].bytes == up[kX].bytes && gate[kX].alignment == up[kX].alignment;
    const size_t unbound = gate[kGate].bytes + gate[kResidual].bytes + up[kGate].bytes +
                           up[kResidual].bytes + products_.back().inputs()[kSecond].bytes +
                           (count == 3 ? gate[kSecond].bytes + up[kSecond].bytes : 0);
    if (!sameX || unbound > 0) refuseMisfit();
  }

  auto inputs() {
    const auto gate = products_[0].inputs(), down = products_.back().inputs();
    const Port up = products_.size() == 2 ? gate[kSecond] : products_[1].inputs()[kWeights];
    return std::array{gate[kX], gate[kWeights], up, down[kWeights], down[kResidual]};
  }
  auto outputs() { return std::array{products_.back().output()}; }

  int64_t items() const override { return tokens_; }
  void setItems(int64_t count) override {
    if (!divisible_) return;
    for (Product& product : products_) product.operation().setItems(count);
  }

  void run(Backend& backend, const Watch& watch) override {
    const size_t count = products_.size();
    const bool fused = count == 2;
    const Port gateOut = products_[0].output(), upOut = products_[count - 2].output();
    Buffer gates(backend, gateOut.bytes), ups(backend, fused ? 0 : upOut.bytes);
    gateOut.pointAt(gates.memory());
    if (!fused) {
      upOut.pointAt(ups.memory());
      products_[1].inputs()[kX].pointAt(products_[0].inputs()[kX].address());
    }
    const auto down = products_.back().inputs();
    readFrom(down[kGate], gates, 0);
    readFrom(down[kX], fused ? gates : ups, fused ? upFrom_ : 0);
    for (size_t at = 0; at < count; ++at) {
      products_[at].operation().run(backend, watch.part(1.0 * at / count, (at + 1.0) / count));
    }
  }

 private:
  enum { kX, kGate, kWeights, kSecond, kResidual };
  using Ports = std::array<Port, 5>;

  struct Product {
    std::variant<Linear, Matmul> of;

    Operation& operation() {
      return std::visit([](auto& own) -> Operation& { return own; }, of);
    }
    Ports inputs() {
      return std::visit([](auto& own) { return own.inputs(); }, of);
    }
    Port output() {
      return std::visit([](auto& own) { return own.outputs()[0]; }, of);
    }
  };

  [[noreturn]] static void refuseMisfit() {
    refuse(ErrorCode::Shape, "the products of a layer", "of sizes that fit one another");
  }

  static void readFrom(const Port& port, Buffer& workspace, size_t offset) {
    if (offset + port.bytes > workspace.bytes() || offset % port.alignment != 0) refuseMisfit();
    if (port.bytes > 0) port.pointAt(workspace.memory() + offset);
  }

  std::vector<Product> products_;  // Gate and up, as one or two; then down.
  size_t upFrom_;                  // Bytes from the gate's first result to up's, if they are one.
  bool divisible_;
  int64_t tokens_ = 1;
};

}  // namespace batchlin::ops
