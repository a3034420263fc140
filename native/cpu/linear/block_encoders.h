// Encoders of one block, for the formats that can be written.
#pragma once

#include <cstdint>

#include "native/core/block_decoders.h"

namespace batchlin::cpu {

constexpr float kLargestFactor = 65504;

// Any block of values from kLowest to kHighest has factors that FP16 can hold. kCycles is the rough
// cost of a weight.
struct Q4_KEncoder : formats::Q4_K {
  static constexpr const char* kName = "Q4_K";
  static constexpr float kLowest = -63 * kLargestFactor, kHighest = 14 * 63 * kLargestFactor;
  static constexpr double kCycles = 60;
  static void encode(const float* values, uint8_t* block);
};

struct Q8_0Encoder : formats::Q8_0 {
  static constexpr const char* kName = "Q8_0";
  static constexpr float kLowest = -127 * kLargestFactor, kHighest = 127 * kLargestFactor;
  static constexpr double kCycles = 4;
  static void encode(const float* values, uint8_t* block);
};

}  // namespace batchlin::cpu
