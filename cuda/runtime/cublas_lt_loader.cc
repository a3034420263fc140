// Where cuBLASLt is looked for, and how its entry points are bound.
#include "cuda/runtime/cublas_lt_loader.h"

#include <cuda_runtime.h>
#include <dlfcn.h>
#include <elf.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>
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

// The major version follows.
constexpr const char* kFile = "/libcublasLt.so.";

// Where pip's nvidia-cublas puts it, in an environment with this root.
void addWheelFolders(std::vector<std::string>& folders, const std::string& root) {
  std::error_code ignored;
  std::set<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator(root + "/lib", ignored)) {
    if (entry.path().filename().string().starts_with("python3")) found.insert(entry.path());
  }
  for (const std::string& python : found) {
    for (const char* wheel : {"cu13", "cublas"}) {
      folders.push_back(python + "/site-packages/nvidia/" + wheel + "/lib");
    }
  }
}

// The folders in which it may lie, most deliberate choice first.
std::vector<std::string> folders() {
  const auto variable = [](const char* name) -> std::string {
    const char* value = std::getenv(name);
    return value ? value : "";
  };
  std::vector<std::string> all;
  std::istringstream list(variable("LD_LIBRARY_PATH"));
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) all.push_back(folder);
  }
  for (const char* name : {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const std::string root = variable(name);
    if (root.empty()) continue;
    all.insert(all.end(), {root + "/lib64", root + "/lib"});
    addWheelFolders(all, root);
  }
  // Every format of the dynamic linker's cache holds its paths as C strings.
  std::ifstream cache("/etc/ld.so.cache", std::ios::binary);
  for (std::string entry; std::getline(cache, entry, '\0');) {
    const size_t end = entry.find(kFile);
    if (entry.starts_with('/') && end != std::string::npos) all.push_back(entry.substr(0, end));
  }
  all.insert(all.end(), {"/usr/local/cuda-13/lib64", "/usr/local/cuda-12/lib64",
                         "/usr/local/cuda/lib64", "/usr/local/cuda/lib", "/opt/cuda/lib64",
                         kMultiarchFolder, "/usr/lib64", "/usr/lib"});
  return all;
}

// Rules out other processors' builds, and files cut short, on which dlopen would crash: their
// section table, the last thing in them, is missing.
bool isLoadable(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  Elf64_Ehdr header{};
  if (!file.read(reinterpret_cast<char*>(&header), sizeof header)) return false;
  const auto size = static_cast<uint64_t>(file.seekg(0, std::ios::end).tellg());
  return std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_DYN &&
         header.e_machine == kMachine && header.e_shoff <= size;
}

struct Loaded {
  Library library;
  Api entries{};
};

// Gives why it cannot, or nothing.
std::string bind(const std::string& path, Api& entries) {
  if (!isLoadable(path)) return path + " is cut short, or no library for this processor";
  // Never closed: its kernels stay registered with the driver.
  void* const library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!library) return dlerror();
#define BATCHLIN_BIND(name)                                                                  \
  entries.name = reinterpret_cast<decltype(entries.name)>(dlsym(library, "cublasLt" #name)); \
  if (!entries.name) return path + " has no cublasLt" #name;
  BATCHLIN_EACH_LT_FUNCTION(BATCHLIN_BIND)
#undef BATCHLIN_BIND
  return "";
}

Loaded load() {
  int driverVersion = 0;
  cudaDriverGetVersion(&driverVersion);
  std::string firstFault;
  for (const std::string& folder : folders()) {
    for (const int major : {13, 12}) {
      const std::string path = folder + kFile + std::to_string(major);
      if (std::error_code ignored; !std::filesystem::exists(path, ignored)) continue;
      Api entries{};
      // One that is newer than the driver would load, and then fail on every call.
      const std::string fault =
          driverVersion / 1000 < major ? path + " needs a newer driver" : bind(path, entries);
      if (fault.empty()) return {{static_cast<int>(entries.GetVersion()), ""}, entries};
      if (firstFault.empty()) firstFault = "cuBLASLt cannot be loaded (" + fault + ")";
    }
  }
  return {{0, firstFault}};
}

// Never destroyed: device threads may outlive static objects.
const Loaded& loaded() {
  static const Loaded* const once = new Loaded(load());
  return *once;
}

}  // namespace

const Library& library() { return loaded().library; }

const Api& api() {
  if (library().version > 0) return loaded().entries;
  throw Error(ErrorCode::Device, "The plan needs cuBLASLt, and no copy of it loads.");
}

}  // namespace batchlin::cuda::lt
