#include "native/core/arguments.h"

namespace batchlin {

void refuse(ErrorCode code, const char* name, const std::string& expected) {
  throw Error(code, std::string("Expected ") + name + " to be " + expected + ".");
}

int64_t Arguments::integer(const char* name, int64_t least, int64_t most) {
  const double value = number(name);
  const bool inRange = value >= static_cast<double>(least) && value <= static_cast<double>(most);
  if (!inRange || value != static_cast<double>(static_cast<int64_t>(value))) {
    refuse(ErrorCode::Option, name,
           "an integer from " + std::to_string(least) + " to " + std::to_string(most) +
               ", but received " + std::to_string(value));
  }
  return static_cast<int64_t>(value);
}

}  // namespace batchlin
