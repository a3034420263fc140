// The numbers that describe a call, read in order and never trusted.
#pragma once

#include <cstdint>
#include <string>

#include "native/core/backend.h"

namespace batchlin {

constexpr int64_t kMostExact = (int64_t{1} << 53) - 1;

// Throws "Expected <name> to be <expected>."
[[noreturn]] void refuse(ErrorCode code, const char* name, const std::string& expected);

// The product of sizes that are not negative; throws ErrorCode::Shape if it passes 2^53.
template <class... Sizes>
size_t extent(Sizes... sizes) {
  uint64_t product = 1;
  for (const uint64_t size : {static_cast<uint64_t>(sizes)...}) {
    if (__builtin_mul_overflow(product, size, &product) || product > kMostExact) {
      refuse(ErrorCode::Shape, "an operand", "smaller than 2^53 bytes");
    }
  }
  return product;
}

class Arguments {
 public:
  virtual const Backend& backend() const = 0;
  virtual bool flag(const char* name) = 0;
  virtual double number(const char* name) = 0;
  int64_t integer(const char* name, int64_t least = 0, int64_t most = kMostExact);

  template <class Enum>
  Enum choice(const char* name, Enum last) {
    return static_cast<Enum>(integer(name, 0, static_cast<int64_t>(last)));
  }

 protected:
  ~Arguments() = default;
};

}  // namespace batchlin
