// Where cuBLASLt is looked for, and how its entry points are bound.
#include "cuda/runtime/cublas_lt_loader.h"

#include <cuda_runtime.h>
#include <dlfcn.h>
#include <elf.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "cuda/runtime/cublas_lt_api.h"
#include "native/core/error.h"

namespace batchlin::cuda::lt {
namespace {

#ifdef __aarch64__
constexpr int kMachine = EM_AARCH64;
constexpr const char* kMultiarchFolder = "/usr/lib/aarch64-linux-gnu";
#else
constexpr int kMachine = EM_X86_64;
constexpr const char* kMultiarchFolder = "/usr/lib/x86_64-linux-gnu";
#endif

// The paths at which this major version may lie, most deliberate choice first.
std::vector<std::string> candidates(int major) {
  const std::string file = "/libcublasLt.so." + std::to_string(major);
  std::vector<std::string> paths;
  if (const char* list = std::getenv("LD_LIBRARY_PATH")) {
    std::istringstream folders(list);
    for (std::string folder; std::getline(folders, folder, ':');) {
      if (!folder.empty()) paths.push_back(folder + file);
    }
  }
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    const char* root = std::getenv(variable);
    if (!root || !*root) continue;
    for (const char* folder : {"/lib64", "/lib"}) paths.push_back(root + (folder + file));
  }
  // Every format of the dynamic linker's cache holds its paths as C strings.
  std::ifstream cache("/etc/ld.so.cache", std::ios::binary);
  for (std::string entry; std::getline(cache, entry, '\0');) {
    if (entry.starts_with('/') && entry.ends_with(file)) paths.push_back(entry);
  }
  paths.push_back("/usr/local/cuda-" + std::to_string(major) + "/lib64" + file);
  for (const char* folder : {"/usr/local/cuda/lib64", "/usr/local/cuda/lib", "/opt/cuda/lib64",
                             kMultiarchFolder, "/usr/lib64", "/usr/lib"}) {
    paths.push_back(folder + file);
  }
  return paths;
}

// Rules out dangling links, other processors' builds and files cut short, whose section table,
// the last thing in them, is missing.
bool isLoadable(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  Elf64_Ehdr header{};
  if (!file.read(reinterpret_cast<char*>(&header), sizeof header)) return false;
  const auto size = static_cast<uint64_t>(file.seekg(0, std::ios::end).tellg());
  return std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_DYN &&
         header.e_machine == kMachine && header.e_shoff <= size;
}

std::string locate() {
  int driverVersion = 0;
  cudaDriverGetVersion(&driverVersion);
  for (const int major : {13, 12}) {
    if (driverVersion / 1000 < major) continue;  // It would load, and then fail on every call.
    for (const std::string& path : candidates(major)) {
      if (isLoadable(path)) return path;
    }
  }
  return "";
}

// Empty if there is none. Never destroyed: device threads may outlive static objects.
const std::string& libraryPath() {
  static const std::string* const path = new std::string(locate());
  return *path;
}

[[noreturn]] void reportLinkerError() {
  const char* reason = dlerror();
  throw Error(ErrorCode::Device,
              "cuBLASLt cannot be loaded: " + (reason ? reason : libraryPath()) +
                  ". Reinstall it, or put a working copy's folder first in LD_LIBRARY_PATH.");
}

template <typename Function>
void bindSymbol(Function*& entry, void* library, const char* name) {
  entry = reinterpret_cast<Function*>(dlsym(library, name));
  if (!entry) reportLinkerError();
}

Api load() {
  if (!isInstalled()) {
    throw Error(ErrorCode::Device,
                "cuBLASLt (libcublasLt.so.13 or .12) was not found. Install it, or put its folder "
                "in LD_LIBRARY_PATH.");
  }
  // Never closed: its kernels stay registered with the driver.
  void* library = dlopen(libraryPath().c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!library) reportLinkerError();
  Api entries{};
#define BATCHLIN_BIND(name) bindSymbol(entries.name, library, "cublasLt" #name);
  BATCHLIN_EACH_LT_FUNCTION(BATCHLIN_BIND)
#undef BATCHLIN_BIND
  return entries;
}

}  // namespace

bool isInstalled() { return !libraryPath().empty(); }

const Api& api() {
  static const Api entries = load();
  return entries;
}

}  // namespace batchlin::cuda::lt
