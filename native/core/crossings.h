// How often the GPUs of this process have met the host, for tests and benchmarks to read.
#pragma once

#include <atomic>
#include <cstdint>

namespace batchlin {

struct Crossings {
  std::atomic<uint64_t> copies = 0;  // Between host and device, either way.
  std::atomic<uint64_t> waits = 0;   // Of a host thread for the device.
};

inline Crossings crossings;

}  // namespace batchlin
