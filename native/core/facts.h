// What a device says of itself. It is apart from backend.h so that kernels need not include that.
#pragma once

#include <cstdint>
#include <string>

namespace batchlin {

// All that lib/plan may know of a device.
struct DeviceFacts {
  std::string name;
  uint64_t totalMemory = 0;

  int threads = 0;   // CPU
  std::string simd;  // CPU: "avx512", "avx2" or "portable".

  int computeCapability = 0;  // GPU: major * 10 + minor.
  int multiprocessors = 0;
  int sharedMemoryPerBlock = 0;  // The most bytes that a block can opt in to.
  bool hopper = false;           // The card has wgmma and this binary has code for it.
  int float64Slowdown = 0;       // Its rate in float32, over that in float64.
  bool timeLimit = false;        // The system kills a kernel that runs for about two seconds.
  bool cublasLt = false;         // There is a copy that loads, and knows this card.
  int cublasLtVersion = 0;       // Of a copy that loads: 120103 for 12.1.3.
  std::string cublasLtFault;     // Why a copy that was found cannot be used; otherwise empty.
  std::string unusable;  // Why this card cannot be opened, with the remedy; empty if it can.
};

// Bytes. Workspace counts as live while an operation holds it.
struct MemoryUse {
  uint64_t live = 0;
  uint64_t peak = 0;
  uint64_t cached = 0;
};

}  // namespace batchlin
