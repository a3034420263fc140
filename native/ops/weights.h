// Quantised weights: their shape, their way into a back end's layout, and to and from float32.
#pragma once

#include "native/core/host_weights.h"
#include "native/ops/operation.h"

namespace batchlin::ops {

constexpr size_t kPackedAlignment = 256;  // Bytes, which no back end's allocate() passes.
constexpr size_t kStackAlignment = 16;    // Bytes, of each packed expert on a GPU.

inline WeightsShape readWeightsShape(Arguments& arguments) {
  // No back end pads a side by more, or spends more bytes on a weight.
  constexpr int64_t kMostPadding = 256, kMostBytesPerWeight = 8;
  WeightsShape shape;
  shape.format = arguments.choice("format", kLastBlockFormat);
  shape.n = arguments.integer("n", 1);
  shape.k = arguments.integer("k", 1);
  shape.promoted = arguments.flag("promoted");
  const int block = blockSizeOf(shape.format).weights;
  if (shape.k % block != 0) refuse(ErrorCode::Shape, "k", "a multiple of the format's block");
  // So that no size that is derived from the shape can overflow.
  extent(shape.n + kMostPadding, shape.k + kMostPadding, kMostBytesPerWeight);
  return shape;
}

// For a stack whose shape and experts are set. With runRows of 0 it is packed already.
inline void readPacking(Arguments& arguments, PackedStack& stack) {
  const size_t each = arguments.backend().packedBytes(stack.shape);
  stack.stride = arguments.integer("stride", each);
  stack.runRows = arguments.integer("runRows");
  stack.packedBytes = extent(stack.experts - 1, stack.stride) + each;
  stack.blockBytes = extent(stack.experts, stack.shape.n, stack.shape.rowBytes());
  // The CPU's layout is GGUF's, which it reads wherever that lies.
  const size_t alignment = arguments.backend().sharesHostMemory() ? 1 : kStackAlignment;
  if (stack.experts > 1 && (stack.shape.promoted || stack.stride % alignment != 0)) {
    refuse(ErrorCode::Shape, "the experts", "aligned, and not promoted");
  }
  if (stack.runRows % kRunAlignment != 0) refuse(ErrorCode::Option, "runRows", "a multiple of 16");
}

struct PackWeights final : Operation {
  PackedStack stack;
  const void* blocks = nullptr;
  void* packed = nullptr;

  explicit PackWeights(Arguments& arguments) {
    stack.shape = readWeightsShape(arguments);
    stack.experts = arguments.integer("experts", 1);
    readPacking(arguments, stack);
    if (stack.runRows == 0) refuse(ErrorCode::Option, "runRows", "positive");
  }

  auto inputs() {
    return std::array{Port("blocks", blocks, stack.blockBytes, 1).within(Reach::Host, 1)};
  }
  auto outputs() {
    return std::array{
        Port("weights", packed, stack.packedBytes, 1).within(Reach::Device, kPackedAlignment)};
  }

  void run(Backend& backend, const Watch&) override {
    packFromHost(backend, stack, packed, blocks);
  }
};

struct ConvertBlocks final : OneCall<QuantisationParams, &Backend::convertBlocks> {
  size_t rowBytes;

  explicit ConvertBlocks(Arguments& arguments) {
    p.quantise = arguments.flag("quantise");
    const WeightsShape shape = readWeightsShape(arguments);
    p.format = shape.format, p.rows = shape.n, p.k = shape.k;
    rowBytes = shape.rowBytes();
  }

  Port values() { return Port("values", p.values, extent(p.rows, p.k), sizeof(float)); }
  Port bytes() { return Port("bytes", p.bytes, extent(p.rows, rowBytes), 1); }
  auto inputs() { return std::array{p.quantise ? values() : bytes()}; }
  auto outputs() { return std::array{p.quantise ? bytes() : values()}; }
};

}  // namespace batchlin::ops
