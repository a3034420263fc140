// Finds the cards of this machine and makes one of them current.
#pragma once

#include "native/core/facts.h"

namespace batchlin::cuda {

// At least 1: throws ErrorCode::NoDevice, with the reason, where there is none.
int countDevices();

// Creates no context, which would take about half a GiB of the card.
DeviceFacts describeDevice(int ordinal);

// Makes the card current on this thread, or throws ErrorCode::NoDevice with the reason.
DeviceFacts selectDevice(int ordinal);

}  // namespace batchlin::cuda
