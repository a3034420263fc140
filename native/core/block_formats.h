// GGUF's block formats, and the room that they take. block_decoders.h has what their bytes mean.
#pragma once

#include "native/core/shared.h"

namespace batchlin {

// In the order of FORMATS in lib/quantised/formats.ts.
enum class BlockFormat {
  Q4_K,
  Q6_K,
  Q8_0,
  Q5_0,
  TQ2_0,
  Q5_K,
  Q3_K,
  Q2_K,
  Q4_0,
  Q4_1,
  Q5_1,
  IQ4_NL,
  IQ4_XS,
  MXFP4
};

constexpr BlockFormat kLastBlockFormat = BlockFormat::MXFP4;

struct BlockSize {
  int weights, bytes;
};

BATCHLIN_SHARED constexpr BlockSize blockSizeOf(BlockFormat format) {
  constexpr BlockSize kSizes[] = {{256, 144}, {256, 210}, {32, 34},   {32, 22}, {256, 66},
                                  {256, 176}, {256, 110}, {256, 84},  {32, 18}, {32, 20},
                                  {32, 24},   {32, 18},   {256, 136}, {32, 17}};
  return kSizes[static_cast<int>(format)];
}

}  // namespace batchlin
