// Reads the machine's limits from the processor, the scheduler, cgroups and the environment.
#include "native/cpu/runtime/machine.h"

#include <sched.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <thread>
#include <vector>

#include "native/core/error.h"

namespace batchlin::cpu {
namespace {

constexpr int kMostCores = 4096;

#ifdef __aarch64__
constexpr Simd kNarrowest = Simd::Neon;
#else
constexpr Simd kNarrowest = Simd::Portable;
#endif

// A file that cannot be read has no lines.
std::vector<std::string> readLines(const std::string& path) {
  struct Close {
    void operator()(FILE* file) const { std::fclose(file); }
  };
  const std::unique_ptr<FILE, Close> file(std::fopen(path.c_str(), "re"));
  std::vector<std::string> lines;
  char line[4096];
  while (file && std::fgets(line, sizeof line, file.get())) {
    lines.emplace_back(line);
    if (lines.back().ends_with('\n')) lines.back().pop_back();
  }
  return lines;
}

// The positive numbers that open a cgroup file. "max" and -1, which mean no limit, give none.
std::vector<double> readLimits(const std::string& path) {
  std::vector<double> limits;
  const auto lines = readLines(path);
  if (lines.empty()) return limits;
  char* end = nullptr;
  for (const char* text = lines[0].c_str();; text = end) {
    const long long value = std::strtoll(text, &end, 10);
    if (value <= 0) return limits;
    limits.push_back(static_cast<double>(value));
  }
}

// The folders whose limits bind this process: its own cgroup and every ancestor, in versions 1
// and 2. A container often sees its own cgroup at the root, which the walk also reaches.
std::vector<std::string> cgroupFolders(const std::string& controller) {
  std::vector<std::string> folders;
  for (const std::string& line : readLines("/proc/self/cgroup")) {
    const size_t first = line.find(':'), second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    std::string root = "/sys/fs/cgroup/";
    if (!controllers.empty()) {
      if ((',' + controllers + ',').find(',' + controller + ',') == std::string::npos) continue;
      root += controller;
    }
    for (std::string path = line.substr(second + 1);; path.resize(path.rfind('/'))) {
      folders.push_back(root + path);
      if (path.find('/') == std::string::npos) break;
    }
  }
  return folders;
}

int coresInAffinityMask() {
#ifdef __linux__
  cpu_set_t mask[kMostCores / CPU_SETSIZE];
  if (sched_getaffinity(0, sizeof mask, mask) == 0) return CPU_COUNT_S(sizeof mask, mask);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

Simd widestSimd() {
#ifdef __x86_64__
  unsigned eax, ebx, ecx, edx;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  // These also ask whether the operating system saves the wide registers.
  if (f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return __builtin_cpu_supports("avx512f") ? Simd::Avx512 : Simd::Avx2;
  }
#endif
  return kNarrowest;
}

}  // namespace

const char* nameOf(Simd simd) {
  constexpr const char* kNames[] = {"portable", "neon", "avx2", "avx512"};
  return kNames[static_cast<int>(simd)];
}

Simd chooseSimd() {
  const char* variable = std::getenv("BATCHLIN_SIMD");
  const std::string cap = variable ? variable : "";
  if (cap.empty()) return widestSimd();
  for (Simd simd : {Simd::Portable, Simd::Neon, Simd::Avx2, Simd::Avx512}) {
    if (cap != nameOf(simd)) continue;
    return simd < Simd::Avx2 ? kNarrowest : std::min(simd, widestSimd());
  }
  throw Error(ErrorCode::Option,
              "BATCHLIN_SIMD: expected 'neon', 'portable', 'avx2' or 'avx512', got '" + cap + "'");
}

int usableCores() {
  double cores = coresInAffinityMask();
  for (const std::string& folder : cgroupFolders("cpu")) {
    auto quota = readLimits(folder + "/cpu.max");
    if (quota.empty()) {
      quota = readLimits(folder + "/cpu.cfs_quota_us");
      for (double period : readLimits(folder + "/cpu.cfs_period_us")) quota.push_back(period);
    }
    if (quota.size() == 2) cores = std::min(cores, std::ceil(quota[0] / quota[1]));
  }
  return std::clamp(static_cast<int>(cores), 1, kMostCores);
}

uint64_t usableMemory() {
  const long pages = sysconf(_SC_PHYS_PAGES), pageBytes = sysconf(_SC_PAGESIZE);
  double bytes = pages > 0 && pageBytes > 0 ? static_cast<double>(pages) * pageBytes : 0x1p53;
  for (const std::string& folder : cgroupFolders("memory")) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      for (double limit : readLimits(folder + file)) bytes = std::min(bytes, limit);
    }
  }
  return static_cast<uint64_t>(bytes);
}

std::string processorName() {
#ifdef __APPLE__
  char name[256];
  size_t bytes = sizeof name;
  if (sysctlbyname("machdep.cpu.brand_string", name, &bytes, nullptr, 0) == 0) return name;
#endif
  for (const std::string& line : readLines("/proc/cpuinfo")) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

}  // namespace batchlin::cpu
