// An error as a value, to be stored or passed between threads.
#pragma once

#include <new>
#include <string>

#include "native/core/error.h"

namespace batchlin {

struct Failure {
  ErrorCode code;
  std::string message;
};

// The exception being handled. Only for use inside a catch block.
inline Failure currentFailure() {
  try {
    throw;
  } catch (const Error& error) {
    return {error.code(), error.what()};
  } catch (const std::bad_alloc&) {
    return {ErrorCode::OutOfMemory, "Out of host memory."};
  } catch (const std::exception& error) {
    return {ErrorCode::Device, error.what()};
  } catch (...) {
    return {ErrorCode::Device, "The device failed with an exception of unknown type."};
  }
}

}  // namespace batchlin
