// The one exception that native code throws. The binding turns it into a BatchlinError.
#pragma once

#include <stdexcept>
#include <string>

namespace batchlin {

enum class ErrorCode {
  Shape,
  Dtype,
  Option,
  NoDevice,
  OutOfMemory,
  Disposed,
  Device,
  DeviceLost,  // The device can do no more work in this process.
  NotSymmetric,
  Aborted
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace batchlin
