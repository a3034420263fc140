// What this process may use of the machine: cores, memory and SIMD instructions.
#pragma once

#include <cstdint>
#include <string>

namespace batchlin::cpu {

// The first two have vectors of 16 bytes, and a build has only one of them.
enum class Simd { Portable, Neon, Avx2, Avx512 };

// The widest form that the processor runs, capped by BATCHLIN_SIMD.
Simd chooseSimd();
const char* nameOf(Simd simd);

// What affinity and cgroup quota allow.
int usableCores();

// Bytes of physical memory, or the cgroup's limit if that is lower.
uint64_t usableMemory();

std::string processorName();

}  // namespace batchlin::cpu
