// What this process may use of the machine: cores, memory and SIMD instructions.
#pragma once

#include <cstdint>
#include <string>

namespace batchlin::cpu {

enum class Simd { Portable, Avx2, Avx512 };

// The widest form that the processor runs, capped by BATCHLIN_SIMD.
Simd chooseSimd();
const char* nameOf(Simd simd);

// What affinity and cgroup quota allow.
int usableCores();

// Bytes of physical memory, or the cgroup's limit if that is lower.
uint64_t usableMemory();

std::string processorName();

}  // namespace batchlin::cpu
