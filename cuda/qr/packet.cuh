// Adjacent numbers that move as whole 16-byte words.
#pragma once

#include "cuda/qr/steps.h"

namespace batchlin::cuda {

template <class T, int Count = kWordOf<T>>
struct alignas(16) Packet {
  T at[Count];
};

template <class T>
using Quad = Packet<T, kQuad>;

}  // namespace batchlin::cuda
