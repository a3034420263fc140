// Finds the cards of this machine and makes one of them current.
#pragma once

#include <cstddef>
#include <functional>

#include "native/core/facts.h"

namespace batchlin::cuda {

// At least 1: throws ErrorCode::NoDevice, with the reason, where there is none.
int countDevices();

// Creates no context, which would take about half a GiB of the card.
DeviceFacts describeDevice(int ordinal);

// Makes the card current on this thread and runs a kernel on it, or throws ErrorCode::NoDevice with
// the reason.
DeviceFacts selectDevice(int ordinal);

// Gives what undoes it; or nothing if the system refuses, as WSL2 does past a limit. The memory
// then stays ordinary, and copies of it are staged.
std::function<void()> pinHost(int ordinal, void* host, size_t bytes);

}  // namespace batchlin::cuda
