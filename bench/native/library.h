// Opens a peer's shared library at run time, so that building needs none of them.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>
#include <vector>

namespace testkit {

// Never closed, because these libraries leave threads and exit handlers behind.
class Library {
 public:
  // Takes the first path or soname that loads.
  explicit Library(const std::vector<std::string>& candidates) {
    std::string firstError;
    for (const std::string& candidate : candidates) {
      handle_ = dlopen(candidate.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle_) return;
      if (firstError.empty()) firstError = dlerror();
    }
    throw std::runtime_error(firstError);
  }

  template <typename Signature>
  Signature* function(const char* name) const {
    void* address = dlsym(handle_, name);
    if (!address) throw std::runtime_error(std::string("the library has no function ") + name);
    return reinterpret_cast<Signature*>(address);
  }

 private:
  void* handle_ = nullptr;
};

}  // namespace testkit
